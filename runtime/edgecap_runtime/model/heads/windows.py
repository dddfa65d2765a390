"""The regions: windows of three sizes on the encoder's grid, and the whole view. The paper runs an R-CNN here."""

from functools import cache
from typing import NamedTuple

import numpy as np

from edgecap_runtime.model.backends import Floats

_SIZES = ((2 / 7, 4), (3 / 7, 3), (5 / 7, 2), (1.0, 1))  # a share of the view's side, and how many fit along it


class Window(NamedTuple):
    """In fractions of the view."""

    left: float
    top: float
    right: float
    bottom: float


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
