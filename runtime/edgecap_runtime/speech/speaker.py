"""Speaks in the background. It has no queue: a new sound cuts off the one before."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from edgecap_runtime import phrases
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.speech.outputs import NoSoundError, Output
from edgecap_runtime.speech.voice import SAMPLE_RATE, Voice
from edgecap_runtime.worker import Worker

_log = logging.getLogger(__name__)
_TONE_HZ, _TONE_S = 880, 0.07
_SILENCE = bytes(SAMPLE_RATE // 10)
_RETRY_S = 0.5


@dataclass
class _Sound:
    text: str | None  # None for the tone
    rate: int | None = None
    on_start: Callable[[], None] | None = None
    over: threading.Event = field(default_factory=threading.Event)  # heard to the end, or cut off


def _tone(volume: float) -> bytes:
    times = np.arange(round(_TONE_S * SAMPLE_RATE)) / SAMPLE_RATE
    wave = np.sin(2 * np.pi * _TONE_HZ * times) * np.hanning(len(times))  # faded, so that it does not click
    return (wave * volume * 12000).astype("<i2").tobytes()


class Speaker(Worker):
    def __init__(self, voice: Voice, output: Output, volume: float = 1.0, wait_for_device: bool = False) -> None:
        """Raises if there is no sound, unless it is to wait for the device, now and whenever that goes away."""
        super().__init__()
        self._voice, self._output, self._waits = voice, output, wait_for_device
        if not wait_for_device:
            output.play(_SILENCE, self.stopping)
        self._prepared: dict[str | None, bytes] = {None: _tone(volume)}
        self._prepared.update({each.text: voice.render(each.text) for each in (*phrases.PREPARED, phrases.STOPPED)})
        self._sound: _Sound | None = None
        self._wake = threading.Event()
        self.has_device = not wait_for_device
        self.connections = 0  # how often the device has appeared

    @property
    def speaking(self) -> bool:
        """Raises if speech has failed."""
        return not self.finished and self._sound is not None and not self._sound.over.is_set()

    def say(self, text: str, on_start: Callable[[], None] | None = None, rate: int | None = None) -> None:
        self._replace(_Sound(text, rate, on_start))

    def acknowledge(self) -> None:
        self._replace(_Sound(None))

    def stop(self) -> None:
        super().stop()
        self._replace(None)

    def _replace(self, sound: _Sound | None) -> None:
        previous, self._sound = self._sound, sound
        if previous:
            previous.over.set()
        self._wake.set()

    def work(self) -> None:
        complaint = ""
        while not self.stopping.is_set():
            self.beat()
            try:
                self._play_next() if self.has_device else self._find_device()
                complaint = ""
            except NoSoundError as error:
                if not self._waits:
                    raise
                self.has_device = False
                self._replace(None)  # it would be stale by the time that it could be heard
                if str(error) != complaint:
                    _log.warning("%s Waiting for it.", complaint := str(error))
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
        try:
            samples = self._prepared.get(sound.text) or self._voice.render(sound.text or "", sound.rate)
        except EdgecapError:
            self._output.play(self._prepared[phrases.STOPPED.text], self.stopping)
            raise
        if not sound.over.is_set():
            if sound.on_start:
                sound.on_start()
            self._output.play(samples, sound.over)
            sound.over.set()
