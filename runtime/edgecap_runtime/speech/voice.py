"""Renders text and tones to samples. The speech engine runs in a child process."""

import numpy as np
from numpy.typing import NDArray

from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.system.board import require_linux
from edgecap_runtime.system.child import Child
from edgecap_runtime.utterance import Tone

SAMPLE_RATE = 22050
SAMPLE_BYTES = 2  # mono, signed, little-endian: all that pyttsx3 writes
_DEADLINE_S = 4.0
_CHECK_DEADLINE_S = 2.0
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


def at_volume(samples: bytes, volume: float) -> bytes:
    """Above 1, peaks are compressed, since they would clip."""
    wave = np.frombuffer(samples, "<i2") * (volume / 32768)
    return ((np.tanh(wave) if volume > 1.01 else wave.clip(-1, 1)) * 32767).round().astype("<i2").tobytes()


def as_floats(samples: bytes) -> NDArray[np.float32]:
    """From -1 to 1."""
    return (np.frombuffer(samples, "<i2", len(samples) // SAMPLE_BYTES) / 32768).astype(np.float32)


def resampled(samples: NDArray[np.float32], rate: int, new_rate: int) -> NDArray[np.float32]:
    import soxr  # only now, since the standard voice has no need of it

    return soxr.resample(samples, rate, new_rate)


class Voice:
    """The standard voice. Where the settings name one of Piper's, it stands by."""

    def __init__(self, settings: SpeechSettings) -> None:
        require_linux("Speech")
        module = "edgecap_runtime.speech.engine_process"
        name = SpeechSettings().voice if settings.is_natural else settings.voice
        self._engine = Child("The speech engine", module, name, quiet=True)
        self._settings = settings

    def render(self, text: str, rate: int | None = None, volume: float | None = None) -> bytes:
        """An empty text only checks that the engine answers."""
        samples = self._engine.ask(_DEADLINE_S if text else _CHECK_DEADLINE_S, text, rate or self._settings.rate)
        return at_volume(samples, volume or self._settings.volume)

    def close(self) -> None:
        self._engine.close()
