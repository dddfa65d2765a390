import os
import signal
import statistics
import time
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime import EdgecapError
from edgecap_runtime.language.en import messages
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech import natural_voice
from edgecap_runtime.speech.natural_voice import VOICE_FILE, NaturalVoice
from edgecap_runtime.speech.speaker import Speaker
from edgecap_runtime.speech.voice import Voice
from edgecap_runtime.utterance import Utterance
from tests.helpers import PIPER_VOICE, edgecap, loud_seconds, spoken, toy_photo, wait_for, write_video

SENTENCE = "A man riding a horse on a beach."


class Clips(list):
    """An output that keeps each clip and its time."""

    channels = 1

    def play(self, samples, interrupted):
        self.append((np.frombuffer(samples, np.int16), time.monotonic()))


@pytest.fixture
def voices(speech_models):
    settings = SpeechSettings(voice=str(speech_models(PIPER_VOICE) / VOICE_FILE))
    with closing(Voice(settings)) as standard, closing(NaturalVoice(settings, 1, None)) as natural:
        yield standard, natural


@given(st.lists(st.sampled_from(["a", "tablets", "well-known", "stop.", "then,", "2.5"]), min_size=1, max_size=80))
def test_a_text_is_cut_into_short_pieces_and_no_word_is_lost(words):
    pieces = list(natural_voice._cut(" ".join(words), 40))
    assert " ".join(pieces).split() == words
    assert max(map(len, pieces)) <= 40


def test_a_voice_of_another_language_is_refused_before_any_download():
    with pytest.raises(EdgecapError, match="not an English one"):
        NaturalVoice(SpeechSettings(voice="de_DE-thorsten-medium"), 1, None)


def test_a_missing_voice_is_told_and_the_standard_one_goes_on(bundle, tmp_path):
    video = write_video(tmp_path / "still.mp4", [toy_photo("red")] * 60)
    result = edgecap("run", "--model", bundle, "--video", video, "--mute", "--rate", 450, "--voice", "gone.onnx")
    assert result.stdout.splitlines() == [messages.VOICE_FAILED.text, spoken("red")]
    assert "gone.onnx" in result.stderr


@pytest.mark.slow
def test_rate_and_volume_apply_and_a_long_text_starts_long_before_it_is_rendered(voices):
    standard, natural = voices
    with Speaker(standard, clips := Clips(), natural=natural) as speaker:

        def heard(text, rate=None):
            clips.clear()
            speaker.say(Utterance("answer", text), rate=rate)
            wait_for(lambda: not speaker.speaking)
            return np.concatenate([samples for samples, _ in clips])

        plain = heard(SENTENCE)
        assert loud_seconds(plain) > 0.8
        assert len(plain) * 2 != len(standard.render(SENTENCE))
        assert len(heard(SENTENCE, rate=400)) < 0.75 * len(plain)
        speaker.volume = 0.25
        assert heard(SENTENCE).std() < 0.5 * plain.std()
        started = time.monotonic()
        assert len(heard(f"{SENTENCE[:-1]} and " * 12)) > 7 * len(plain)
        times = [at - started for _, at in clips]
        assert times[0] < statistics.median(times) / 1.5


@pytest.mark.slow
@pytest.mark.parametrize("accident", [signal.SIGKILL, signal.SIGSTOP], ids=["crashed", "hung"])
def test_when_piper_fails_the_standard_voice_says_so_and_takes_over(voices, monkeypatch, accident):
    (standard, natural), heard = voices, []
    monkeypatch.setattr(natural_voice, "_DEADLINE_S", 1)
    with Speaker(standard, clips := Clips(), natural=natural) as speaker:
        speaker.on_fault = heard.append
        os.kill(natural._piper.pid, accident)
        speaker.say(Utterance("answer", "Walk.", resumed="The text says: Walk."), lambda said: heard.append(said.text))
        wait_for(lambda: not speaker.speaking)
    assert heard == [messages.VOICE_FAILED, "The text says: Walk."]
    assert all(loud_seconds(samples) > 0.5 for samples, _ in clips[-2:])
