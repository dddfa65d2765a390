"""Pixels in, lines of text out."""

import re
from typing import NamedTuple

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels, in_colour
from edgecap_runtime.language.en.print_messages import UNREADABLE, Edge
from edgecap_runtime.model.backends.onnxruntime import default_threads
from edgecap_runtime.reading.main_text import cut_off_edges, largest_words, most_prominent
from edgecap_runtime.reading.reading_order import in_reading_order
from edgecap_runtime.reading.text_detection import TextDetector, find_smudges
from edgecap_runtime.reading.text_recognition import TextRecogniser
from edgecap_runtime.system.memory import release_memory

_LEAST_SIDE, _LONGEST_SIDE = 320, 1600  # in pixels


class Page(NamedTuple):
    lines: list[str]  # in reading order. `UNREADABLE` stands for each stretch that could not be read
    cut_off: tuple[Edge, ...] = ()  # the edges of the view that the main text runs off
    largest_words: str = ""  # of the label in the middle, or none if they are not sure


class TextReader:
    """Runs PP-OCR's two models, a text detector and a recogniser.

    RapidOCR's own pipeline is not used: it drops doubtful lines in silence, and its classifier turns upright ones over.
    """

    def __init__(self, threads: int | None = None) -> None:
        threads = threads or default_threads()
        self._detector, self._recogniser = TextDetector(threads), TextRecogniser(threads)

    def read(self, frame: Pixels) -> list[str]:
        """The lines of text, in reading order. `UNREADABLE` stands for each stretch that could not be read."""
        return self.page(frame).lines

    def page(self, frame: Pixels) -> Page:
        pixels = _fitted(frame)
        found = self._recogniser.read(pixels, self._detector.all_lines(pixels))
        release_memory()  # the activations come to more than the models themselves
        if not found:
            return Page([])
        boxes = [line.box for line in found]
        smudges = find_smudges(pixels, boxes) if len(boxes) > 1 else []
        lines = in_reading_order([line.text for line in found] + [UNREADABLE] * len(smudges), np.array(boxes + smudges))
        lines = [re.sub(f"{UNREADABLE}( +{UNREADABLE})*", UNREADABLE, line).strip() for line in lines]
        return Page(lines, cut_off_edges(pixels, found), largest_words(pixels, found))

    def label(self, frame: Pixels) -> str:
        """A page's `largest_words`, found sooner by passing over the small print."""
        pixels = _fitted(frame)
        boxes = most_prominent(pixels, self._detector.large_lines(pixels))
        found = self._recogniser.read(pixels, boxes, squeeze=1)  # a logo's letters need all their room
        release_memory()
        return largest_words(pixels, found)


def _fitted(frame: Pixels) -> Pixels:
    """A small photo is enlarged, and a large one is shrunk."""
    pixels: np.ndarray = in_colour(frame)
    while max(pixels.shape[:2]) >= 2 * _LONGEST_SIDE and min(pixels.shape[:2]) > 1:  # averaging is quick only by halves
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    scale = min(max(1, _LEAST_SIDE / min(pixels.shape[:2])), _LONGEST_SIDE / max(pixels.shape[:2]))
    return np.asarray(cv2.resize(pixels, [max(1, round(side * scale)) for side in pixels.shape[1::-1]]), np.uint8)
