"""Reads the text in boxes, whichever way up it is."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.language.en.print_messages import UNREADABLE
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.ocr_model import OcrModel
from edgecap_runtime.reading.text_detection import SMUDGE_INK, height_of, width_of

_LINE_HEIGHT, _LINE_PADDING, _NARROWEST_LINE, _WIDEST_LINE = 48, 16, 16, 4800  # in pixels
# The time goes with a line's width, so a line is squeezed as far as leaves a step for the blank between two letters.
_SQUEEZE, _ROOMY, _CROWDED = 0.75, 0.58, 0.66  # the most; and characters to a step of the recogniser
_HOPELESS, _LEGIBLE, _CLEAR_LEAD = 0.7, 0.8, 0.05  # mean probabilities of a line's characters
_DOUBTED_BELOW = 0.7  # the probability of one character. Its line is read again at its full width
_VOTERS = 3  # the longest boxes decide which way up the page is
_LINE_ASPECT = 1.5  # a stubbier box may hold one upright letter


class Line(NamedTuple):
    text: str
    box: Floats  # from the text's own top left
    score: float = 0.0  # the mean probability of its characters
    least: float = 0.0  # that of the most doubtful one, other than a space
    density: float = 0.0  # the characters to a step, were it not squeezed


class TextRecogniser:
    """A CTC recogniser. One line has too little work to share, so each thread takes lines of its own."""

    def __init__(self, threads: int) -> None:
        self._model, self._threads = OcrModel("PP-OCRv6_rec_small.onnx", 1), threads
        self._characters = ["", *self._model.metadata["character"].splitlines(), " "]  # the first is CTC's blank

    def read(self, pixels: Pixels, boxes: list[Floats], squeeze: float = _SQUEEZE) -> list[Line]:
        """The longest box comes first. Each is returned from the page's top left, since a packet may be any way up."""
        if not boxes:
            return []
        known: dict[tuple[int, int], Line] = {}

        def look(index: int, turns: int) -> Line:
            if (index, turns) not in known:
                line = self.recognise(pixels, np.roll(boxes[index], turns, axis=0), squeeze)
                is_doubted = line.least < _DOUBTED_BELOW or line.density > _CROWDED * squeeze
                again = is_doubted and line.score > _HOPELESS and squeeze < 1
                known[index, turns] = self.recognise(pixels, line.box) if again else line
            return known[index, turns]

        def turns_to(index: int, direction: Floats) -> int:
            sides = np.roll(boxes[index], -1, axis=0) - boxes[index]
            return -int((sides @ direction / np.linalg.norm(sides, axis=1)).argmax()) % 4

        def legibility(direction: Floats) -> float:
            voters = range(min(len(boxes), _VOTERS))
            scores = pool.map(lambda index: look(index, turns_to(index, direction)).score, voters)
            return float(np.mean([max(score, _HOPELESS) for score in scores]))  # what is no text has no say

        def read_box(index: int) -> Line:
            turns, is_line = turns_to(index, across), _is_line(boxes[index])
            line = upright = look(index, turns)
            if is_line and (line.score < 1 - _CLEAR_LEAD or turns % 2):  # it may run another way, as on a packet's side
                other = max(look(index, 0), look(index, 2), key=lambda each: each.score)
                line = other if other.score > line.score + _CLEAR_LEAD else line
            if line.score < _LEGIBLE:  # a doubtful blob is more often a bolt or a logo than a letter
                return Line(UNREADABLE if is_line else "", upright.box)
            return line._replace(box=upright.box)

        across = boxes[0][1] - boxes[0][0] if _is_line(boxes[0]) else np.array([1, 0], np.float32)
        across = across * np.copysign(1, across[0])
        with ThreadPoolExecutor(self._threads) as pool:
            if (to_beat := legibility(across) + _CLEAR_LEAD) < 1 and legibility(-across) > to_beat:
                across = -across
            squeeze = min(max(squeeze, look(0, turns_to(0, across)).density / _ROOMY), 1)
            lines = [line for line in pool.map(read_box, range(len(boxes))) if line.text]
        self._model.free_activations((_LINE_HEIGHT, _NARROWEST_LINE))
        return lines if any(each.isalnum() or each == UNREADABLE for line in lines for each in line.text) else []

    def recognise(self, pixels: Pixels, box: Floats, squeeze: float = 1.0) -> Line:
        """Greedy CTC decoding."""
        width, height = max(1, round(width_of(box))), max(1, round(height_of(box)))
        straighten = cv2.getAffineTransform(box[:3], np.array([(0, 0), (width, 0), (width, height)], np.float32))
        line = cv2.warpAffine(pixels, straighten, (width, height), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        width = int(np.clip(squeeze * _LINE_HEIGHT * width / height, _NARROWEST_LINE, _WIDEST_LINE))
        line = cv2.resize(line, (width, _LINE_HEIGHT))
        line = cv2.copyMakeBorder(line, 0, 0, 0, _LINE_PADDING, cv2.BORDER_CONSTANT, value=(128, 128, 128))
        probabilities = self._model.run(line)  # [steps, characters]
        best = probabilities.argmax(axis=1)
        starts = np.flatnonzero(np.diff(best, prepend=-1))  # of each run of one character, or of blanks
        peaks = np.maximum.reduceat(probabilities[np.arange(len(best)), best], starts)
        steps, peaks = starts[best[starts] != 0], peaks[best[starts] != 0]
        text = "".join(
            self._characters[best[step]] + f" {UNREADABLE} " * is_skipped
            for step, is_skipped in zip(steps, _skips_ink(line, steps / len(best), squeeze), strict=True)
        )
        # A control character would be a command to a terminal, or to espeak.
        if not (text := " ".join("".join(each if each.isprintable() else " " for each in text).split())):
            return Line("", box)
        least = peaks[best[steps] != len(self._characters) - 1].min(initial=1)
        return Line(text, box, float(peaks.mean()), float(least), squeeze * len(steps) / len(best))


def _is_line(box: Floats) -> bool:
    return width_of(box) > _LINE_ASPECT * height_of(box)


def _skips_ink(line: np.ndarray, places: np.ndarray, squeeze: float) -> list[bool]:
    """Whether unread ink follows each character. `places` are shares of the line's width."""
    grey = cv2.cvtColor(line, cv2.COLOR_BGR2GRAY)[:, :-_LINE_PADDING]
    ink = np.abs(grey[_LINE_HEIGHT // 3 : -_LINE_HEIGHT // 3] - np.median(grey[[0, -1]])).mean(axis=0)  # [width]
    columns, half = (places * line.shape[1]).astype(int), round(squeeze * _LINE_HEIGHT / 2)
    gaps = [ink[left + half : max(0, right - half)] for left, right in itertools.pairwise([*columns, len(ink)])]
    return [bool((gap > SMUDGE_INK * ink.mean()).sum() > half) for gap in gaps]
