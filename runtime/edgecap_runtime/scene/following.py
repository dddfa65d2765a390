"""Follows a thing from frame to frame by optical flow, and tells where it lies. No model is needed."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.heads.presence import Side, side_at
from edgecap_runtime.model.heads.windows import Window

Height = Literal["high", "level", "low"]
Way = Literal["left", "right", "up", "down"]

_WIDTH = 320  # of the picture that is tracked
_SURROUNDINGS = 0.3  # the least share of the view's side that is tracked. A small, plain thing has few corners itself
_MOST_CORNERS = 60
_LEAST_CORNERS = 6
_RETURNS_WITHIN = 1.5  # pixels, for a corner that is tracked forwards and then backwards
_NEAR_AN_EDGE = 0.3  # from the view's middle


class Bearing(NamedTuple):
    """By thirds of the view."""

    side: Side
    height: Height

    @classmethod
    def of(cls, box: Window) -> "Bearing":
        across, down = box.middle
        return cls(side_at(across), "high" if down < 1 / 3 else "low" if down > 2 / 3 else "level")


def way_out(box: Window) -> Way | None:
    """The edge of the view that it is near, or beyond."""
    across, down = (each - 0.5 for each in box.middle)
    if max(abs(across), abs(down)) < _NEAR_AN_EDGE:
        return None
    if abs(across) >= abs(down):
        return "left" if across < 0 else "right"
    return "up" if down < 0 else "down"


@dataclass(frozen=True, eq=False)
class Track:
    """Median flow (Kalal et al. 2010), with a similarity fitted by RANSAC. It is small, and can be pickled."""

    box: Window
    grey: Pixels  # the frame that the box is in

    @classmethod
    def start(cls, frame: Pixels, box: Window) -> "Track":
        return cls(box, _small_grey(frame))

    @property
    def is_in_view(self) -> bool:
        return all(0 <= each <= 1 for each in self.box.middle)

    def moved_to(self, frame: Pixels) -> "Track | None":
        """None if the picture has changed too much to tell."""
        grey = _small_grey(frame)
        if grey.shape != self.grey.shape or (motion := self._motion(grey)) is None:
            return None
        size = grey.shape[::-1]
        across, down = (motion @ [*np.multiply(self.box.middle, size), 1] / size).tolist()
        scale = math.hypot(*motion[0, :2])
        half_width = scale * (self.box.right - self.box.left) / 2
        half_height = scale * (self.box.bottom - self.box.top) / 2
        return Track(Window(across - half_width, down - half_height, across + half_width, down + half_height), grey)

    def _motion(self, grey: Pixels) -> np.ndarray | None:
        """[2, 3]: from the pixels of the last frame to this one's."""
        width = max(self.box.right - self.box.left, _SURROUNDINGS)
        height = max(self.box.bottom - self.box.top, _SURROUNDINGS)
        mask = np.zeros_like(self.grey)
        Window.around(self.box.middle, width, height).crop(mask)[:] = 255
        corners = cv2.goodFeaturesToTrack(self.grey, _MOST_CORNERS, qualityLevel=0.01, minDistance=3, mask=mask)
        if corners is None:
            return None
        moved, is_moved, _ = cv2.calcOpticalFlowPyrLK(self.grey, grey, corners, corners.copy())
        back, is_back, _ = cv2.calcOpticalFlowPyrLK(grey, self.grey, moved, moved.copy())
        returns = np.linalg.norm(back - corners, axis=2) < _RETURNS_WITHIN
        is_kept = (returns & (is_moved == 1) & (is_back == 1)).ravel()
        if is_kept.sum() < _LEAST_CORNERS:
            return None
        motion, fitting = cv2.estimateAffinePartial2D(corners[is_kept], moved[is_kept])
        return motion if motion is not None and np.sum(fitting) >= _LEAST_CORNERS else None


def _small_grey(frame: Pixels) -> Pixels:
    height = max(1, round(_WIDTH * frame.shape[0] / frame.shape[1]))
    doubled = cv2.resize(frame, (2 * _WIDTH, 2 * height))  # the area filter is quick only at a half
    grey = cv2.cvtColor(doubled, cv2.COLOR_BGR2GRAY)
    return np.asarray(cv2.resize(grey, (_WIDTH, height), interpolation=cv2.INTER_AREA), np.uint8)
