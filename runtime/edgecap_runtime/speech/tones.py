"""Tones, and the channels that they are panned between."""

import numpy as np

from edgecap_runtime.messages import Tone
from edgecap_runtime.speech.voice import SAMPLE_RATE

_FULL_LOUDNESS = 12000


def render_tone(tone: Tone, volume: float, channels: int) -> bytes:
    times = np.arange(round(tone.seconds * SAMPLE_RATE)) / SAMPLE_RATE
    wave = np.sin(2 * np.pi * tone.hertz * times) * np.hanning(len(times))  # faded, so that it does not click
    gains = [min(1, 1 - tone.pan), min(1, 1 + tone.pan)] if channels == 2 else [1]
    return np.outer(wave * volume * tone.loudness * _FULL_LOUDNESS, gains).astype("<i2").tobytes()


def in_every_channel(samples: bytes, channels: int) -> bytes:
    return np.frombuffer(samples, "<i2").repeat(channels).tobytes()
