"""Speaks in the background. It has no queue: a new sound cuts off the one before."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from edgecap_runtime import messages
from edgecap_runtime.errors import EdgecapError, StuckError
from edgecap_runtime.messages import Utterance
from edgecap_runtime.speech.outputs import NoSoundError, Output
from edgecap_runtime.speech.voice import SAMPLE_RATE, Voice, in_every_channel, render_tone
from edgecap_runtime.system.worker import Worker

_log = logging.getLogger(__name__)
_SILENCE = bytes(SAMPLE_RATE // 10 // 4 * 4)
_RETRY_S = 0.5
_ENGINE_ATTEMPTS = 3


@dataclass
class _Sound:
    utterance: Utterance
    rate: int | None = None
    on_start: Callable[[], None] | None = None
    over: threading.Event = field(default_factory=threading.Event)  # heard to the end, or cut off


class Speaker(Worker):
    def __init__(self, voice: Voice, output: Output, volume: float = 1.0, wait_for_device: bool = False) -> None:
        """Raises if there is no sound now, unless it is to wait. A device that goes away later is always waited for."""
        super().__init__()
        self._voice, self._output, self._volume = voice, output, volume
        if not wait_for_device:
            output.play(_SILENCE, self.stopping)
        self._prepared = {each.text: voice.render(each.text) for each in messages.PREPARED}
        self._sound: _Sound | None = None
        self._wake = threading.Event()
        self.has_device = not wait_for_device
        self.connections = 0  # how often the device has appeared
        self.on_fault: Callable[[Utterance], None] = lambda _: None  # told of a fault that the speaker says itself

    @property
    def speaking(self) -> bool:
        """Raises if speech has failed."""
        return not self.finished and self._sound is not None and not self._sound.over.is_set()

    def say(self, utterance: Utterance, on_start: Callable[[], None] | None = None, rate: int | None = None) -> None:
        self._replace(_Sound(utterance, rate, on_start) if utterance.text or utterance.tone else None)

    def stop(self) -> None:
        super().stop()
        self._replace(None)

    def _replace(self, sound: _Sound | None) -> None:
        previous, self._sound = self._sound, sound
        if previous:
            previous.over.set()
        self._wake.set()

    def work(self) -> None:
        last_error = ""
        while not self.stopping.is_set():
            self.beat()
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
        self.connections += 1
        self.has_device = True

    def _play_next(self) -> None:
        self._wake.wait(1)
        self._wake.clear()
        sound = self._sound
        if sound is None or sound.over.is_set():
            return
        tone, text = sound.utterance.tone, sound.utterance.text
        samples = render_tone(tone, self._volume, self._output.channels) if tone else b""
        samples += in_every_channel(self._render(text, sound.rate) if text else b"", self._output.channels)
        if not sound.over.is_set():
            if sound.on_start:
                sound.on_start()
            self._output.play(samples, sound.over)
            sound.over.set()

    def _render(self, text: str, rate: int | None) -> bytes:
        for attempt in range(_ENGINE_ATTEMPTS):
            try:
                return self._prepared.get(text) or self._voice.render(text, rate)
            except EdgecapError as error:
                if self.stopping.is_set():
                    return b""
                _log.warning("%s", error)
                if not attempt:
                    self.on_fault(messages.SPEECH_STOPPED)
                    warning = self._prepared[messages.SPEECH_STOPPED.text]
                    self._output.play(in_every_channel(warning, self._output.channels), self.stopping)
        raise StuckError(
            "The speech engine cannot be restarted.", "Reinstall it: sudo apt install --reinstall espeak-ng"
        )
