"""Which frames are worth the model's time: those that are fit to describe, and that show a change."""

import math
from collections.abc import Callable, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

import cv2
import numpy as np

from edgecap_runtime.camera.capture import Frame
from edgecap_runtime.camera.preprocess import Pixels

T = TypeVar("T")
Flaw = Literal["dark", "bright", "covered", "blurred"]
_SIZE = 192  # all is measured at one size, near the encoder's, whatever the camera's
# In grey levels.
_DARKEST_HIGHLIGHTS = 32
_PALE = 200
_WHITE = 245
_FLATTEST = 14
_MOST_WHITE = 0.85
_BLURRIEST = 0.33
CRISP_FROM = 0.37  # the sharpness of the blurriest validation photo
_STRONGEST_EDGES = _SIZE * _SIZE // 200
_SAMPLED_SIDE = 160
_CELLS = (32, 24)
# In grey levels of a cell, which averages a sensor's noise away.
_LOCAL_CHANGE = 14
_OVERALL_CHANGE = 4
_RECENT_S = 0.07  # the oldest frame that is worth its delay


class Quality(NamedTuple):
    flaw: Flaw | None
    sharpness: float  # near 1 for crisp edges and near 0 for smooth ones, whatever their contrast


def assess(pixels: Pixels) -> Quality:
    full = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    # For a slight shrink, the quicker filter gives the same. It would blur what it enlarged.
    interpolation = cv2.INTER_LINEAR if _SIZE <= min(full.shape) <= max(full.shape) < 1.25 * _SIZE else cv2.INTER_AREA
    grey = np.asarray(cv2.resize(full, (_SIZE, _SIZE), interpolation=interpolation), np.uint8)
    smooth = np.asarray(cv2.blur(grey, (3, 3)), np.uint8)  # without most of a sensor's noise
    shares = _shares_up_to(smooth)
    shadows, brightest, highlights = shares.searchsorted((0.002, 0.99, 0.998)).tolist()
    sharpness = _sharpness(grey)
    mostly_white = shares[_WHITE] < 1 - _MOST_WHITE
    flaw: Flaw | None = None
    if brightest < _DARKEST_HIGHLIGHTS:
        flaw = "dark"
    elif mostly_white and (shadows > 127 or sharpness < _BLURRIEST):  # a thing on white paper has dark, crisp parts
        flaw = "bright"
    elif highlights - shadows < _FLATTEST and cv2.meanStdDev(pixels)[1].max() < _FLATTEST / 2:
        flaw = "covered"
    elif shadows > _PALE:  # its edges are so faint that noise passes for detail
        flaw = "bright"
    elif sharpness < _BLURRIEST:
        # Glare softens edges just as a smear does, and wiping the lens would not help.
        is_washed_out = shares[_PALE] < 0.5 and (shadows > 127 or shares[_WHITE - 10] < 0.5)
        flaw = "covered" if _is_skin_glow(pixels) else "bright" if is_washed_out else "blurred"
    return Quality(flaw, sharpness)


def _shares_up_to(levels: Pixels) -> np.ndarray:
    return cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel().cumsum() / levels.size


def _sharpness(grey: Pixels) -> float:
    """An edge that is crisp has made its whole step within two pixels, and gains nothing over eight.

    A shake smears one direction only, so the worse of across and down counts.
    """
    ratios = []
    for image in (grey, cv2.transpose(grey)):
        rows = cv2.blur(image, (1, 3))  # along the edge, so that noise does not pass for detail
        near, far = (_strong_step(np.asarray(cv2.absdiff(rows[:, gap:], rows[:, :-gap]), np.uint8)) for gap in (2, 8))
        if far >= _FLATTEST / 2:  # a horizon has no edges across
            ratios.append(near / far)
    return min(ratios, default=0.0)


def _strong_step(steps: Pixels) -> float:
    return float(_shares_up_to(steps).searchsorted(1 - _STRONGEST_EDGES / steps.size))


def _is_skin_glow(pixels: Pixels) -> bool:
    """Light through a finger is red."""
    blue, green, red = cv2.mean(pixels)[:3]
    return red > 1.8 * max(blue, green)


def _sampled(pixels: Pixels) -> Pixels:
    step = max(1, min(pixels.shape[:2]) // _SAMPLED_SIDE)
    size = (pixels.shape[1] // step, pixels.shape[0] // step)
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST), np.uint8)


def thumbnail_of(pixels: Pixels) -> Pixels:
    return np.asarray(cv2.resize(_sampled(pixels), _CELLS, interpolation=cv2.INTER_AREA), np.uint8)


def has_changed(thumbnail: Pixels, earlier: Pixels) -> bool:
    changes = cv2.absdiff(thumbnail, earlier)
    return bool(changes.max() >= _LOCAL_CHANGE or changes.mean() >= _OVERALL_CHANGE)


def sharpest(frames: Sequence[Frame]) -> Frame:
    """Of views of one scene. The newest wins unless another is clearly better."""

    def detail(frame: Frame) -> float:
        edges = cv2.Laplacian(_sampled(frame.pixels), cv2.CV_16S)
        return cv2.norm(edges) * (1.1 if frame is frames[-1] else 1)

    return max(reversed(frames), key=detail) if len(frames) > 1 else frames[0]


class MotionGate(Generic[T]):
    """Runs `infer` on the sharpest recent frame while things move, and reuses its result while they do not."""

    def __init__(self, infer: Callable[[Pixels], T]) -> None:
        self._infer = infer
        self._last: tuple[Pixels, T] | None = None
        self._inferred_at = -math.inf

    def reset(self) -> None:
        self._last = None

    def hurry(self) -> None:
        """The next frame is looked at, whether or not it has changed or is due."""
        self._last = None
        self._inferred_at = -math.inf

    def update(self, recent: Sequence[Frame], now: float, interval_s: float) -> tuple[T, int, float, bool] | None:
        """The result, the newest frame's number, the time that it holds for, and whether it is reused.

        None if the view has changed but the model is not due yet.
        """
        newest = recent[-1]
        if self._last:
            thumbnail, result = self._last
            if not has_changed(thumbnail_of(newest.pixels), thumbnail):
                return result, newest.number, newest.time, True
        if now - self._inferred_at < interval_s:
            return None
        frame = sharpest([each for each in recent if each is newest or now - each.time <= _RECENT_S])
        result = self._infer(frame.upright())
        self._inferred_at = now
        self._last = thumbnail_of(frame.pixels), result
        return result, newest.number, frame.time, False
