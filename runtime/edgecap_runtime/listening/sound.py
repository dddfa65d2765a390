"""Finds the speech in a request's sound, and says what is wrong if there is none."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edgecap_runtime.language.en import messages
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.utterance import Utterance

SAMPLE_RATE = 16000  # Whisper's
LONGEST_S = 8.0  # of the speech in a request
_FRAME = SAMPLE_RATE // 50  # 20 ms
_SMOOTHING = 3  # frames
_BAND_EDGES = np.array([150, 450, 900, 1600, 2600, 4000, 7000]) * _FRAME // SAMPLE_RATE  # from hertz to bins
_ABOVE_NOISE = 10**0.9  # 9 dB, as a power
_BELOW_PEAK = 10**-2.5  # -25 dB
_SILENT = 10**-6.5  # -65 dB of full scale
_SHORTEST_FRAMES = 6  # a click lasts for fewer, even when smoothed
_LEAD_S = 0.4
TAIL_S = 0.16
_NEVER_AS_QUIET = 10**0.3  # 3 dB
_SETTLING_FRAMES = 10  # a microphone that comes alive thumps


def speech_span(samples: Floats, may_start_dead: bool = False) -> tuple[float, float] | None:
    """The seconds at which speech starts and ends. Speech is what stands out from the noise in some band.

    The noise is judged from all the sound so far, so speech may start at the first sample. `may_start_dead` is
    for a live microphone. It needs a moment of quiet after the speech, which a file may lack.
    """
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    if len(frames) < _SMOOTHING + _SHORTEST_FRAMES:
        return None
    spectra = np.abs(np.fft.rfft(frames * np.hanning(_FRAME)) / (_FRAME * 0.433)) ** 2  # they sum to a frame's power
    raw = np.add.reduceat(spectra, _BAND_EDGES, axis=1)[:, :-1]
    windows = sliding_window_view(raw, _SMOOTHING, axis=0)  # [frames, bands, smoothing]
    alive_from = _dead_frames(windows.mean(axis=2)) if may_start_dead else 0
    windows = windows[alive_from:]
    bands = windows.mean(axis=2)
    power = bands.sum(axis=1)
    is_live = windows.sum(axis=1).min(axis=1) > _SILENT / 1000  # a microphone that is waking gives zeros
    if len(windows) < _SHORTEST_FRAMES or not is_live.any():
        return None
    stands_out = (bands > _ABOVE_NOISE * np.percentile(bands[is_live], 10, axis=0)).any(axis=1)
    is_speech = stands_out & (power > max(_SILENT, _BELOW_PEAK * np.sort(power)[-_SHORTEST_FRAMES]))
    if len(found := alive_from + np.flatnonzero(is_speech)) < _SHORTEST_FRAMES:
        return None
    # A smoothed frame starts at its index, and the sound that it holds is at its far end when speech starts.
    return int(found[0] + _SMOOTHING - 1) * _FRAME / SAMPLE_RATE, int(found[-1] + 1) * _FRAME / SAMPLE_RATE


def _dead_frames(bands: NDArray[np.float64]) -> int:
    """The length of a start that is quieter than all that follows, or 0. `bands` is [frames, bands].

    The button of a 3.5 mm headset shorts its microphone while it is held. Beside that, any noise would pass for speech.
    """
    start = bands[:_SMOOTHING].max(axis=0)
    louder = np.flatnonzero((bands > _ABOVE_NOISE * start).any(axis=1))
    if len(louder) and (bands[louder[0] :].min(axis=0) > _NEVER_AS_QUIET * start).any():
        return int(louder[0]) + _SETTLING_FRAMES
    return 0


def around(samples: Floats, span: tuple[float, float]) -> Floats:
    """The speech, with the margins that Whisper needs for its first and last sounds."""
    start = round((span[0] - _LEAD_S) * SAMPLE_RATE)
    end = round((span[1] + TAIL_S) * SAMPLE_RATE)
    return np.pad(samples[max(start, 0) : end], (max(-start, 0), 0))


def without_words(samples: Floats) -> Utterance:
    is_noisy = len(samples) and samples.var() > 10 * _SILENT
    return messages.HEARD_NO_WORDS if is_noisy else messages.HEARD_NOTHING
