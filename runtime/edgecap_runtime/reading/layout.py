"""Puts pieces of text in reading order: columns from left to right, and each from the top."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgecap_runtime.backends import Floats

_CORE = 0.5  # of a piece's height. The detector's boxes are padded, so those of neighbouring lines overlap
_GUTTER, _PARAGRAPH_GAP = 0.5, 1.5  # in heights of a line
_COLUMN_WORDS = 3  # in a line. Shorter cells are a table or a price list, which is read row by row


class _Piece(NamedTuple):
    text: str
    left: float
    right: float
    top: float
    bottom: float


def in_reading_order(texts: Sequence[str], corners: Floats) -> list[str]:
    """The lines of text. `corners` is [pieces, 4, 2]: x and y, clockwise from the top left."""
    across = (corners[:, 1] - corners[:, 0]).sum(axis=0)  # the slant of the page; long pieces count for more
    across = across / (np.linalg.norm(across) or 1)
    xs, ys = corners @ across, corners @ np.array([-across[1], across[0]])
    middles, cores = ys.mean(axis=1), _CORE * np.linalg.norm(corners[:, 3] - corners[:, 0], axis=1) / 2
    pieces = list(map(_Piece, texts, xs.min(axis=1), xs.max(axis=1), middles - cores, middles + cores))
    return _lines(pieces, float(np.median(cores)) * 2 / _CORE)


def _lines(pieces: list[_Piece], height: float) -> list[str]:
    rows = _split(pieces, "top", "bottom", 0)
    if len(rows) == 1:
        return [" ".join(piece.text for piece in sorted(pieces, key=lambda piece: piece.left))]
    columns = _split(pieces, "left", "right", _GUTTER * height)
    if len(columns) > 1 and all(map(_is_prose, columns)):
        parts = columns
    elif len(blocks := _split(pieces, "top", "bottom", _PARAGRAPH_GAP * height)) > 1:
        parts = blocks
    else:  # a heading over columns hides their gutter, so look again below it
        return _lines(rows[0], height) + _lines([piece for row in rows[1:] for piece in row], height)
    return [line for part in parts for line in _lines(part, height)]


def _is_prose(column: list[_Piece]) -> bool:
    return len(column) > 1 and sum(len(piece.text.split()) for piece in column) >= _COLUMN_WORDS * len(column)


def _split(pieces: list[_Piece], start: str, end: str, gap: float) -> list[list[_Piece]]:
    groups: list[list[_Piece]] = []
    reach = -np.inf
    for piece in sorted(pieces, key=lambda piece: getattr(piece, start)):
        if getattr(piece, start) > reach + gap:
            groups.append([])
        groups[-1].append(piece)
        reach = max(reach, getattr(piece, end))
    return groups
