"""The listener, with the real arecord on a VirtualMicrophone, and the real models."""

import os
import queue
import signal
import time
from contextlib import closing, contextmanager
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.virtual_microphone import VirtualMicrophone, in_noise, spoken
from edgecap_runtime.errors import EdgecapError, NonFatalError
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages
from edgecap_runtime.listening import MATCHER, RECOGNISER
from edgecap_runtime.listening import microphone as microphone_module
from edgecap_runtime.listening.sound import speech_span
from edgecap_runtime.live import listener as listener_module
from edgecap_runtime.live.listener import Listener
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech.outputs import Muted
from edgecap_runtime.speech.speaker import Speaker
from edgecap_runtime.speech.voice import Voice
from edgecap_runtime.utterance import Tone, Utterance
from tests.helpers import children_running, wait_for

HISS = np.random.default_rng(0).normal(size=16000).astype(np.float32)
CHATTER = np.tile(HISS * np.sin(np.arange(16000) / 16000 * 6 * np.pi).astype(np.float32) / 9, 12)  # with no pause


@pytest.fixture(scope="module")
def speaker():
    with closing(Voice(SpeechSettings())) as voice, Speaker(voice, Muted()) as speaker:
        yield speaker


@pytest.fixture
def microphone(tmp_path, monkeypatch):
    microphone = VirtualMicrophone(tmp_path)
    monkeypatch.setenv("ALSA_CONFIG_PATH", microphone.environment["ALSA_CONFIG_PATH"])
    return microphone


@pytest.fixture
def models(speech_models):
    return {name: speech_models(name) for name in (MATCHER, RECOGNISER)}


@contextmanager
def listening(speaker, models, **settings):
    """The listener, and a function that gives its next post. `models` is their folders, or a FindSpeechModel."""
    posted = queue.SimpleQueue()
    find = models if callable(models) else lambda name, may_download=True: models[name]
    with closing(Listener(SpeechSettings(**settings), 1, speaker, find)) as listener, listener:
        listener.typed = lambda text: listener.begin(text, False, posted.put)
        listener.listen = lambda is_held=False: listener.begin(None, is_held, posted.put)
        yield listener, lambda: posted.get(timeout=60)
        wait_for(lambda: not listener._request)
        assert posted.empty()
    wait_for(lambda: not recorders())


def recorders():
    return children_running("arecord")


def offline(name, may_download=True):
    raise EdgecapError("No network.") if may_download else NonFatalError("Not downloaded.")


def test_a_common_typed_request_starts_no_process_and_another_says_what_is_missing(speaker):
    with listening(speaker, offline) as (listener, answer):
        for text, expected in [
            ("Find my keys", Intent("Find my keys", "find", "my keys", is_literal=True)),
            ("louder " * 99, messages.REQUEST_TOO_LONG),
            ("Anything worth a mention up ahead?", messages.CANNOT_LISTEN),
        ]:
            listener.typed(text)
            assert answer() == expected
        assert listener._interpreter.pid is None


@pytest.mark.parametrize("device", ["no such", "usb"])
def test_no_microphone_is_said_and_downloads_nothing(speaker, device):
    asked = []
    with listening(
        speaker,
        lambda name, may_download=True: asked.append(may_download) or offline(name, may_download),
        microphone=device,
    ) as (listener, answer):
        listener.listen()
        assert answer() == messages.NO_MICROPHONE
    assert not any(asked)


def test_the_first_request_starts_the_download(speaker, microphone, monkeypatch):
    monkeypatch.setattr(listener_module, "_REFUSED_WITHIN_S", 0.05)
    downloaded = queue.SimpleQueue()
    microphone.say(HISS / 99)

    def find(name, may_download=True):
        return downloaded.get() if may_download else offline(name, False)

    with listening(speaker, find) as (listener, answer):
        listener.listen()
        assert answer() == messages.PREPARING_TO_LISTEN
    downloaded.put(None), downloaded.put(None)


def test_a_download_that_follows_a_failed_one_is_said_to_be_under_way(speaker, monkeypatch):
    downloaded = queue.SimpleQueue()
    attempts = [partial(offline, MATCHER), downloaded.get]

    def find(name, may_download=True):
        return attempts.pop(0)() if may_download else offline(name, False)

    with listening(speaker, find) as (listener, answer):
        listener.typed("Anything worth a mention up ahead?")
        assert answer() == messages.CANNOT_LISTEN
        monkeypatch.setattr(listener_module, "_REFUSED_WITHIN_S", 0.05)
        listener.typed("Anything worth a mention up ahead?")
        assert answer() == messages.PREPARING_TO_LISTEN
    downloaded.put(None)


@pytest.mark.slow
def test_requests_are_heard_between_two_tones_and_the_models_end_when_idle(speaker, microphone, models, monkeypatch):
    sounds, say = [], speaker.say
    monkeypatch.setattr(speaker, "say", lambda sound: (sounds.append((sound, bool(recorders()))), say(sound)))
    hesitant = np.concatenate([spoken("Remember this as"), np.zeros(8000, np.float32), spoken("my wallet.")])
    with listening(speaker, models) as (listener, answer):
        for speech, expected in [(spoken("Where am I?"), ("place", "")), (hesitant, ("remember", "my wallet"))]:
            microphone.say(in_noise(speech, 25))
            listener.listen()
            intent = answer()
            assert (intent.action, intent.target) == expected
            wait_for(lambda: not microphone.is_open)
        assert sounds == [(messages.MICROPHONE_OPEN, True), (messages.MICROPHONE_CLOSED, False)] * 2
        monkeypatch.setattr(listener._interpreter, "_kept_s", 0.1)
        listener.typed("Tell me the shade that this cardigan has")
        assert answer().action == "colour"
        wait_for(lambda: not children_running("Speech recognition"))


@pytest.mark.slow
def test_a_release_ends_a_request_only_after_speech(speaker, microphone, models, monkeypatch):
    monkeypatch.setattr(listener_module, "_PATIENT_END_S", 999)
    with listening(speaker, models) as (listener, answer):
        microphone.say(np.pad(spoken("Read this."), (16000, 12000)))
        listener.listen(is_held=True)
        wait_for(lambda: microphone.said_at)
        assert listener._request
        listener.release()
        assert answer().action == "read"
        microphone.say(np.pad(spoken("Read this."), (16000, 0)))
        listener.listen(is_held=True)
        listener.release()
        assert answer().action == "read"


def after_a_short(samples, seconds, level=3e-5):
    """As a 3.5 mm headset gives them, once its button is released."""
    thump = np.sin(np.arange(1600) / 10) * np.linspace(0.5, 0, 1600)
    dead = np.resize(HISS, round(seconds * 16000)) * level
    return np.concatenate([dead, samples[:1600] + thump, samples[1600:]]).astype(np.float32)


@pytest.fixture(scope="module")
def question():
    return spoken("What am I holding?")


@given(dead_s=st.floats(0.15, 4), level=st.sampled_from([0, 3e-5, 3e-4]), snr_db=st.floats(12, 30))
def test_a_microphone_that_comes_alive_is_not_taken_for_speech(question, dead_s, level, snr_db):
    samples = after_a_short(in_noise(question, snr_db, margin_s=1), dead_s, level)
    span_of = partial(speech_span, may_start_dead=True)
    assert not any(span_of(samples[: round((dead_s + at) * 16000)]) for at in np.arange(0, 1, 0.1))
    assert span_of(samples) == pytest.approx((dead_s + 1, dead_s + 1 + len(question) / 16000), abs=0.2)


@pytest.mark.slow
def test_a_button_that_shorts_the_microphone_may_be_released_late_and_holding_it_gets_advice(
    speaker, microphone, models, monkeypatch
):
    monkeypatch.setattr(listener_module, "_TO_BEGIN_S", 2)
    with listening(speaker, models) as (listener, answer):
        microphone.say(after_a_short(in_noise(spoken("Where am I?"), 20, margin_s=1.2), 1.5))
        listener.listen(is_held=True)
        wait_for(lambda: microphone.is_open)
        time.sleep(1.5)
        listener.release()
        assert answer().action == "place"
        wait_for(lambda: not microphone.is_open)
        microphone.say(0 * HISS)
        listener.listen(is_held=True)
        assert answer() == messages.LET_GO_FIRST


@pytest.mark.slow
def test_words_that_start_during_the_tone_are_heard_and_the_tone_is_not(speaker, microphone, models, monkeypatch):
    monkeypatch.setattr(messages, "MICROPHONE_OPEN", Utterance("status", "", tone=Tone(1050, 0.7)))
    tone = np.sin(np.arange(8000) * 2 * np.pi * 1050 / 16000).astype(np.float32) / 4
    with listening(speaker, models) as (listener, answer):
        microphone.say(spoken("Where did I put my keys?"))
        listener.listen()
        assert answer().text.startswith("Where did I")
        wait_for(lambda: not microphone.is_open)
        microphone.say(np.concatenate([tone, np.zeros(24000, np.float32), spoken("Where am I?")]))
        listener.listen()
        assert answer().action == "place"


@pytest.mark.slow
def test_each_failure_has_its_answer_and_the_next_request_works(speaker, microphone, models, monkeypatch):
    for name, seconds in {"_TO_BEGIN_S": 1, "LONGEST_S": 1.5}.items():
        monkeypatch.setattr(listener_module, name, seconds)
    monkeypatch.setattr(microphone_module, "_STALLED_S", 1)
    request = spoken("Where am I?")
    with listening(speaker, models) as (listener, answer):

        def outcome(samples, meanwhile=lambda: None, **options):
            wait_for(lambda: not microphone.is_open)
            microphone.say(samples, **options)
            listener.listen()
            wait_for(lambda: microphone.is_open)
            meanwhile()
            return answer()

        def unplug():
            wait_for(lambda: microphone.said_at)
            recorders()[0].kill()

        assert outcome(0 * HISS) == messages.HEARD_NOTHING
        assert outcome(np.tile(HISS, 2) / 9) == messages.HEARD_NO_WORDS
        assert outcome(np.pad(HISS[:8000], 8000) / 9) == messages.HEARD_NO_WORDS
        assert outcome(CHATTER) == messages.REQUEST_TOO_LONG
        assert outcome(request[:6000], then_hang=True) == messages.MICROPHONE_LOST
        assert outcome(request[:6000], unplug, then_hang=True) == messages.MICROPHONE_LOST
        for accident in (signal.SIGKILL, signal.SIGSTOP):
            assert outcome(request).action == "place"
            with monkeypatch.context() as patch:
                patch.setattr(listener_module, "_DEADLINE_S", 0.5)
                os.kill(listener._interpreter.pid, accident)
                assert outcome(request) == messages.LISTENING_FAILED
        wait_for(lambda: not microphone.is_open)
        microphone.say(CHATTER)
        listener.listen()
        wait_for(lambda: microphone.is_open)
        listener.cancel()
