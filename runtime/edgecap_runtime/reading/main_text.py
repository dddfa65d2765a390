"""The text that the camera is aimed at, apart from what lies behind it: its largest words, and where it is cut off."""

import math
import re
from collections.abc import Iterator
from typing import Any, get_args

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.language.en.print_messages import UNREADABLE, Edge
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.reading_order import in_reading_order
from edgecap_runtime.reading.text_detection import height_of, width_of
from edgecap_runtime.reading.text_recognition import Line

# A label.
_MIDDLE = 0.32, 0.44  # how far across and down from the middle it may lie, as shares of the view
_CANDIDATES, _MOST_WORDS = 6, 6
_SURE, _SURE_LETTER = 0.95, 0.8  # probabilities: the mean of a line's characters, and the least
_NEARLY_AS_LARGE = 0.5  # of the height of the largest line
_WORD, _BARCODE = re.compile(r"[a-zà-öø-ž]{2}", re.IGNORECASE), re.compile(r"\b\d{6,}\b")
# Text that is cut off. Distances are in heights of a line.
_LEAST_SHARE = 0.02  # of the view. Less text than this is far off, and is not what the wearer holds up
_BLOCK_GAP, _LETTER_GAP, _BEYOND_END, _BEYOND_SIDE = 2.0, 0.03, 0.5, 1.2
_LEAST_GAP = 4  # in pixels. The edge may fall between two letters
_PROSE_LINES, _STROKES = 3, 5  # so many strokes on an edge are taken for a line that was not detected
_PLAIN_PAPER, _FULL_INK = 0.25, 1.4  # in inkiness


def most_prominent(pixels: Pixels, boxes: list[Floats]) -> list[Floats]:
    """The few boxes that may hold a label's largest words, in their given order."""
    prominences = [_prominence(pixels, box) for box in boxes]
    return [boxes[index] for index in sorted(np.argsort(prominences)[-_CANDIDATES:]) if prominences[index]]


def largest_words(pixels: Pixels, lines: list[Line]) -> str:
    ranked = sorted(lines, key=lambda line: -_prominence(pixels, line.box))[:_CANDIDATES]
    sure = [line for line in ranked if _is_sure(line) and _prominence(pixels, line.box)]
    largest = next((line.box for line in sure if sum(map(str.isalpha, line.text)) > 2), None)
    # Small words that are sure must not stand in for large ones that are not.
    if largest is None or _prominence(pixels, largest) < _NEARLY_AS_LARGE * _prominence(pixels, ranked[0].box):
        return ""
    chosen: dict[str, Line] = {}
    for line in (line for line in sure if _is_on_label_of(largest, line.box)):
        if len(" ".join([*chosen, line.text]).split()) > _MOST_WORDS:
            break  # half a line might say the opposite of the whole
        chosen.setdefault(line.text.casefold(), line)  # a carton's side repeats its front
    texts, boxes = [line.text for line in chosen.values()], np.array([line.box for line in chosen.values()])
    return " ".join(_BARCODE.sub("", " ".join(in_reading_order(texts, boxes))).split()) if chosen else ""


def _prominence(pixels: Pixels, box: Floats) -> float:
    distance = math.hypot(*(box.mean(axis=0) / pixels.shape[1::-1] - 0.5) / _MIDDLE)
    return min(width_of(box), height_of(box)) * (1 - distance**2 / 2) if distance < 1 else 0.0


def _is_sure(line: Line) -> bool:
    letters = sum(map(str.isalpha, line.text))
    is_words = bool(_WORD.search(line.text)) and letters > len(line.text) / 3 and UNREADABLE not in line.text
    return is_words and line.score >= _SURE and line.least >= _SURE_LETTER


def _is_on_label_of(largest: Floats, box: Floats) -> bool:
    """Whether it is of a like size, and above or below it. What lies to the side is the next thing on the shelf."""
    across = (largest[1] - largest[0]) / width_of(largest)
    aside = abs(float((box.mean(axis=0) - largest.mean(axis=0)) @ across))
    return height_of(box) >= _NEARLY_AS_LARGE * height_of(largest) and aside < max(map(width_of, (largest, box))) / 2


def cut_off_edges(pixels: Pixels, lines: list[Line]) -> tuple[Edge, ...]:
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    block = _main_block(pixels, lines)
    cut = {edge for box in block for edge in _edges_through(grey, box, is_prose=len(block) >= _PROSE_LINES)}
    return tuple(edge for edge in get_args(Edge) if edge in cut)


def _main_block(pixels: Pixels, lines: list[Line]) -> list[Floats]:
    """The lines that lie together and have the most text near the middle."""
    size, scale = np.array(pixels.shape[1::-1]), 4
    joined = np.zeros(size[::-1] // scale + 1, np.uint8)
    for line in lines:
        cv2.fillConvexPoly(joined, (_grown(line.box, _BLOCK_GAP / 2, _BLOCK_GAP / 2) / scale).astype(np.int32), (1,))
    labels = cv2.connectedComponents(joined)[1]
    middles = np.array([line.box.mean(axis=0) for line in lines]).clip(0, size - 1)
    blocks = labels[tuple((middles // scale).astype(int).T[::-1])]
    shares = np.array([width_of(line.box) * height_of(line.box) * bool(line.score) for line in lines]) / size.prod()
    in_main = blocks == np.bincount(blocks, shares * (1 - np.linalg.norm(middles / size - 0.5, axis=1)) ** 3).argmax()
    if shares[in_main].sum() < _LEAST_SHARE:
        return []
    return [line.box for line, is_in in zip(lines, in_main, strict=True) if is_in]


def _edges_through(grey: np.ndarray, box: Floats, is_prose: bool) -> Iterator[Edge]:
    """Those on which letters lie: of this line, or in prose of the next, which goes undetected if it is halved.

    The box itself cannot tell, since its margin may reach past the view though its text is whole.
    """
    around = _grown(box, _BEYOND_END, _BEYOND_SIDE).round().astype(np.int32)
    start, end = around.min(axis=0).clip(0), np.minimum(around.max(axis=0), grey.shape[::-1])
    reached = dict(
        zip(get_args(Edge), (not start[0], end[0] == grey.shape[1], not start[1], end[1] == len(grey)), strict=True)
    )
    if not any(reached.values()):
        return
    part = grey[start[1] : end[1], start[0] : end[0]]
    in_line, in_reach = (
        cv2.fillConvexPoly(np.zeros_like(part), (each - start).astype(np.int32), (1,)) > 0 for each in (box, around)
    )
    threshold, paper = cv2.threshold(part[in_line], 0, 1, cv2.THRESH_OTSU)[0] + 0.5, np.median(part[in_line])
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


def _grown(box: Floats, along: float, across: float) -> Floats:
    """By these shares of its height, at each end and at each side."""
    lengthwise, down = (box[1] - box[0]) * along * height_of(box) / width_of(box), (box[3] - box[0]) * across
    return box + np.array([-lengthwise - down, lengthwise - down, lengthwise + down, -lengthwise + down])
