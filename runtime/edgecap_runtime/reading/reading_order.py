"""Puts boxes of text into the order in which a person reads them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgecap_runtime.model.backends import Floats

_CORE = 0.5  # of a box's height. The detector's boxes are padded, so those of neighbouring lines overlap
_GUTTER, _PARAGRAPH_GAP = 0.5, 1.5  # in heights of a line
_COLUMN_WORDS = 3  # in a line. Shorter cells are a table or a price list, which is read row by row


class _Box(NamedTuple):
    text: str
    left: float
    right: float
    top: float
    bottom: float


def in_reading_order(texts: Sequence[str], corners: Floats) -> list[str]:
    """The lines of text. `corners` is [boxes, 4, 2]: x and y, clockwise from the top left."""
    across = (corners[:, 1] - corners[:, 0]).sum(axis=0)  # the slant of the page; long boxes count for more
    across = across / (np.linalg.norm(across) or 1)
    xs, ys = corners @ across, corners @ np.array([-across[1], across[0]])
    middles, cores = ys.mean(axis=1), _CORE * np.linalg.norm(corners[:, 3] - corners[:, 0], axis=1) / 2
    boxes = list(map(_Box, texts, xs.min(axis=1), xs.max(axis=1), middles - cores, middles + cores))
    return _lines(boxes, float(np.median(cores)) * 2 / _CORE)


def _lines(boxes: list[_Box], height: float) -> list[str]:
    rows = _split(boxes, "top", "bottom", 0)
    if len(rows) == 1:
        return [" ".join(box.text for box in sorted(boxes, key=lambda box: box.left))]
    columns = _split(boxes, "left", "right", _GUTTER * height)
    if len(columns) > 1 and all(map(_is_prose, columns)):
        parts = columns
    elif len(blocks := _split(boxes, "top", "bottom", _PARAGRAPH_GAP * height)) > 1:
        parts = blocks
    else:  # a heading over columns hides their gutter, so look again below it
        return _lines(rows[0], height) + _lines([box for row in rows[1:] for box in row], height)
    return [line for part in parts for line in _lines(part, height)]


def _is_prose(column: list[_Box]) -> bool:
    return len(column) > 1 and sum(len(box.text.split()) for box in column) >= _COLUMN_WORDS * len(column)


def _split(boxes: list[_Box], start: str, end: str, gap: float) -> list[list[_Box]]:
    groups: list[list[_Box]] = []
    reach = -np.inf
    for box in sorted(boxes, key=lambda box: getattr(box, start)):
        if getattr(box, start) > reach + gap:
            groups.append([])
        groups[-1].append(box)
        reach = max(reach, getattr(box, end))
    return groups
