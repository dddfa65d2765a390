"""The figures on seven-segment displays, each read from several crops so that a doubt can be told."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels, in_colour
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.boxes import grown, height_of, share_inside
from edgecap_runtime.reading.display_detection import DisplayDetector
from edgecap_runtime.reading.display_recognition import Crop, DisplayRecogniser, Look
from edgecap_runtime.reading.page import Display

# The longest side of the largest copy that is searched, in pixels.
_GLANCE_SIDE = 400
_SEARCH_SIDE = 1000
_LEAST_HEIGHT = 12  # of the digits, in pixels

_ROUGH_CROP = Crop(1.2, 0.05)  # a detector's box has a margin of its own, but may lack a sign or a one
_CLOSE_CROP = Crop(1.6, 0.25)
_OTHER_CROPS = (Crop(1.4, 0.2, stretch=0.95), Crop(1.9, 0.33, stretch=1.12))
_MOST_ADJUSTMENTS = 3
_SETTLED = 0.25  # how far a box's corners may still move, in its heights
_SAME_DISPLAY = 0.4  # the overlap of two boxes

# Probabilities.
_DISPLAY_FROM = 0.9  # that the marks are seven-segment digits, in the most doubtful crop
_LEGIBLE = 0.6  # of the figure, as a mean over the crops
_FIRM = 0.9  # of the figure, in the most doubtful crop

_ROOM_FOR_A_DIGIT = 0.5  # in heights. With less than this to the photo's edge, the number may go on beyond it
_FIGURE = re.compile(r"(?P<figure>-?\d+(\.\d+)?|\d?\d(:[0-5]\d){1,2})(?P<unit>°?[CF]?)")
_TELLS_WAY_UP = re.compile(r"[347.]")  # the other characters are as good upside down
_ALL_SEGMENTS = re.compile(r"-?1?[8.:]{3,}")  # a display that is off, or is testing itself
_LOST_A_DIGIT = re.compile(r"-?0\d[^:]*")  # only a clock begins with a nought
_MERE_STROKES = re.compile(r"[-1.:]*|.")  # railings and window frames look as much like these


class _Reading(NamedTuple):
    text: str
    box: Floats
    mean: float  # the probability of the text, over the crops
    least: float
    is_turned: bool = False

    @property
    def is_legible(self) -> bool:
        return self.mean >= _LEGIBLE and bool(_FIGURE.fullmatch(self.text))


class DisplayReader:
    """Finds and reads seven-segment digits, and passes over ordinary print. It uses one thread."""

    def __init__(self) -> None:
        self._detector = DisplayDetector()
        self._recogniser = DisplayRecogniser()

    def read(self, frame: Pixels) -> list[Display]:
        """The tallest digits come first. They may be small, and the thing may be held any way up."""
        pixels = in_colour(frame)
        readings = self._readings(pixels, self._detector.boxes(pixels, _SEARCH_SIDE))
        if not any(reading.is_legible for reading in readings):
            readings += self._sideways(pixels)
        return _displays(pixels, readings)

    def glance(self, pixels: Pixels, suspects: Sequence[Floats]) -> list[Display]:
        """Quicker: those with large digits, and any others at these boxes."""
        boxes = self._detector.boxes(pixels, _GLANCE_SIDE) + [level(box) for box in suspects]
        return _displays(pixels, self._readings(pixels, boxes))

    def _sideways(self, pixels: Pixels) -> list[_Reading]:
        turned = np.asarray(cv2.rotate(pixels, cv2.ROTATE_90_CLOCKWISE), np.uint8)
        boxes = self._detector.boxes(turned, _GLANCE_SIDE)
        boxes = [np.column_stack([box[:, 1], len(pixels) - box[:, 0]]) for box in boxes]
        return [each._replace(is_turned=True) for each in self._readings(pixels, boxes) if _is_right_way_up(each)]

    def _readings(self, pixels: Pixels, boxes: list[Floats]) -> list[_Reading]:
        readings: list[_Reading] = []
        for box in boxes:
            if any(each.least >= _FIRM and share_inside(box, grown(each.box, 1, 0.4)) > 0.9 for each in readings):
                continue
            for look in self._recogniser.look(pixels, box, _ROUGH_CROP):
                if reading := self._either_way_up(pixels, look):
                    readings.append(reading)
        return readings

    def _either_way_up(self, pixels: Pixels, rough: Look) -> _Reading | None:
        reading = self._read_closely(pixels, rough.box)
        if reading and not reading.is_legible:
            turned = self._read_closely(pixels, np.roll(reading.box, 2, axis=0))
            if turned and _is_right_way_up(turned):
                return turned._replace(is_turned=True)
        return reading

    def _read_closely(self, pixels: Pixels, box: Floats) -> _Reading | None:
        first = settle(self._recogniser, pixels, box)
        if not first or first.sureness < _DISPLAY_FROM or height_of(first.box) < _LEAST_HEIGHT:
            return None
        looks = [first]
        for crop in _OTHER_CROPS:
            again = self._recogniser.look(pixels, first.box, crop)
            if not again or again[0].sureness < _DISPLAY_FROM:
                return None
            looks.append(again[0])
        probabilities = {text: [look.probability_of(text) for look in looks] for text in {look.text for look in looks}}
        text = max(sorted(probabilities), key=lambda each: sum(probabilities[each]))
        return _Reading(text, first.box, float(np.mean(probabilities[text])), min(probabilities[text]))


def level(box: Floats) -> Floats:
    """The same box, from the corner that is nearest to its top left in the photo."""
    sides = np.roll(box, -1, axis=0) - box
    return np.roll(box, -int((sides[:, 0] / np.linalg.norm(sides, axis=1)).argmax()), axis=0)


def overlap(box: Floats, other: Floats) -> float:
    """The share of the smaller box that lies within the larger."""
    return max(share_inside(box, other), share_inside(other, box))


def settle(recogniser: DisplayRecogniser, pixels: Pixels, box: Floats) -> Look | None:
    """Looks again at the box that the last look gave, until it stays put. Print that passed for digits drops out."""
    for _ in range(_MOST_ADJUSTMENTS):
        looks = recogniser.look(pixels, box, _CLOSE_CROP)
        if not looks or not overlap(box, looks[0].box):
            return None
        if np.abs(looks[0].box - box).max() < _SETTLED * height_of(box):
            break
        box = looks[0].box
    return looks[0]


def _is_right_way_up(reading: _Reading) -> bool:
    return reading.is_legible and reading.least >= _FIRM and bool(_TELLS_WAY_UP.search(reading.text))


def _displays(pixels: Pixels, readings: list[_Reading]) -> list[Display]:
    """One for all the readings of the same digits. A reading of a part of them gives way to one of the whole."""
    groups: list[list[_Reading]] = []
    for reading in sorted(readings, key=lambda each: -each.mean * math.sqrt(cv2.contourArea(each.box))):
        if _MERE_STROKES.fullmatch(reading.text) and reading.least < _FIRM:
            continue
        group = next((group for group in groups if overlap(group[0].box, reading.box) > _SAME_DISPLAY), None)
        if group is None:
            groups.append([reading])
        else:
            group.append(reading)
    displays = [_judged(pixels, best, others) for best, *others in groups]
    return sorted(displays, key=lambda display: -height_of(display.box))


def _judged(pixels: Pixels, best: _Reading, others: list[_Reading]) -> Display:
    parts = _FIGURE.fullmatch(best.text)
    if not parts or not best.is_legible or _ALL_SEGMENTS.fullmatch(best.text):
        return Display("", best.box)
    doubts = (
        best.least < _FIRM,
        best.is_turned,
        any(each.is_legible and each.text != best.text for each in others),
        _LOST_A_DIGIT.fullmatch(best.text),
        _may_be_cut_off(pixels, best),
    )
    return Display(parts["figure"], best.box, is_firm=not any(doubts), unit=parts["unit"], score=best.mean)


def _may_be_cut_off(pixels: Pixels, reading: _Reading) -> bool:
    corners = grown(reading.box, _ROOM_FOR_A_DIGIT, -0.05)
    if "." in reading.text:  # a further decimal would not change the amount
        corners = corners[[0, 3]]
    return bool((corners < 0).any() or (corners > pixels.shape[1::-1]).any())
