"""Finds the lines of text in a photo. A box is four corners, [4, 2]: x and y, clockwise."""

import itertools
import math

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.ocr_model import OcrModel

_STRIDE, _THINNEST, _SMALL_SIDE, _TILE_SIDE = 32, 3, 512, 640  # in pixels
_TEXT_FROM, _BOX_FROM, _UNCLIP = 0.3, 0.5, 1.6  # PP-OCR's own
_MOST_BOXES = 500
# Where the photo is looked at in full. Sizes are in pixels of the halved photo.
_TRACE_FROM, _CLEAR_FROM = 0.001, 0.9  # probabilities. Print too small for the detector still leaves a faint trace
_LEAST_CORE, _CORE_ASPECT = 5, 3  # a thinner mark is a line that it can barely make out, and a stubbier one is no line
_MOST_EDGES = 14  # across a mark. It may take a paragraph of small print for one line, which has 5 to 10
_CELL, _REACH = 4, 3  # the side of a cell, and how many cells a doubt spreads over
# Smudges.
_SMUDGE_LINE = 16  # pixels to a line's height
SMUDGE_INK, _PLAIN_PAPER = 0.5, 0.25  # of the mean ink in the lines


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
        return self._boxes(probability, pixels)

    def large_lines(self, pixels: Pixels) -> list[Floats]:
        """Those that show in one quick look at a small copy."""
        size = _in_strides(pixels, min(1, _SMALL_SIDE / max(pixels.shape[:2])))
        return self._boxes(self._model.run(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))[0], pixels)

    def _boxes(self, probability: Floats, pixels: Pixels) -> list[Floats]:
        """Each has a long side first, and the longest comes first."""
        self._model.free_activations((_STRIDE, _STRIDE))
        mask = cv2.dilate((probability > _TEXT_FROM).astype(np.uint8), np.ones((2, 2), np.uint8))
        boxes, scales = [], np.divide(pixels.shape[1::-1], probability.shape[::-1])
        for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            centre, (width, height), angle = cv2.minAreaRect(contour)
            if min(width, height) >= _THINNEST and _within(probability, contour).mean() >= _BOX_FROM:
                margin = _UNCLIP * width * height / (width + height)  # the detector marks only a line's core
                box = (cv2.boxPoints((centre, (width + margin, height + margin), angle)) * scales).astype(np.float32)
                boxes.append(np.roll(box, int(width_of(box) < height_of(box)), axis=0))
        return sorted(boxes, key=width_of, reverse=True)[:_MOST_BOXES]


def width_of(box: Floats) -> float:
    return math.dist(box[0], box[1])


def height_of(box: Floats) -> float:
    return math.dist(box[0], box[3])


def _in_strides(pixels: Pixels, scale: float) -> tuple[int, int]:
    width, height = (max(1, round(side * scale / _STRIDE)) * _STRIDE for side in pixels.shape[1::-1])
    return width, height


def _may_be_small_print(full: Pixels, coarse: Floats) -> np.ndarray:
    """The cells near any trace of text, other than a line that is large and clear."""
    clear, unclear = np.zeros((2, *coarse.shape), np.uint8)
    for contour in cv2.findContours((coarse > _TEXT_FROM).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        core, length = sorted(cv2.minAreaRect(contour)[1])
        is_line = _LEAST_CORE <= core <= length / _CORE_ASPECT and _within(coarse, contour).mean() >= _CLEAR_FROM
        mask = clear if is_line and core * _edge_density(full, 2 * contour) <= _MOST_EDGES else unclear
        cv2.fillPoly(mask, [contour], (1,))
        cv2.polylines(mask, [contour], True, (1,), math.ceil(2 * core) + 1)  # out to the ends of its letters
    traces = cv2.resize(
        np.maximum(coarse, unclear) * (clear == 0), None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA
    )
    return cv2.dilate((traces > _TRACE_FROM).astype(np.uint8), np.ones((2 * _REACH + 1,) * 2, np.uint8))


def _tiles(doubted: np.ndarray) -> list[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """The parts of the full photo that cover the doubted cells, each without and with a margin for context."""
    cell, tiles = 2 * _CELL, []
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


def find_smudges(pixels: Pixels, boxes: list[Floats]) -> list[Floats]:
    """Boxes around ink among the lines that the detector passed over, as it does a blurred word or line."""
    across = (boxes[0][1] - boxes[0][0]) / np.linalg.norm(boxes[0][1] - boxes[0][0])
    height = float(np.median([height_of(box) for box in boxes]))
    # The block of text is drawn upright, with a margin, and so small that print looks as a smudge does.
    to_page = np.array([across, (-across[1], across[0])]) * _SMUDGE_LINE / height
    lines = np.array(boxes) @ to_page.T
    origin = lines.min(axis=(0, 1)) - 2 * _SMUDGE_LINE
    size = np.ceil(lines.max(axis=(0, 1)) - origin + 2 * _SMUDGE_LINE).astype(int)
    grey = cv2.blur(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), (math.ceil(3 * height / _SMUDGE_LINE),) * 2)
    grey = cv2.warpAffine(grey, np.column_stack([to_page, -origin]), size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    in_lines = np.zeros_like(grey)
    for line in lines:
        cv2.fillConvexPoly(in_lines, (line - origin).round().astype(np.int32), (1,))
    is_dark = grey[in_lines > 0].mean() < np.median(grey[in_lines == 0])
    window = np.ones((2 * _SMUDGE_LINE + 1,) * 2, np.uint8)
    ink = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT if is_dark else cv2.MORPH_TOPHAT, window).astype(np.float32)
    ink /= ink[in_lines > 0].mean() or 1
    if np.percentile(ink[in_lines == 0], 75) > _PLAIN_PAPER:  # among pictures, anything might be a smudge
        return []
    mask = ((ink > SMUDGE_INK) & (in_lines == 0)).astype(np.uint8)
    is_near = cv2.dilate(in_lines, window)  # a far-off word would otherwise bring in all that lies between
    found = []
    for contour in cv2.findContours(
        cv2.erode(mask, np.ones((3, 3), np.uint8)), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )[0]:
        left, top, wide, high = cv2.boundingRect(contour)
        is_inside = top > 0 and top + high < size[1] and wide < size[0] - 2 * _SMUDGE_LINE
        is_word_shaped = _SMUDGE_LINE / 3 < high < _SMUDGE_LINE * 1.25 and wide > max(high, _SMUDGE_LINE / 2)  # no rule
        if is_inside and is_word_shaped and is_near[top : top + high, left : left + wide].any():
            corners = np.array([(0, 0), (wide, 0), (wide, high), (0, high)]) + origin + (left, top)
            found.append((corners @ np.linalg.inv(to_page).T).astype(np.float32))
    return found[:_MOST_BOXES]
