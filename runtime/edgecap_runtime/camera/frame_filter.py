"""Whether a view is fit to describe. docs/narrator.md says how the limits were chosen."""

from typing import Literal, NamedTuple

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels

Flaw = Literal["dark", "bright", "covered", "blurred"]
_SIZE = 192  # all is measured at one size, near the encoder's, whatever the camera's
# In grey levels.
_DARKEST_HIGHLIGHTS, _WHITE, _FLATTEST = 32, 245, 14
_MOST_WHITE = 0.85
_BLURRIEST = 0.33
CRISP_FROM = 0.37  # the sharpness of the blurriest validation photo
_STRONGEST_EDGES = _SIZE * _SIZE // 200


class Quality(NamedTuple):
    flaw: Flaw | None
    sharpness: float  # near 1 for crisp edges and near 0 for smooth ones, whatever their contrast


def assess(pixels: Pixels) -> Quality:
    full = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    grey = np.asarray(cv2.resize(full, (_SIZE, _SIZE), interpolation=cv2.INTER_AREA), np.uint8)
    smooth = np.asarray(cv2.blur(grey, (3, 3)), np.uint8)  # without most of a sensor's noise
    shares = _shares_up_to(smooth)
    shadows, highlights = np.searchsorted(shares, [0.002, 0.998])
    sharpness = _sharpness(grey)
    mostly_white = shares[_WHITE] < 1 - _MOST_WHITE
    flaw: Flaw | None = None
    if np.searchsorted(shares, 0.99) < _DARKEST_HIGHLIGHTS:
        flaw = "dark"
    elif mostly_white and (shadows > 127 or sharpness < _BLURRIEST):  # a thing on white paper has dark, crisp parts
        flaw = "bright"
    elif highlights - shadows < _FLATTEST and cv2.meanStdDev(pixels)[1].max() < _FLATTEST / 2:
        flaw = "covered"
    elif sharpness < _BLURRIEST:
        flaw = "covered" if _is_skin_glow(pixels) else "blurred"
    return Quality(flaw, sharpness)


def _shares_up_to(levels: Pixels) -> np.ndarray:
    return cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel().cumsum() / levels.size


def _sharpness(grey: Pixels) -> float:
    """An edge that is crisp has made its whole step within two pixels, and gains nothing over eight.

    A shake smears one direction only, so the worse of across and down counts.
    """
    ratios = []
    for image in (grey, np.ascontiguousarray(grey.T)):
        rows = cv2.blur(image, (1, 3))  # along the edge, so that noise does not pass for detail
        near, far = (_strong_step(np.asarray(cv2.absdiff(rows[:, gap:], rows[:, :-gap]), np.uint8)) for gap in (2, 8))
        if far >= _FLATTEST / 2:  # a horizon has no edges across
            ratios.append(near / far)
    return min(ratios, default=0.0)


def _strong_step(steps: Pixels) -> float:
    return float(np.searchsorted(_shares_up_to(steps), 1 - _STRONGEST_EDGES / steps.size))


def _is_skin_glow(pixels: Pixels) -> bool:
    """Light through a finger is red."""
    blue, green, red = cv2.mean(pixels)[:3]
    return red > 1.8 * max(blue, green)
