"""Speaks in the background. It has no queue: a new sound cuts off the one before."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from edgecap_runtime.errors import EdgecapError, StuckError
from edgecap_runtime.language.en import messages
from edgecap_runtime.speech.natural_voice import NaturalVoice, VoiceFailedError
from edgecap_runtime.speech.outputs import NoSoundError, Output, SoundCard
from edgecap_runtime.speech.voice import SAMPLE_RATE, Voice, at_volume, duration_s, in_every_channel, render_tone
from edgecap_runtime.system.worker import Worker
from edgecap_runtime.utterance import Tone, Utterance

_log = logging.getLogger(__name__)
_SILENCE = bytes(SAMPLE_RATE // 10 // 4 * 4)
_RETRY_S = 0.5
_CHECK_S = 1.0  # while idle, the engine and the sound card are checked this often
_ENGINE_ATTEMPTS = 3


@dataclass
class _Sound:
    utterance: Utterance
    rate: int | None = None
    on_start: Callable[[Utterance], None] | None = None
    over: threading.Event = field(default_factory=threading.Event)  # heard to the end, or cut off


class Speaker(Worker):
    def __init__(
        self,
        voice: Voice,
        output: Output,
        volume: float = 1.0,
        wait_for_device: bool = False,
        natural: NaturalVoice | None = None,
    ) -> None:
        """Raises if there is no sound now, unless it is to wait. A device that goes away later is always waited for.

        `natural` speaks for as long as it works, but for the prepared faults.
        """
        super().__init__()
        self._voice = voice
        self._output = output
        self._natural = natural
        self.volume = volume  # the owner may change it
        if not wait_for_device:
            output.play(_SILENCE, self.stopping)
        self._prepared = {each.text: voice.render(each.text, volume=1) for each in messages.PREPARED}
        self._sound: _Sound | None = None
        self._wake = threading.Event()
        self._playing_s = 0.0
        self._has_warned = False  # of a dead engine, since the last utterance
        self.has_device = not wait_for_device
        self.connections = 0  # how often the device has appeared
        self.on_fault: Callable[[Utterance], None] = lambda _: None  # told of a fault that the speaker says itself

    @property
    def speaking(self) -> bool:
        """Raises if speech has failed."""
        return not self.finished and self._sound is not None and not self._sound.over.is_set()

    @property
    def idle_s(self) -> float:
        """A long passage at a slow rate is no sign of a stuck thread."""
        return super().idle_s - self._playing_s

    def say(
        self, utterance: Utterance, on_start: Callable[[Utterance], None] | None = None, rate: int | None = None
    ) -> None:
        self._replace(_Sound(utterance, rate, on_start) if utterance.text or utterance.tone else None)

    def stop(self) -> None:
        super().stop()
        self._replace(None)

    def _replace(self, sound: _Sound | None) -> None:
        previous = self._sound
        self._sound = sound
        if previous:
            previous.over.set()
        self._wake.set()

    def work(self) -> None:
        last_error = ""
        while not self.stopping.is_set():
            self.beat()
            self._playing_s = 0.0
            try:
                self._play_next() if self.has_device else self._find_device()
                last_error = ""
            except NoSoundError as error:
                self.has_device = False
                self._replace(None)  # it would be stale by the time that it could be heard
                if str(error) != last_error:
                    _log.warning("%s Waiting for it.", last_error := str(error))
                self.stopping.wait(_RETRY_S)

    def _find_device(self) -> None:
        self._output.play(_SILENCE, self.stopping)
        self._replace(None)
        self.connections += 1
        self.has_device = True

    def _play_next(self) -> None:
        if not self._wake.wait(_CHECK_S):
            self._check()
            return
        self._wake.clear()
        sound = self._sound
        if sound is None or sound.over.is_set():
            return
        if self._natural and sound.utterance.text and sound.utterance.text not in self._prepared:
            with self._or_standard_voice():
                self._say_naturally(self._natural, sound)
        if not sound.over.is_set():
            self._say(sound)
        if not self._wake.is_set():
            self._check_engines()  # they went unchecked for as long as that sentence lasted

    def _say_naturally(self, natural: NaturalVoice, sound: _Sound) -> None:
        for number, speech in enumerate(natural.pieces(sound.utterance.text, sound.rate)):
            if sound.over.is_set():
                break
            if sound.on_start and not number:
                sound.on_start(sound.utterance)
            self.beat()
            self._play(speech, None if number else sound.utterance.tone, sound.over)
            if sound.over.is_set():  # without waiting for the next piece
                break
        sound.over.set()

    @contextmanager
    def _or_standard_voice(self) -> Iterator[None]:
        try:
            yield
        except VoiceFailedError as error:
            self._natural = None
            if not self.stopping.is_set():
                _log.warning("%s", error)
                self._warn(messages.VOICE_FAILED)

    def _warn(self, fault: Utterance) -> None:
        self._has_warned = True
        self.on_fault(fault)
        self._play(self._render(fault.text, None), None, self.stopping)

    def _say(self, sound: _Sound) -> None:
        utterance = sound.utterance
        speech = self._render(utterance.text, sound.rate) if utterance.text else b""
        if self._has_warned and utterance.resumed:
            utterance = replace(utterance, text=utterance.resumed)
            speech = self._render(utterance.text, sound.rate)
        self._has_warned = False
        if not sound.over.is_set():
            if sound.on_start:
                sound.on_start(utterance)
            self._play(speech, utterance.tone, sound.over)
            sound.over.set()

    def _check(self) -> None:
        if isinstance(self._output, SoundCard) and not self._output.opens():
            self._output.play(_SILENCE, self.stopping)  # raises, with the cause
        self._check_engines()

    def _check_engines(self) -> None:
        self._render("", None)
        if self._natural:
            with self._or_standard_voice():
                self._natural.check()

    def _play(self, speech: bytes, tone: Tone | None, interrupted: threading.Event) -> None:
        channels = self._output.channels
        self._playing_s = duration_s(speech)
        samples = render_tone(tone, self.volume, channels) if tone else b""
        self._output.play(samples + in_every_channel(at_volume(speech, self.volume), channels), interrupted)

    def _render(self, text: str, rate: int | None) -> bytes:
        for attempt in range(_ENGINE_ATTEMPTS):
            try:
                return self._prepared.get(text) or self._voice.render(text, rate, volume=1)
            except EdgecapError as error:
                if self.stopping.is_set():
                    return b""
                _log.warning("%s", error)
                if not attempt:
                    self._warn(messages.SPEECH_STOPPED)
        raise StuckError(
            "The speech engine cannot be restarted.", "Reinstall it: sudo apt install --reinstall espeak-ng"
        )
