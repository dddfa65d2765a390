"""Finds the lines of text in a photo."""

import itertools
import math

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.boxes import (
    are_parallel,
    around,
    gaps_between,
    height_of,
    offset_of,
    touching_pairs,
    width_of,
)
from edgecap_runtime.reading.ocr_model import OcrModel

# In pixels.
_STRIDE = 32
_THINNEST = 3
_SMALL_SIDE = 512
_TILE_SIDE = 640
_FAR_SIDE = 192  # from so far, huge letters are whole and the dots of an ink jet run together
# PP-OCR's own.
_TEXT_FROM = 0.3
_BOX_FROM = 0.5
_UNCLIP = 1.6
MOST_BOXES = 500
# Where the photo is looked at in full. Sizes are in pixels of the halved photo.
_TRACE_FROM = 0.001  # a probability. Print too small for the detector still leaves a faint trace
_CLEAR_FROM = 0.9
_LEAST_CORE = 5  # a thinner mark is a line that it can barely make out
_CORE_ASPECT = 3  # a stubbier mark is no line
_HUGE_CORE = 32  # in full, the detector would cut such letters into pieces
_MOST_EDGES = 14  # across a mark. It may take a paragraph of small print for one line, which has 5 to 10
_CELL = 4
_REACH = 3  # how many cells a doubt spreads over
# Two boxes on one line, in heights of that line.
_SHARED_LENGTH = 0.3  # a letter could lie in both, and be read twice
_OUT_OF_LINE = 0.2
_LIKE_HEIGHT = 0.75


class TextDetector:
    """A DB text detector (Liao et al. 2020). Its time and memory grow with the pixels, so it is shown few."""

    def __init__(self, threads: int) -> None:
        self._model = OcrModel("PP-OCRv6_det_small.onnx", threads)

    def all_lines(self, pixels: Pixels) -> list[Floats]:
        """Looks at the photo halved, and then in full, a tile at a time, only where there may be small print."""
        if max(pixels.shape[:2]) <= _SMALL_SIDE:
            return self.large_lines(pixels)
        size = _in_strides(pixels, 0.5)
        full = np.asarray(cv2.resize(pixels, (2 * size[0], 2 * size[1])), np.uint8)
        half = np.asarray(cv2.resize(full, size, interpolation=cv2.INTER_AREA), np.uint8)
        coarse = self._model.run(half)[0]  # [height, width]: the probability of a line's core
        doubted = _may_be_small_print(full, coarse)  # [rows, columns] of cells
        probability = np.asarray(cv2.resize(coarse, full.shape[1::-1]), np.float32)
        is_doubted = cv2.resize(doubted, full.shape[1::-1], interpolation=cv2.INTER_NEAREST).view(bool)
        for tile, with_margin in _tiles(doubted):
            fine = np.zeros_like(probability)
            fine[with_margin] = self._model.run(full[with_margin])[0]
            np.copyto(probability[tile], fine[tile], where=is_doubted[tile])
        self.free_activations()  # the recogniser's would come on top of them
        return self._boxes(probability, pixels)

    def large_lines(self, pixels: Pixels, side: int = _SMALL_SIDE) -> list[Floats]:
        """Those that show in one quick look at a copy that is no longer than `side`."""
        size = _in_strides(pixels, min(1, side / max(pixels.shape[:2])))
        return self._boxes(self._model.run(_shrunk(pixels, size))[0], pixels)

    def far_lines(self, pixels: Pixels) -> list[Floats]:
        """Those that show from far off, and may not from near."""
        return self.large_lines(pixels, _FAR_SIDE)

    def free_activations(self) -> None:
        self._model.free_activations((_STRIDE, _STRIDE))

    def _boxes(self, probability: Floats, pixels: Pixels) -> list[Floats]:
        """Each has a long side first, and the longest comes first."""
        mask = cv2.dilate((probability > _TEXT_FROM).astype(np.uint8), np.ones((2, 2), np.uint8))
        boxes = []
        scales = np.divide(pixels.shape[1::-1], probability.shape[::-1])
        for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            centre, (width, height), angle = cv2.minAreaRect(contour)
            if min(width, height) >= _THINNEST and _within(probability, contour).mean() >= _BOX_FROM:
                margin = _UNCLIP * width * height / (width + height)  # the detector marks only a line's core
                box = (cv2.boxPoints((centre, (width + margin, height + margin), angle)) * scales).astype(np.float32)
                boxes.append(np.roll(box, int(width_of(box) < height_of(box)), axis=0))
        return _joined(sorted(boxes, key=width_of, reverse=True)[:MOST_BOXES])


def _joined(boxes: list[Floats]) -> list[Floats]:
    """With one box for the pieces of a line that overlap."""
    owners = list(range(len(boxes)))
    for first, second in touching_pairs(boxes):
        if _continues(boxes[first], boxes[second]):
            owners = [owners[first] if owner == owners[second] else owner for owner in owners]
    groups: dict[int, list[Floats]] = {}
    for owner, box in zip(owners, boxes, strict=True):
        groups.setdefault(owner, []).append(box)
    return sorted((around(group) if len(group) > 1 else group[0] for group in groups.values()), key=width_of)[::-1]


def _continues(box: Floats, other: Floats) -> bool:
    low, high = sorted((height_of(box), height_of(other)))
    if low < _LIKE_HEIGHT * high or abs(offset_of(box, other)[1]) > _OUT_OF_LINE * low:
        return False
    is_parallel = are_parallel(box, other) or are_parallel(box, np.roll(other, 2, axis=0))
    return is_parallel and gaps_between(box, other)[0] < -_SHARED_LENGTH * low


def _shrunk(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    while pixels.shape[1] >= 2 * size[0] and len(pixels) >= 2 * size[1]:  # averaging is quick only by halves
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _in_strides(pixels: Pixels, scale: float) -> tuple[int, int]:
    width, height = (max(1, round(side * scale / _STRIDE)) * _STRIDE for side in pixels.shape[1::-1])
    return width, height


def _may_be_small_print(full: Pixels, coarse: Floats) -> np.ndarray:
    """The cells near any trace of text, other than a line that is large and clear."""
    clear, unclear = np.zeros((2, *coarse.shape), np.uint8)
    for contour in cv2.findContours((coarse > _TEXT_FROM).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        core, length = sorted(cv2.minAreaRect(contour)[1])
        probability = _within(coarse, contour).mean()
        is_line = _LEAST_CORE <= core <= length / _CORE_ASPECT and probability >= _CLEAR_FROM
        is_line |= core >= _HUGE_CORE and probability >= _BOX_FROM
        mask = clear if is_line and core * _edge_density(full, 2 * contour) <= _MOST_EDGES else unclear
        cv2.fillPoly(mask, [contour], (1,))
        cv2.polylines(mask, [contour], True, (1,), math.ceil(2 * core) + 1)  # out to the ends of its letters
    traces = cv2.resize(
        np.maximum(coarse, unclear) * (clear == 0), None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA
    )
    return cv2.dilate((traces > _TRACE_FROM).astype(np.uint8), np.ones((2 * _REACH + 1,) * 2, np.uint8))


def _tiles(doubted: np.ndarray) -> list[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """The parts of the full photo that cover the doubted cells, each without and with a margin for context."""
    cell = 2 * _CELL
    tiles = []
    borders = [np.linspace(0, side, math.ceil(side * cell / _TILE_SIDE) + 1).astype(int) for side in doubted.shape]
    for (top, bottom), (left, right) in itertools.product(*map(itertools.pairwise, borders)):
        x, y, width, height = cv2.boundingRect(doubted[top:bottom, left:right])
        if width:
            spans = ((top + y) * cell, (top + y + height) * cell), ((left + x) * cell, (left + x + width) * cell)
            wider = (
                slice(max(0, start - cell) // _STRIDE * _STRIDE, math.ceil((end + cell) / _STRIDE) * _STRIDE)
                for start, end in spans
            )
            tiles.append((tuple(slice(*span) for span in spans), tuple(wider)))
    return tiles


def _edge_density(pixels: Pixels, contour: np.ndarray) -> float:
    """The mean step from a pixel to its neighbours, whatever the contrast."""
    left, top, width, height = cv2.boundingRect(contour)
    grey = cv2.cvtColor(pixels[top : top + height, left : left + width], cv2.COLOR_BGR2GRAY)
    steps = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    inside = contour - np.array([left, top], np.int32)
    return float(_within(steps, inside).mean() / max(_within(grey, inside).std(), 1))


def _within(values: np.ndarray, contour: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect(contour)
    inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [contour], (1,), offset=(-left, -top))
    return values[top : top + height, left : left + width][inside > 0]
