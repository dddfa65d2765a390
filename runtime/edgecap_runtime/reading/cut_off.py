"""Where the text that the camera is aimed at runs off the view."""

from collections.abc import Iterator
from typing import Any, get_args

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.language.en.print_messages import Edge
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.boxes import grown, height_of, width_of
from edgecap_runtime.reading.page import Line

_LEAST_SHARE = 0.02  # of the view. Less text than this is far off, and is not what the wearer holds up
# In heights of a line.
_BLOCK_GAP = 2.0
_LETTER_GAP = 0.03
_BEYOND_END = 0.5
_BEYOND_SIDE = 1.2
_LEAST_GAP = 4  # in pixels. The edge may fall between two letters
_PROSE_LINES = 3
_STROKES = 5  # so many on an edge are taken for a line that was not detected
# In inkiness.
_PLAIN_PAPER = 0.25
_FULL_INK = 1.4


def cut_off_edges(pixels: Pixels, lines: list[Line]) -> tuple[Edge, ...]:
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    block = _main_block(pixels, lines)
    cut = {edge for box in block for edge in _edges_through(grey, box, is_prose=len(block) >= _PROSE_LINES)}
    return tuple(edge for edge in get_args(Edge) if edge in cut)


def _main_block(pixels: Pixels, lines: list[Line]) -> list[Floats]:
    """The lines that lie together and have the most text near the middle."""
    size = np.array(pixels.shape[1::-1])
    scale = 4
    joined = np.zeros(size[::-1] // scale + 1, np.uint8)
    for line in lines:
        cv2.fillConvexPoly(joined, (grown(line.box, _BLOCK_GAP / 2, _BLOCK_GAP / 2) / scale).astype(np.int32), (1,))
    labels = cv2.connectedComponents(joined)[1]
    middles = np.array([line.box.mean(axis=0) for line in lines]).clip(0, size - 1)
    blocks = labels[tuple((middles // scale).astype(int).T[::-1])]
    shares = np.array([width_of(line.box) * height_of(line.box) if line.score else 0 for line in lines]) / size.prod()
    in_main = blocks == np.bincount(blocks, shares * (1 - np.linalg.norm(middles / size - 0.5, axis=1)) ** 3).argmax()
    if shares[in_main].sum() < _LEAST_SHARE:
        return []
    return [line.box for line, is_in in zip(lines, in_main, strict=True) if is_in]


def _edges_through(grey: np.ndarray, box: Floats, is_prose: bool) -> Iterator[Edge]:
    """Those on which letters lie: of this line, or in prose of the next, which goes undetected if it is halved.

    The box itself cannot tell, since its margin may reach past the view though its text is whole.
    """
    around = grown(box, _BEYOND_END, _BEYOND_SIDE).round().astype(np.int32)
    start = around.min(axis=0).clip(0)
    end = np.minimum(around.max(axis=0), grey.shape[::-1])
    reached = dict(
        zip(get_args(Edge), (not start[0], end[0] == grey.shape[1], not start[1], end[1] == len(grey)), strict=True)
    )
    if not any(reached.values()):
        return
    part = grey[start[1] : end[1], start[0] : end[0]]
    in_line, in_reach = (
        cv2.fillConvexPoly(np.zeros_like(part), (each - start).astype(np.int32), (1,)) > 0 for each in (box, around)
    )
    threshold = cv2.threshold(part[in_line], 0, 1, cv2.THRESH_OTSU)[0] + 0.5
    paper = np.median(part[in_line])
    inkiness = (part - paper) / (threshold - paper or 1)  # 0 on the paper, and about 2 on the ink
    blots = cv2.connectedComponents((inkiness > 1).astype(np.uint8))[1]
    # A border, or what lies behind the page, runs on out of reach.
    rim = cv2.polylines((~in_reach).astype(np.uint8), [around - start], True, (1,), 3) > 0
    letters = np.where(np.isin(blots, blots[rim]) | (inkiness < _FULL_INK), 0, blots)
    depth = max(_LEAST_GAP, round(_LETTER_GAP * height_of(box)))
    strips: list[Any] = [np.s_[:, :depth], np.s_[:, -depth:], np.s_[:depth], np.s_[-depth:]]
    for (edge, is_reached), strip in zip(reached.items(), strips, strict=True):
        own, near = (np.count_nonzero(np.unique(letters[strip][where[strip]])) for where in (in_line, in_reach))
        has_letters = is_reached and (own or (is_prose and near >= _STROKES))
        if has_letters and np.median(np.abs(inkiness[strip][in_reach[strip]])) < _PLAIN_PAPER:
            yield edge
