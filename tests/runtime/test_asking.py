"""Requests from end to end: the running program hears them through ALSA, and `edgecap ask` takes them for photos."""

import os
import threading
import wave

import cv2
import numpy as np
import pytest

from benchmarks.virtual_microphone import VirtualMicrophone, in_noise
from benchmarks.virtual_microphone import spoken as recorded
from edgecap_runtime.language.en import messages
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.listening.sound import SAMPLE_RATE
from edgecap_runtime.scene.thing_store import ThingStore
from tests.helpers import edgecap, json_lines, loud_seconds, noisy, refusal, sign, spoken, toy_photo, wait_for
from tests.runtime.test_controls import in_terminal

PURPLE = (200, 20, 170)


@pytest.fixture
def environment(speech_models, monkeypatch):
    for name in ("matcher", "recogniser"):
        speech_models(name)
    for name, value in speech_models.environment.items():
        monkeypatch.setenv(name, value)


def test_a_recorded_request_is_heard_through_alsa_and_so_is_its_answer(
    bundle, stream, environment, tmp_path, monkeypatch
):
    os.mkfifo(headset := tmp_path / "headset")
    clips, microphone = [], VirtualMicrophone(tmp_path, playback=headset)
    monkeypatch.setenv("ALSA_CONFIG_PATH", microphone.environment["ALSA_CONFIG_PATH"])
    threading.Thread(target=lambda: [clips.append(headset.read_bytes()) for _ in range(9999)], daemon=True).start()

    def last_loud_s():
        return loud_seconds(np.frombuffer(next(filter(None, reversed(clips))), np.int16)[::2])

    def say(samples, **how):
        microphone.say(samples, **how)
        return press(b"v")["text"]

    with in_terminal(bundle, "--camera", stream.url) as (_, events, press):
        assert next(events)["text"] == spoken("red")
        assert not microphone.is_open
        assert say(in_noise(recorded("What colour is this?"), 20)) == "The colour. Red."
        wait_for(lambda: last_loud_s() > 0.3 and not microphone.is_open)  # the tones before it are shorter
        assert say(recorded("Is it safe to cross the road?")) == Refusal.SIGNAL.value
        assert say(recorded("Find my"), then_hang=True) == messages.MICROPHONE_LOST.text
        assert press(b" ")["text"] == spoken("red")
    assert not list(tmp_path.glob("**/*.wav"))


def test_typed_requests_teach_find_and_forget_with_no_microphone_and_the_rate_outlives_a_restart(bundle, stream):
    arguments = "--camera", stream.url, "--mute", "--talkativeness", "on-request"
    with in_terminal(bundle, *arguments) as (_, events, press):

        def ask(text):
            return press(f"/{text}\n".encode())["text"]

        wait_for(lambda: stream.connections)
        assert press(b" ")["text"] == spoken("red")
        stream.edit = lambda pixels: noisy(np.full_like(pixels, 150))
        assert ask("remember this as my wall").startswith("Learning my wall.")
        assert next(events)["text"].startswith("I have learned nothing.")
        stream.colour, stream.edit = PURPLE, noisy
        assert ask("remember this as my mug").startswith("Learning my mug.")
        assert next(events)["text"] == "I have learned my mug."
        assert [press(b" ")["text"], ask("what am I holding")] == ["My mug.", "What you are holding. My mug."]
        assert ask("find my mug") == "My mug, in view."
        assert ask("stop") == messages.NOT_LOOKING.text
        assert [ask("find my mug"), ask("forget my mug")] == ["My mug, in view.", messages.NOT_LOOKING.text]
        assert ask("quieter") == "Quieter."
    with in_terminal(bundle, *arguments) as (_, events, press):
        wait_for(lambda: stream.connections > 1)
        assert press(b" ")["text"] == "My mug."
        assert [press(b"]")["text"] for _ in range(3)] == ["Louder.", "Louder.", "Loudest."]  # not two steps
        assert ask("forget my mug") == "Forget my mug? Say yes or no."
        assert ask("yes").startswith("I have forgotten my mug.")
        assert "mug" not in press(b" ")["text"]
    assert ThingStore().names() == []


def test_ask_gives_the_same_answers_for_photos(bundle, tmp_path):
    box, label = tmp_path / "box.png", tmp_path / "label.png"
    cv2.imwrite(str(box), toy_photo("red"))
    cv2.imwrite(str(label), sign("", "   OAT DRINK"))

    def ask(request, photo=box):
        (line,) = json_lines(edgecap("ask", request, photo, "--model", bundle, "--json"))
        assert list(line) == ["image", "request", "answer", "action", "kind", "sure"]
        assert (line["image"], line["request"]) == (str(photo), request)
        return line["answer"]

    assert ask("What colour is this?") == "Red."
    assert ask("what am I holding", label).endswith(". It says OAT DRINK.")
    assert ask("read this", label) == "The text says: OAT DRINK End of text."
    assert ask("find a box") == "A box, in view."
    assert ask("is it safe to cross?") == Refusal.SIGNAL.value
    assert ask("louder") == messages.ONLY_WHILE_RUNNING
    assert "Name a photo" in refusal(edgecap("ask", "where am I"))


def test_ask_takes_the_request_as_sound_and_asks_again_for_what_is_none(bundle, environment, tmp_path):
    cv2.imwrite(str(photo := tmp_path / "box.png"), toy_photo("blue"))

    def ask(samples):
        with wave.open(str(tmp_path / "request.wav"), "wb") as file:
            file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes((samples * 32767).astype("<i2").tobytes())
        return edgecap("ask", "--audio", tmp_path / "request.wav", photo, "--model", bundle)

    assert ask(recorded("Tell me the colour of this, please.")).stdout.lower().endswith("blue.\n")
    assert "did not understand" in ask(recorded("My brother sold his old piano.")).stdout
    assert "I heard nothing" in refusal(ask(np.zeros(SAMPLE_RATE)))
