"""Sounds that are not words."""

import numpy as np

from edgecap_runtime.phrases import Tone
from edgecap_runtime.speech.voice import SAMPLE_RATE

_FULL_LOUDNESS = 12000


def render_tone(tone: Tone, volume: float) -> bytes:
    times = np.arange(round(tone.seconds * SAMPLE_RATE)) / SAMPLE_RATE
    wave = np.sin(2 * np.pi * tone.hertz * times) * np.hanning(len(times))  # faded, so that it does not click
    return (wave * volume * tone.loudness * _FULL_LOUDNESS).astype("<i2").tobytes()
