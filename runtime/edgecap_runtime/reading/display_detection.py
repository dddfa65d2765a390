"""Finds where seven-segment digits may be. PP-OCR's detector passes over about half of the clearest displays."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.display_strips import box_at, open_network

WEIGHTS = Path(__file__).with_name("display_detector.onnx")
CELL = 8  # pixels to each side of a cell of the output
USUAL_HEIGHT = 14  # of the digits, in pixels. The network knows them from 9 to 22, so each look halves the photo
_LEAST_SIDE = 24  # of the smallest copy, in pixels
_WINDOW = (13, 13)  # over which brightness and contrast are evened out
_LEAST_CONTRAST = 0.04  # in square roots of grey levels
_DIGITS_FROM = 0.3  # the probability of a cell
_MOST_BOXES = 12
_MARGIN = 1.3  # a box is so many times as high as its digits


def in_grey(pixels: Pixels) -> Pixels:
    """The colours weigh alike, since red and blue digits would be dim in the usual grey."""
    return np.asarray(cv2.transform(pixels, np.full((1, 3), 1 / 3)), np.uint8)


def evened(grey: Pixels) -> Floats:
    """Local contrast normalisation."""
    levels = np.sqrt(grey, dtype=np.float32)
    detail = levels - cv2.blur(levels, _WINDOW)
    return np.asarray(detail / (cv2.blur(np.abs(detail), _WINDOW) + _LEAST_CONTRAST), np.float32)


class DisplayDetector:
    """A small fully convolutional network, from recipes/displays, which is run on an image pyramid."""

    def __init__(self, weights: Path = WEIGHTS) -> None:
        self._session = open_network(weights)

    def boxes(self, pixels: Pixels, longest_side: int) -> list[Floats]:
        """The likeliest first. Digits must be 9 pixels high once the photo is shrunk to `longest_side`."""
        found = []
        for grey in _pyramid(in_grey(pixels), longest_side):
            (cells,) = self._session.run(None, {"pictures": evened(grey)[None, :, :, None]})[0]
            scales = np.divide(pixels.shape[1::-1], grey.shape[::-1])
            found += [(score, (box * scales).astype(np.float32)) for score, box in _rows_of_digits(cells)]
        found.sort(key=lambda each: -each[0])
        return [box for _, box in found[:_MOST_BOXES]]


def _pyramid(grey: np.ndarray, longest_side: int) -> Iterator[Pixels]:
    scale = min(longest_side / max(grey.shape), 1)
    while scale * min(grey.shape) >= _LEAST_SIDE:
        step = max(scale, 0.5)  # averaging is quick only by halves, and is not needed for less
        method = cv2.INTER_AREA if step == 0.5 else cv2.INTER_LINEAR
        grey = cv2.resize(grey, None, fx=step, fy=step, interpolation=method)
        scale /= step
        if scale == 1:
            yield np.asarray(grey, np.uint8)
            scale = 0.5


def _rows_of_digits(cells: Floats) -> Iterator[tuple[float, Floats]]:
    """`cells` is [rows, columns, 4]: a logit, the way down to the digits' middle, their log height and their slope."""
    probabilities = 1 / (1 + np.exp(-cells[..., 0].clip(-30, 30)))
    count, labels = cv2.connectedComponents((probabilities > _DIGITS_FROM).astype(np.uint8))
    rows, columns = np.nonzero(labels)
    owners = labels[rows, columns]
    for label in range(1, count):
        own = rows[owners == label], columns[owners == label]
        weights = probabilities[own]
        down, log_height, slope = np.average(cells[own][:, 1:], axis=0, weights=weights)
        row, column = np.average(own, axis=1, weights=weights)
        centre = CELL * np.array([column + 0.5, row + 0.5 + down])
        height = _MARGIN * USUAL_HEIGHT * np.exp(log_height)
        along = np.array([1, slope]) * (CELL * (np.ptp(own[1]) + 1) + height / 2) / 2
        below = np.array([-slope, 1]) * height / 2
        yield float(weights.max()), box_at(centre, along, below)
