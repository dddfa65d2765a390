"""Puts boxes of text into the order in which a person reads them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgecap_runtime.reading.page import Line

_CORE = 0.5  # of a box's height. The detector's boxes are padded, so those of neighbouring lines overlap
_GUTTER = 0.5  # in heights of a line
_PARAGRAPH_GAP = 1.5
_PROSE_WORDS = 3  # in a line. Shorter cells are a table or a price list, which is read row by row
_LONG_LINE_WORDS = 6  # cells are seldom so long, so these lines are prose even in capitals
_RUNNING_ON = 0.3  # the share of lines that carry on a sentence, in prose
_LEVEL = 0.8  # the share of a column's lines that are level with the next column's, in a table
_FIGURES = re.compile(r"\W*[A-Za-z]{0,3}\W*\d[\d\W]*[A-Za-z%]{0,4}(?:[\W\d]+[A-Za-z%]{0,4})?\W*")
_PRICE = re.compile(r"[$£€¥₹]|\d[.,]\d\d\b")


class _Box(NamedTuple):
    line: Line
    left: float
    right: float
    top: float
    bottom: float


def in_reading_order(lines: Sequence[Line]) -> list[tuple[Line, ...]]:
    """The rows of text, each with its parts from the left."""
    if not lines:
        return []
    corners = np.array([line.box for line in lines])  # [boxes, 4, 2]
    across = (corners[:, 1] - corners[:, 0]).sum(axis=0)  # the slant of the page; long boxes count for more
    across = across / (np.linalg.norm(across) or 1)
    xs = corners @ across
    middles = (corners @ np.array([-across[1], across[0]])).mean(axis=1)
    heights = np.linalg.norm(corners[:, 3] - corners[:, 0], axis=1)
    reaches = _CORE * heights / 2
    boxes = list(map(_Box, lines, xs.min(axis=1), xs.max(axis=1), middles - reaches, middles + reaches))
    return _rows(boxes, float(np.median(heights)))


def _rows(boxes: list[_Box], height: float) -> list[tuple[Line, ...]]:
    ordered: list[tuple[Line, ...]] = []
    while boxes:
        rows = _split(boxes, "top", "bottom", 0)
        parts = _side_by_side(_split(boxes, "left", "right", _GUTTER * height))
        if len(parts) == 1:
            parts = _split(boxes, "top", "bottom", _PARAGRAPH_GAP * height)
        if len(parts) > 1:
            return ordered + [row for part in parts for row in _rows(part, height)]
        # A heading over columns hides their gutter, so look again below it.
        ordered += _untangled(rows[0])
        boxes = [box for row in rows[1:] for box in row]
    return ordered


def _untangled(band: list[_Box]) -> list[tuple[Line, ...]]:
    """A tall box, or a slant, can chain several rows into one band. Boxes above one another are never one row."""
    rows: list[list[_Box]] = []
    for box in sorted(band, key=lambda box: box.top + box.bottom):
        if not rows or any(_are_stacked(box, other) for other in rows[-1]):
            rows.append([])
        rows[-1].append(box)
    return [tuple(box.line for box in sorted(row, key=lambda box: box.left)) for row in rows]


def _are_stacked(box: _Box, other: _Box) -> bool:
    shared = min(box.right, other.right) - max(box.left, other.left)
    is_over = shared > min(box.right - box.left, other.right - other.left) / 2
    return is_over and not _are_level(box, other)


def _are_level(box: _Box, other: _Box) -> bool:
    return box.top < other.bottom and other.top < box.bottom


def _side_by_side(columns: list[list[_Box]]) -> list[list[_Box]]:
    """The parts that are each read to their end before the next: columns of prose, and tables of their own."""
    groups: list[list[list[_Box]]] = []
    for column in columns:
        if groups and _holds_figures(column):  # prices and amounts belong to the names on their left
            groups[-1].append(column)
        else:
            groups.append([column])
    tables = [group for group in groups if len(group) > 1]
    are_whole = all(_is_list(group) if len(group) > 1 else _is_prose(group[0], columns) for group in groups)
    # Two lists of prices are a menu. Any other figures may be further columns of one table.
    if are_whole and (len(tables) < 2 or all(_holds(_PRICE, table[1]) for table in tables)):
        return [[box for column in group for box in column] for group in groups]
    return [[box for column in columns for box in column]]


def _holds(pattern: re.Pattern[str], column: list[_Box]) -> bool:
    return sum(bool(pattern.search(box.line.text)) for box in column) > len(column) / 2


def _holds_figures(column: list[_Box]) -> bool:
    return sum(bool(_FIGURES.fullmatch(box.line.text)) for box in column) > len(column) / 2


def _is_list(group: list[list[_Box]]) -> bool:
    names = group[0]
    return len(names) > 1 and sum(sum(map(str.isalpha, box.line.text)) > 2 for box in names) > len(names) / 2


def _is_prose(column: list[_Box], columns: list[list[_Box]]) -> bool:
    words = sum(len(box.line.text.split()) for box in column) / len(column)
    if len(column) < 2 or words < _PROSE_WORDS:
        return False
    later = sorted(column, key=lambda box: box.top)[1:]
    if words >= _LONG_LINE_WORDS or sum(box.line.text[0].islower() for box in later) >= _RUNNING_ON * len(later):
        return True
    others = [box for other in columns if other is not column for box in other]
    return sum(any(_are_level(box, other) for other in others) for box in column) < _LEVEL * len(column)


def _split(boxes: list[_Box], start: str, end: str, gap: float) -> list[list[_Box]]:
    groups: list[list[_Box]] = []
    reach = -np.inf
    for box in sorted(boxes, key=lambda box: getattr(box, start)):
        if getattr(box, start) > reach + gap:
            groups.append([])
        groups[-1].append(box)
        reach = max(reach, getattr(box, end))
    return groups
