"""The regions: windows of three sizes on the encoder's grid, and the whole view. The paper runs an R-CNN here."""

from functools import cache
from typing import NamedTuple

import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Floats

_SIZES = ((2 / 7, 4), (3 / 7, 3), (5 / 7, 2), (1.0, 1))  # a share of the view's side, and how many fit along it


class Window(NamedTuple):
    """In fractions of the view."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def middle(self) -> tuple[float, float]:
        """Across, and then down."""
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    @classmethod
    def around(cls, middle: tuple[float, float], width: float, height: float) -> "Window":
        """Moved, and if need be shrunk, to lie inside the view."""
        width = min(width, 1.0)
        height = min(height, 1.0)
        left = min(max(middle[0] - width / 2, 0.0), 1 - width)
        top = min(max(middle[1] - height / 2, 0.0), 1 - height)
        return cls(left, top, left + width, top + height)

    def grown(self, factor: float) -> "Window":
        """About its middle, as far as the view allows."""
        return Window.around(self.middle, factor * (self.right - self.left), factor * (self.bottom - self.top))

    def within(self, outer: "Window") -> "Window":
        """This window of a crop, in fractions of the view that the crop was cut from at `outer`."""
        width = outer.right - outer.left
        height = outer.bottom - outer.top
        return Window(
            outer.left + self.left * width,
            outer.top + self.top * height,
            outer.left + self.right * width,
            outer.top + self.bottom * height,
        )

    def crop(self, frame: Pixels) -> Pixels:
        """At least one pixel, and not a copy."""
        height, width = frame.shape[:2]
        left = min(max(round(self.left * width), 0), width - 1)
        top = min(max(round(self.top * height), 0), height - 1)
        right = max(round(self.right * width), left + 1)
        bottom = max(round(self.bottom * height), top + 1)
        return frame[top:bottom, left:right]


WHOLE = Window(0.0, 0.0, 1.0, 1.0)


@cache
def windows(grid: int) -> tuple[Window, ...]:
    """The whole view comes last."""
    found = []
    for share, count in _SIZES:
        cells = max(1, round(share * grid))
        spans = [
            (start / grid, (start + cells) / grid) for start in np.linspace(0, grid - cells, count).round().tolist()
        ]
        found += [Window(left, top, right, bottom) for top, bottom in spans for left, right in spans]
    return tuple(dict.fromkeys(found))


@cache
def pooling(grid: int) -> Floats:
    """[windows, cells]: multiplying by it averages the cells of each window."""
    centres = (np.arange(grid) + 0.5) / grid
    inside = np.array(
        [
            np.outer((top < centres) & (centres < bottom), (left < centres) & (centres < right)).ravel()
            for left, top, right, bottom in windows(grid)
        ],
        np.float32,
    )
    return inside / inside.sum(axis=1, keepdims=True)
