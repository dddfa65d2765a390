import functools
import itertools
import os
import signal
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from edgecap_runtime import EdgecapError
from edgecap_runtime.language.en import messages
from edgecap_runtime.listening.microphone import Microphone
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech import outputs
from edgecap_runtime.speech import speaker as speaker_module
from edgecap_runtime.speech import voice as voice_module
from edgecap_runtime.speech.outputs import Muted, Recording, SoundCard
from edgecap_runtime.speech.speaker import Speaker
from edgecap_runtime.speech.voice import Voice, duration_s
from edgecap_runtime.utterance import Utterance
from tests.helpers import alsa_file, loud_seconds, read_wav, wait_for

SENTENCE = "A man riding a horse on a beach."


@pytest.fixture
def voice():
    with closing(Voice(SpeechSettings())) as voice:
        yield voice


def render(**settings):
    with closing(Voice(SpeechSettings(**settings))) as voice:
        return np.frombuffer(voice.render(SENTENCE), np.int16)


def use_alsa_file(monkeypatch, folder, target):
    monkeypatch.setenv(*alsa_file(folder, target).popitem())


def use_programs(monkeypatch, folder, **scripts):
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))


def test_each_change_of_rate_is_heard_at_once(voice):
    rates = [400, 80, 450, 200, 425, 100, 300, 150]
    lengths = {rate: len(voice.render(SENTENCE, rate)) for rate in rates}
    assert sorted(rates, key=lengths.get) == sorted(rates, reverse=True)


def test_voice_rate_and_volume_are_heard():
    plain = render()
    assert loud_seconds(plain) > 0.8
    assert len(render(rate=400)) < 0.7 * len(plain)
    assert render(volume=0.3).std() < 0.5 * plain.std()
    assert len(render(voice="en-us+f3")) != len(plain)
    with pytest.raises(EdgecapError, match="no voice 'nobody'"):
        render(voice="nobody")


@pytest.mark.parametrize("name", ["es", "cmn", "fr+f3", "German"])
def test_a_voice_of_another_language_is_refused(name):
    with pytest.raises(EdgecapError, match="not an English one"):
        render(voice=name)


def test_every_step_of_the_volume_is_louder_and_none_clips(voice):
    levels = [np.frombuffer(voice.render(SENTENCE, volume=2 ** (step / 2)), np.int16) for step in range(-8, 3)]
    assert all(louder.std() > 1.15 * quieter.std() for quieter, louder in itertools.pairwise(levels))
    assert levels[0].std() > 100
    assert np.abs(levels[-1].astype(int)).max() < 32767


def test_sentences_in_a_row_stay_whole_and_in_step(voice):
    lengths = np.array([duration_s(voice.render(text)) for text in [SENTENCE * 10, "Dog."] * 15])
    assert lengths[::2].min() > 0.95 * lengths.max() > 10 * lengths[1::2].max()


@pytest.mark.parametrize("accident", [signal.SIGKILL, signal.SIGSTOP], ids=["crashed", "hung"])
def test_a_broken_engine_is_announced_and_replaced(voice, monkeypatch, accident):
    heard = []
    monkeypatch.setattr(voice_module, "_DEADLINE_S", 2)
    with Speaker(voice, Muted()) as speaker:
        speaker.on_fault = heard.append
        os.kill(voice._engine._process.pid, accident)
        speaker.say(Utterance("caption", SENTENCE), lambda said: heard.append(said.text))
        wait_for(lambda: SENTENCE in heard)
    assert heard == [messages.SPEECH_STOPPED, SENTENCE]


@pytest.mark.parametrize("accident", [signal.SIGKILL, signal.SIGSTOP], ids=["crashed", "hung"])
def test_a_broken_engine_is_noticed_with_nothing_to_say(voice, monkeypatch, accident):
    assert speaker_module._CHECK_S + voice_module._CHECK_DEADLINE_S < 5
    monkeypatch.setattr(speaker_module, "_CHECK_S", 0.05)
    monkeypatch.setattr(voice_module, "_CHECK_DEADLINE_S", 0.5)
    heard = []
    with Speaker(voice, Muted()) as speaker:
        speaker.on_fault = heard.append
        os.kill(voice._engine._process.pid, accident)
        assert wait_for(lambda: heard) == [messages.SPEECH_STOPPED]


def test_printed_text_is_introduced_again_after_the_engine_has_failed(voice):
    heard = []
    with Speaker(voice, Muted()) as speaker:
        os.kill(voice._engine._process.pid, signal.SIGKILL)
        speaker.say(Utterance("answer", "Walk.", resumed="The text says: Walk."), heard.append)
        assert wait_for(lambda: heard)[0].text == "The text says: Walk."


def test_a_lost_sound_card_is_noticed_with_nothing_to_say_and_checking_plays_nothing(voice, tmp_path, monkeypatch):
    monkeypatch.setattr(speaker_module, "_CHECK_S", 0.05)
    use_alsa_file(monkeypatch, tmp_path, tmp_path / "heard.raw")
    card = SoundCard(SpeechSettings())
    assert card.opens()
    assert not (tmp_path / "heard.raw").exists()
    with Speaker(voice, card) as speaker:
        (tmp_path / "alsa.conf").unlink()
        (tmp_path / "empty.conf").touch()
        monkeypatch.setenv("ALSA_CONFIG_PATH", str(tmp_path / "empty.conf"))
        wait_for(lambda: not speaker.has_device)
        use_alsa_file(monkeypatch, tmp_path, "/dev/null")
        assert wait_for(lambda: speaker.connections) == 1


MIXER = """Simple mixer control 'Headset',0
  Capabilities: pvolume pswitch pswitch-joined
Simple mixer control 'Mic',0
  Capabilities: pvolume cvolume pswitch cswitch
Simple mixer control 'Mic Boost',0
  Capabilities: cvolume
Simple mixer control 'Line',0
  Capabilities: cvolume cswitch
Simple mixer control 'Sidetone',0
  Capabilities: pvolume pswitch
Simple mixer control 'Auto Gain Control',0
  Capabilities: pswitch
"""


@pytest.mark.parametrize(
    ("device", "percent", "card"),
    [("plughw:2,0", 80, "2"), ("plughw:CARD=Set,DEV=0", 80, "Set"), ("default", 80, None), ("plughw:2,0", 0, None)],
)
def test_a_named_cards_mixer_is_set_each_time_that_it_is_plugged_in(tmp_path, monkeypatch, device, percent, card):
    log, unplugged = tmp_path / "log", tmp_path / "unplugged"
    log.touch()
    amixer = f'case "$*" in *scontents) echo "{MIXER}";; *) echo "$*" >> {log};; esac'
    use_programs(monkeypatch, tmp_path, aplay=f"[ ! -e {unplugged} ]", amixer=amixer)
    sound_card = SoundCard(SpeechSettings(device=device, mixer_percent=percent))
    play = functools.partial(sound_card.play, bytes(99), threading.Event())
    play(), play()
    unplugged.touch()
    with pytest.raises(outputs.NoSoundError):
        play()
    unplugged.unlink()
    play()
    assert log.read_text() == (f"-M -c {card} -q sset 'Headset',0 playback 80% unmute\n" * 2 if card else "")


@pytest.mark.parametrize(
    ("device", "percent", "is_set"), [("hw:2", 70, True), ("hw:2", 0, False), ("default", 70, False)]
)
def test_a_named_microphone_is_switched_on_at_its_level(tmp_path, monkeypatch, device, percent, is_set):
    log = tmp_path / "log"
    log.touch()
    amixer = f'case "$*" in *scontents) echo "{MIXER}";; *) echo "$*" >> {log};; esac'
    use_programs(monkeypatch, tmp_path, arecord="", amixer=amixer)
    Microphone(SpeechSettings(device=device, microphone_percent=percent)).close()
    assert log.read_text() == ("-M -c 2 -q sset 'Mic',0 capture 70% cap\n" if is_set else "")


@pytest.mark.parametrize(("device", "silent_frames"), [("plughw:2,0", 3307), ("default", 0)])
def test_a_card_that_mutes_the_start_of_a_stream_loses_only_silence(tmp_path, monkeypatch, device, silent_frames):
    use_programs(monkeypatch, tmp_path, aplay=f"/bin/cat > {tmp_path}/played", amixer="")
    SoundCard(SpeechSettings(device=device), channels=2).play(b"beep", threading.Event())
    assert (tmp_path / "played").read_bytes() == bytes(4 * silent_frames) + b"beep"


def test_the_samples_reach_the_sound_card(voice, tmp_path, monkeypatch):
    use_alsa_file(monkeypatch, tmp_path, tmp_path / "heard.raw")
    samples = voice.render(SENTENCE)
    SoundCard(SpeechSettings()).play(samples, threading.Event())
    assert samples in (tmp_path / "heard.raw").read_bytes()


def test_a_blocked_sound_card_can_be_interrupted(voice, tmp_path, monkeypatch):
    card, interrupted = SoundCard(SpeechSettings()), threading.Event()
    os.mkfifo(tmp_path / "unread")
    use_alsa_file(monkeypatch, tmp_path, tmp_path / "unread")
    threading.Timer(0.3, interrupted.set).start()
    card.play(voice.render(SENTENCE), interrupted)  # without the interruption, this ends in "does not respond"
    assert interrupted.is_set()


def test_a_missing_sound_card_or_player_is_noticed(monkeypatch):
    with pytest.raises(EdgecapError, match=r"No sound card works as 'no; such'.*--mute"):
        SoundCard(SpeechSettings(device="no; such")).play(bytes(99), threading.Event())
    monkeypatch.setenv("PATH", "")
    with pytest.raises(EdgecapError, match="alsa-utils"):
        SoundCard(SpeechSettings()).play(bytes(99), threading.Event())


def test_usb_means_the_card_that_can_play(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "ALSA_CARDS", tmp_path)
    for name in ("card0/pcm3p", "card1/usbid", "card1/pcm0c"):  # HDMI, and a webcam's microphone
        (tmp_path / name).mkdir(parents=True)
    with pytest.raises(EdgecapError, match="no USB headset"):
        SoundCard(SpeechSettings(device="usb"))._alsa_name()
    for name in ("card2/usbid", "card2/pcm0p"):
        (tmp_path / name).mkdir(parents=True)
    assert SoundCard(SpeechSettings(device="usb"))._alsa_name() == "plughw:2,0"
    assert outputs.usb_device("c") == "plughw:1,0"
    (tmp_path / "card2/pcm0c").mkdir()
    assert outputs.usb_device("c") == "plughw:2,0"  # the headset's microphone, and no longer the webcam's


def test_a_new_sentence_cuts_off_the_old(voice, tmp_path):
    started = []
    with closing(Recording(tmp_path / "heard.wav")) as recording, Speaker(voice, recording) as speaker:
        recording.start(time.monotonic())
        speaker.say(Utterance("caption", SENTENCE * 10), lambda _: started.append("long"))
        wait_for(lambda: started)
        speaker.say(Utterance("caption", "Stop."), lambda _: started.append("short"))
        wait_for(lambda: not speaker.speaking)
    assert started == ["long", "short"]
    assert 0.1 < loud_seconds(read_wav(tmp_path / "heard.wav")) < duration_s(voice.render(SENTENCE * 10)) / 4
