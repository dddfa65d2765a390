"""Renders text and tones to samples. The speech engine runs in a child process."""

import numpy as np

from edgecap_runtime.messages import Tone
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.system.child import Child

SAMPLE_RATE, SAMPLE_BYTES = 22050, 2  # mono, signed, little-endian: all that pyttsx3 writes
_DEADLINE_S = 4.0
_TONE_AMPLITUDE = 12000


def duration_s(samples: bytes) -> float:
    return len(samples) / (SAMPLE_RATE * SAMPLE_BYTES)


def render_tone(tone: Tone, volume: float, channels: int) -> bytes:
    times = np.arange(round(tone.seconds * SAMPLE_RATE)) / SAMPLE_RATE
    wave = np.sin(2 * np.pi * tone.hertz * times) * np.hanning(len(times))  # faded, so that it does not click
    gains = [min(1, 1 - tone.pan), min(1, 1 + tone.pan)] if channels == 2 else [1]
    return np.outer(wave * volume * tone.loudness * _TONE_AMPLITUDE, gains).astype("<i2").tobytes()


def in_every_channel(samples: bytes, channels: int) -> bytes:
    return np.frombuffer(samples, "<i2").repeat(channels).tobytes()


class Voice:
    def __init__(self, settings: SpeechSettings) -> None:
        module = "edgecap_runtime.speech.engine_process"
        self._engine = Child("The speech engine", module, settings.voice, settings.volume, quiet=True)
        self._rate = settings.rate

    def render(self, text: str, rate: int | None = None) -> bytes:
        return self._engine.ask(_DEADLINE_S, text, rate or self._rate)

    def close(self) -> None:
        self._engine.close()
