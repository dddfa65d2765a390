"""Checks a barcode's reading against the grey levels that it came from.

Blur can make a thin bar pass for a thick one all the way down, so that every scan line agrees on wrong digits with a
right check digit. The grey levels still show how much ink there is. So the bars of the reading are drawn, blurred to
match, and compared with them one module at a time. A module is the width of the narrowest bar.
"""

import functools

import cv2
import numpy as np
import zxingcpp

_SAMPLES = 4  # to a module
_MARGIN = 2  # modules of paper at each end
_BLURS = (0.3, 0.5, 0.7, 0.95)  # in modules
_MOST_MISFIT = 0.35  # on blurred codes, nine right readings in ten were below this, and no wrong one was below 0.5


@functools.lru_cache(maxsize=16)
def modules_of(digits: str, format_name: str) -> np.ndarray:
    """1 for ink and 0 for paper, from the first bar to the last."""
    code = zxingcpp.create_barcode(digits, zxingcpp.barcode_format_from_str(format_name))
    return np.trim_zeros((np.asarray(code.to_image(add_quiet_zones=False))[0] < 128).astype(np.float32))


def fits(modules: np.ndarray, line: np.ndarray, profile: np.ndarray, start: int, end: int) -> bool:
    return misfit(modules, line, profile, start, end) < _MOST_MISFIT


def misfit(modules: np.ndarray, line: np.ndarray, profile: np.ndarray, start: int, end: int) -> float:
    """How far the worst module has gone towards its opposite: 0 if it is as read, and 1 if it is the opposite.

    `line` is `profile` in black and white, as it was decoded from sample `start` to sample `end`.
    """
    edges = np.flatnonzero(line[1:] != line[:-1]) + 0.5
    edges = edges[(edges > min(start, end) - 2) & (edges < max(start, end) + 2)]
    padded = np.pad(modules, _MARGIN)
    ideal_edges = np.flatnonzero(np.diff(padded)) + 1
    if len(edges) != len(ideal_edges):
        return 1.0
    # A cubic follows both a tin's curve and a slant. Its argument runs from -1 to 1 along the code.
    course = np.polyfit(2 * ideal_edges / len(padded) - 1, edges if start < end else edges[::-1], 3)
    along = (2 * np.arange(len(padded) * _SAMPLES) + 1) / (len(padded) * _SAMPLES) - 1
    seen = np.interp(np.polyval(course, along), np.arange(len(profile)), profile)
    lighting = np.vander(along, 4)
    best_error = np.inf
    worst_module = 1.0
    for blur in _BLURS:
        spread = _spread(len(padded), blur)  # [samples, modules]
        ink = (spread @ padded)[:, None]
        # The square allows for the camera's gamma, and for ink that has spread.
        terms = np.hstack([lighting, lighting * ink, ink * (1 - ink)])
        weights = np.linalg.lstsq(terms, seen, rcond=None)[0]
        residual = seen - terms @ weights
        if (error := residual @ residual) < best_error:
            best_error = error
            contrast = lighting @ weights[4:8]
            flips = spread * (1 - 2 * padded) * contrast[:, None]  # what each module's opposite would add
            shares = residual @ flips / ((flips * flips).sum(axis=0) + 1e-6)
            worst_module = float(shares[_MARGIN:-_MARGIN].max())
    return worst_module


@functools.cache
def _spread(modules: int, blur: float) -> np.ndarray:
    """Each module's ink alone, once blurred."""
    sharp = np.repeat(np.eye(modules), _SAMPLES, axis=0)
    return cv2.GaussianBlur(sharp, (1, 0), sigmaX=0, sigmaY=blur * _SAMPLES)
