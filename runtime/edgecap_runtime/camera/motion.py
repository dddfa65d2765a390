"""Chooses which frames the model looks at: none while nothing changes, and the sharpest while things move."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from edgecap_runtime.camera.capture import Frame
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.scene.observation import Observation, Seen

_SAMPLED_SIDE, _CELLS = 160, (32, 24)
# In grey levels of a cell, which averages a sensor's noise away.
_LOCAL_CHANGE, _OVERALL_CHANGE = 14, 4
_RECENT_S = 0.07  # the oldest frame that is worth its delay


def _sampled(pixels: Pixels) -> Pixels:
    step = max(1, min(pixels.shape[:2]) // _SAMPLED_SIDE)
    size = (pixels.shape[1] // step, pixels.shape[0] // step)
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST), np.uint8)


def _thumbnail(frame: Frame) -> Pixels:
    return np.asarray(cv2.resize(_sampled(frame.pixels), _CELLS, interpolation=cv2.INTER_AREA), np.uint8)


def sharpest(frames: Sequence[Frame]) -> Frame:
    """Of views of one scene. The newest wins unless another is clearly better."""

    def detail(frame: Frame) -> float:
        edges = cv2.Laplacian(_sampled(frame.pixels), cv2.CV_16S)
        return cv2.norm(edges) * (1.1 if frame is frames[-1] else 1)

    return max(reversed(frames), key=detail) if len(frames) > 1 else frames[0]


class MotionGate:
    def __init__(self, look: Callable[[Pixels], Seen]) -> None:
        self._look = look
        self._last: tuple[Pixels, Seen] | None = None
        self._looked_at = -math.inf

    def forget(self) -> None:
        self._last = None

    def watch(self, recent: Sequence[Frame], now: float, interval_s: float) -> Observation | None:
        """None if the view has changed but the model is not due yet. `recent` ends with the newest frame."""
        newest = recent[-1]
        if self._last:
            thumbnail, seen = self._last
            changes = cv2.absdiff(_thumbnail(newest), thumbnail)
            if changes.max() < _LOCAL_CHANGE and changes.mean() < _OVERALL_CHANGE:
                return Observation(seen, newest.number, newest.time, is_still=True)
        if now - self._looked_at < interval_s:
            return None
        frame = sharpest([each for each in recent if each is newest or now - each.time <= _RECENT_S])
        self._looked_at, seen = now, self._look(frame.upright())
        self._last = _thumbnail(frame), seen
        return Observation(seen, newest.number, frame.time)
