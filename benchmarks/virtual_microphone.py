"""Synthetic requests, and an ALSA device that plays them to the real arecord in real time. The tests use it too."""

import os
import queue
import select
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from edgecap_runtime.listening.sound import SAMPLE_RATE
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech import voice as voices

RATE = 170  # words a minute, as people speak
_PERIOD = SAMPLE_RATE // 50  # arecord's. ALSA's file plugin must be given whole ones
_HISS = 3e-4


def as_heard(speech: bytes) -> Floats:
    """A voice's samples as a microphone would give them, without the silence at each end."""
    samples = voices.as_floats(voices.at_volume(speech, 0.5))
    first, last = np.flatnonzero(np.abs(samples) > 0.005)[[0, -1]]
    return voices.resampled(samples[first:last], voices.SAMPLE_RATE, SAMPLE_RATE)


def spoken(text: str, voice: str = "en-us") -> Floats:
    with closing(voices.Voice(SpeechSettings(voice=voice, rate=RATE))) as espeak:
        return as_heard(espeak.render(text))


def in_noise(speech: Floats, snr_db: float, seed: int = 0, margin_s: float = 0.5) -> Floats:
    """With pink noise all through, and for `margin_s` before and after."""
    padded = np.pad(speech, round(margin_s * SAMPLE_RATE))
    hertz = np.fft.rfftfreq(len(padded), 1 / SAMPLE_RATE)
    white = np.fft.rfft(np.random.default_rng(seed).normal(size=len(padded)))
    noise = np.fft.irfft(white / np.sqrt(np.maximum(hertz, 50)), len(padded))
    return (padded + noise * speech.std() / noise.std() * 10 ** (-snr_db / 20)).astype(np.float32)


class VirtualMicrophone:
    """In `environment`, ALSA's default device captures from this, and plays into the file `playback`."""

    def __init__(self, folder: Path, playback: Path | str = os.devnull) -> None:
        self._fifo = folder / "microphone"
        config = folder / "alsa.conf"
        os.mkfifo(self._fifo)
        plugin = 'type file; format "raw"; slave.pcm { type null }; file'
        config.write_text(
            f'pcm.!default {{ type asym; playback.pcm {{ {plugin} "{playback}" }}; '
            f'capture.pcm {{ {plugin} "{os.devnull}"; infile "{self._fifo}" }} }}'
        )
        self.environment = {"ALSA_CONFIG_PATH": str(config)}
        self.is_open = False
        self.said_at = 0.0  # time.monotonic() at the end of the last sound, or 0 until then
        self._sounds: queue.SimpleQueue[tuple[Floats, bool]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def say(self, samples: Floats, then_hang: bool = False) -> None:
        """At its next opening, which waits for this. A faint hiss follows, or nothing, as from a dead device."""
        self.said_at = 0.0
        self._sounds.put((samples, then_hang))

    def _serve(self) -> None:
        while True:
            samples, then_hang = self._sounds.get()
            with suppress(BrokenPipeError), self._fifo.open("wb", buffering=0) as fifo:
                self.is_open = True
                started = time.monotonic()
                random = np.random.default_rng(0)
                for start in range(0, 600 * SAMPLE_RATE, _PERIOD):
                    time.sleep(max(0, started + (start + _PERIOD) / SAMPLE_RATE - time.monotonic()))
                    sound = samples[start : start + _PERIOD]
                    if not len(sound):
                        self.said_at = started + len(samples) / SAMPLE_RATE
                    if len(sound) or not then_hang:
                        period = np.pad(sound, (0, _PERIOD - len(sound))) + random.normal(0, _HISS, _PERIOD)
                        fifo.write((period.clip(-1, 1) * 32767).astype("<i2").tobytes())
                    elif select.select([fifo], [], [], 0)[0]:  # a pipe's writer is told so when its reader has gone
                        break
            self.is_open = False
