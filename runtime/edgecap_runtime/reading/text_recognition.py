"""Reads the text in boxes, whichever way up it is."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.language.en.print_messages import UNREADABLE
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.boxes import grown, height_of, straightened, stretch_of, width_of
from edgecap_runtime.reading.marks import with_marks
from edgecap_runtime.reading.ocr_model import OcrModel
from edgecap_runtime.reading.page import Line

# In pixels.
_LINE_HEIGHT = 48
_LINE_PADDING = 16
_NARROWEST_LINE = 16
_WIDEST_LINE = 4800
# The time goes with a line's width, so a line is squeezed as far as leaves a step for the blank between two letters.
_SQUEEZE = 0.75
_ROOMY = 0.58  # characters to a step of the recogniser
_CROWDED = 0.66
# Mean probabilities of a line's characters.
_HOPELESS = 0.7
_LEGIBLE = 0.8
_CLEAR_LEAD = 0.05
_DOUBTED_BELOW = 0.7  # the probability of one character. Its line is read again at its full width
_CLEAR_SECOND = 0.55  # that of each character of a second reading, if it is to count
_TRACE_OF_A_POINT = 0.02
_VOTERS = 3  # the longest boxes decide which way up the page is
# In heights of a line.
_LINE_ASPECT = 1.5  # a stubbier box may hold one upright letter
_SAMPLE = 4  # so much of a line shows whether it is the other way up
_AROUND_DIGITS = 3.5  # a second reading takes in a month's name or a unit
_SECOND_MARGINS = 0.2, -0.06  # along and across
_SECOND_STRETCH = 0.9
_TWO_LINES = 48  # in pixels: the least height of a box that may hold both lines of a stamp
_STAMP_DIGITS = 4


class TextRecogniser:
    """A CTC recogniser. One line has too little work to share, so each thread takes lines of its own."""

    def __init__(self, threads: int) -> None:
        self._model = OcrModel("PP-OCRv6_rec_small.onnx", 1)
        self._threads = threads
        self._characters = ["", *self._model.metadata["character"].splitlines(), " "]  # the first is CTC's blank
        self._points = [self._characters.index(point) for point in ".,"]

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

        def may_run(index: int, turns: int, to_beat: float) -> bool:
            box = np.roll(boxes[index], turns, axis=0)
            share = _SAMPLE * height_of(box) / width_of(box)
            if (index, turns) in known or share > 1 / 2:
                return True
            sample = self.recognise(pixels, stretch_of(box, (1 - share) / 2, (1 + share) / 2), squeeze)
            return sample.score > max(to_beat - _CLEAR_LEAD, _HOPELESS)

        def read_box(index: int) -> list[Line]:
            page_turns = turns = turns_to(index, across)
            is_line = _is_line(boxes[index])
            upright = look(index, turns)
            if is_line and (upright.score < 1 - _CLEAR_LEAD or turns % 2):  # as on a packet's side
                ways = [way for way in (0, 2) if may_run(index, way, 0 if turns % 2 else upright.score)]
                other = max(ways, key=lambda way: look(index, way).score, default=turns)
                turns = other if look(index, other).score > upright.score + _CLEAR_LEAD else turns
            line = look(index, turns)
            if line.score < 1 - 3 * _CLEAR_LEAD and is_line and (halves := self._as_two_lines(pixels, upright)):
                return halves
            if line.score < _LEGIBLE:  # a doubtful blob is more often a bolt or a logo than a letter
                return [Line(UNREADABLE, upright.box)] if is_line else []
            return [line._replace(box=upright.box, turns=(turns - page_turns) % 4)]

        across = boxes[0][1] - boxes[0][0] if _is_line(boxes[0]) else np.array([1, 0], np.float32)
        across = across * np.copysign(1, across[0])
        with ThreadPoolExecutor(self._threads) as pool:
            if (to_beat := legibility(across) + _CLEAR_LEAD) < 1 and legibility(-across) > to_beat:
                across = -across
            squeeze = min(max(squeeze, look(0, turns_to(0, across)).density / _ROOMY), 1)
            lines = [line for found in pool.map(read_box, range(len(boxes))) for line in found]
        return lines if any(each.isalnum() or each == UNREADABLE for line in lines for each in line.text) else []

    def read_again(self, pixels: Pixels, lines: list[Line]) -> list[Line]:
        """Each with a second reading of its digits, from a crop with other margins and at another width."""

        def again(line: Line) -> Line:
            box = line.own_box
            reach = _AROUND_DIGITS * height_of(box) / width_of(box)
            box = stretch_of(box, max(0, line.digits_at[0] - reach), min(1, line.digits_at[1] + reach))
            second = self.recognise(pixels, grown(box, *_SECOND_MARGINS), _SECOND_STRETCH)
            # Two readings of blurred print often share a mistake, and then some character is doubtful.
            return line._replace(second=second.text if second.least >= _CLEAR_SECOND else "")

        with ThreadPoolExecutor(self._threads) as pool:
            return list(pool.map(again, lines))

    def _as_two_lines(self, pixels: Pixels, line: Line) -> list[Line]:
        """An ink jet sets its lines so close that the detector takes them for one."""
        if height_of(line.box) < _TWO_LINES or sum(map(str.isdigit, line.text)) < _STAMP_DIGITS:
            return []
        half = grown(line.box, -0.1, -0.27)
        down = (line.box[3] - line.box[0]) * 0.17
        halves = [self.recognise(pixels, half + way * down) for way in (-1, 1)]
        return halves if all(each.score > max(line.score, _LEGIBLE) + _CLEAR_LEAD for each in halves) else []

    def free_activations(self) -> None:
        self._model.free_activations((_LINE_HEIGHT, _NARROWEST_LINE))

    def recognise(self, pixels: Pixels, box: Floats, squeeze: float = 1.0) -> Line:
        """Greedy CTC decoding."""
        line = straightened(pixels, box)
        while len(line) >= 2 * _LINE_HEIGHT and line.shape[1] > 1:  # a plain resize would skip thin strokes and dots
            line = cv2.pyrDown(line)
        width = int(np.clip(squeeze * _LINE_HEIGHT * line.shape[1] / len(line), _NARROWEST_LINE, _WIDEST_LINE))
        line = cv2.resize(line, (width, _LINE_HEIGHT))
        padded = cv2.copyMakeBorder(line, 0, 0, 0, _LINE_PADDING, cv2.BORDER_CONSTANT, value=(128, 128, 128))
        probabilities = self._model.run(padded)  # [steps, characters]
        best = probabilities.argmax(axis=1)
        starts = np.flatnonzero(np.diff(best, prepend=-1))  # of each run of one character, or of blanks
        peaks = np.maximum.reduceat(probabilities[np.arange(len(best)), best], starts)
        is_character = best[starts] != 0
        steps = starts[is_character]
        peaks = peaks[is_character]
        # A control character would be a command to a terminal, or to espeak.
        characters = [each if each.isprintable() else " " for each in (self._characters[best[step]] for step in steps)]
        if not "".join(characters).strip():
            return Line("", box)
        columns = (steps / len(best) * padded.shape[1]).astype(int)
        digits = columns[[each.isdigit() for each in characters]] / width
        least = float(peaks[[each != " " for each in characters]].min())
        if self._may_have_lost_a_point(probabilities, steps, characters):
            least = min(least, _CLEAR_SECOND / 2)
        return Line(
            text=" ".join(with_marks(characters, columns, line, squeeze).split()),
            box=box,
            score=float(peaks.mean()),
            least=least,
            density=squeeze * len(steps) / len(best),
            digits_at=(float(digits[0]), float(digits[-1])) if len(digits) else (0.0, 1.0),
        )

    def _may_have_lost_a_point(self, probabilities: Floats, steps: np.ndarray, characters: list[str]) -> bool:
        """2.5 is read as 25 with two sure digits, and only a trace of the point between them."""
        points = probabilities[:, self._points].sum(axis=1)
        pairs = itertools.pairwise((step, each) for step, each in zip(steps, characters, strict=True) if each != " ")
        return any(
            left.isdigit() and right.isdigit() and points[start:end].max() > _TRACE_OF_A_POINT
            for (start, left), (end, right) in pairs
        )


def _is_line(box: Floats) -> bool:
    return width_of(box) > _LINE_ASPECT * height_of(box)
