"""Pixels in, lines of text out."""

import itertools

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels, in_colour
from edgecap_runtime.language.en.print_messages import UNREADABLE
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.backends.onnxruntime import default_threads
from edgecap_runtime.reading.boxes import (
    axes_of,
    grown,
    share_inside,
    straightened,
    stretch_of,
    thickness_of,
    touching_pairs,
)
from edgecap_runtime.reading.cut_off import cut_off_edges
from edgecap_runtime.reading.display_lines import suspects, with_displays
from edgecap_runtime.reading.displays import DisplayReader
from edgecap_runtime.reading.label import (
    is_same_line,
    label_lines,
    largest_lines,
    most_prominent,
    surroundings,
    words_of,
)
from edgecap_runtime.reading.page import Display, Line, Page, text_of
from edgecap_runtime.reading.reading_order import in_reading_order
from edgecap_runtime.reading.smudges import find_smudges
from edgecap_runtime.reading.text_detection import TextDetector
from edgecap_runtime.reading.text_recognition import TextRecogniser
from edgecap_runtime.system.memory import release_memory

# In pixels.
_LEAST_SIDE = 320
_LONGEST_SIDE = 1600
_CLOSE_UP_HEIGHT = 64  # of a line's box
_CLOSE_UP_LINES = 10  # a view with more is not so close that its letters fall apart
_SURE_FROM_AFAR = 0.9  # the mean probability of a line's characters
_SAME_INK = 0.5  # the share of a box that lies in another
_SHARED_LETTER = 0.15
_A_SIGN = 0.28  # the length of a minus, in heights of its line
_LIKE_SIZE = 0.4  # a thinner line in another's box is small print beside its letters
_STRETCHES = 8  # of a far box, each of which a near box may cover
_UNIT_REACH = 1.6  # how far from a display its unit is looked for, in heights of its digits


class TextReader:
    """Runs PP-OCR's two models, a text detector and a recogniser.

    RapidOCR's own pipeline is not used: it drops doubtful lines in silence, and its classifier turns upright ones over.
    """

    def __init__(self, threads: int | None = None) -> None:
        threads = threads or default_threads()
        self._detector = TextDetector(threads)
        self._recogniser = TextRecogniser(threads)
        self._displays = DisplayReader()

    def read(self, frame: Pixels) -> list[str]:
        """The lines of text, in reading order. `UNREADABLE` stands for each stretch that could not be read."""
        return self.page(frame).lines

    def page(self, frame: Pixels) -> Page:
        pixels = _fitted(frame)
        found = self._lines(pixels)
        return self._page(frame, pixels, found, self._displays.glance(pixels, suspects(found)))

    def display_page(self, frame: Pixels) -> Page:
        """The seven-segment displays and the print beside them. If there is none, it is the whole page."""
        pixels = _fitted(frame)
        displays = self._displays.read(pixels)
        if not displays:
            return self._page(frame, pixels, self._lines(pixels), [])
        boxes = self._boxes_in(pixels, grown(displays[0].box, _UNIT_REACH, _UNIT_REACH))
        return self._page(frame, pixels, self._recogniser.read(pixels, boxes, squeeze=1), displays)

    def _page(self, frame: Pixels, pixels: Pixels, found: list[Line], displays: list[Display]) -> Page:
        size = frame.shape[1], frame.shape[0]
        found, displays = with_displays(found, displays)
        self._release()
        if not found:
            return Page([], size=size)
        boxes = [line.box for line in found]
        has_block = len(boxes) > 1 and not displays  # a display's unlit segments and icons would pass for smudges
        smudges = [Line(UNREADABLE, box) for box in find_smudges(pixels, boxes)] if has_block else []
        label = label_lines(largest_lines(pixels.shape[1::-1], found), found + smudges)
        scales = np.divide(size, pixels.shape[1::-1], dtype=np.float32)
        rows = tuple(
            tuple(line._replace(box=line.box * scales) for line in row) for row in in_reading_order(found + smudges)
        )
        shown = tuple(display._replace(box=display.box * scales) for display in displays)
        return Page(list(map(text_of, rows)), cut_off_edges(pixels, found), words_of(label), rows, size, shown)

    def checked(self, frame: Pixels, page: Page, wanted: list[Line] | None = None) -> Page:
        """With a second reading of the figures in these of its parts, or in all of them."""
        parts = page.parts
        if wanted is None:
            wanted = [part for part in parts if any(map(str.isdigit, part.text))]
        wanted = [part for part in wanted if part.second is None]
        if not wanted:
            return page
        again = dict(zip(map(id, wanted), self._recogniser.read_again(in_colour(frame), wanted), strict=True))
        self._recogniser.free_activations()
        return page.with_parts([again.get(id(part), part) for part in parts])

    def label(self, frame: Pixels) -> str:
        """A page's `largest_words`, found sooner by passing over the small print that is not beside them."""
        pixels = _fitted(frame)
        size = pixels.shape[1::-1]
        boxes = most_prominent(size, self._detector.large_lines(pixels))
        found = self._recogniser.read(pixels, boxes, squeeze=1)  # a logo's letters need all their room
        chosen = largest_lines(size, found)
        label = label_lines(chosen, self._beside(pixels, chosen)) if chosen else []
        self._release()
        return words_of(label)

    def _lines(self, pixels: Pixels) -> list[Line]:
        boxes = self._detector.all_lines(pixels)
        lines = self._recogniser.read(pixels, boxes)
        if len(boxes) <= _CLOSE_UP_LINES:
            legible = [line.box for line in lines if line.score]
            for box in self._detector.far_lines(pixels):
                if not _may_read_better(box, legible):
                    continue
                far = self._recogniser.read(pixels, [box], squeeze=1)
                if far and far[0].score >= _SURE_FROM_AFAR and sum(map(str.isalnum, far[0].text)) > 1:
                    lines += far
                    legible.append(box)
        return _without_repeats(lines)

    def _beside(self, pixels: Pixels, chosen: list[Line]) -> list[Line]:
        """The other lines around these."""
        boxes = self._boxes_in(pixels, surroundings(chosen))
        boxes = [box for box in boxes if not any(is_same_line(box, line.own_box) for line in chosen)]
        # The longest of the large lines goes first, and so decides which way up the small ones are.
        return self._recogniser.read(pixels, [chosen[0].own_box, *boxes]) if boxes else []

    def _boxes_in(self, pixels: Pixels, area: Floats) -> list[Floats]:
        crop = straightened(pixels, area)
        steps = np.array([(area[1] - area[0]) / crop.shape[1], (area[3] - area[0]) / len(crop)])
        return [(area[0] + box @ steps).astype(np.float32) for box in self._detector.large_lines(crop)]

    def _release(self) -> None:
        """The activations come to more than the models themselves."""
        self._detector.free_activations()
        self._recogniser.free_activations()
        release_memory()


def _may_read_better(box: Floats, legible: list[Floats]) -> bool:
    """Whether a box from afar has letters that the near look missed, or cut into pieces that overlap."""
    pieces = [other for other in legible if share_inside(other, box) > _SAME_INK or share_inside(box, other) > 1 / 5]
    if not pieces:
        return True
    if thickness_of(box) < _CLOSE_UP_HEIGHT:
        return False
    large = [piece for piece in pieces if thickness_of(piece) > thickness_of(box) / 2]
    if any(share_inside(*pair) > _SHARED_LETTER for pair in itertools.permutations(large, 2)):
        return True
    along = axes_of(box)[0]
    if np.ptp(box @ along) - np.ptp(np.concatenate(pieces) @ along) > _A_SIGN * thickness_of(box):
        return True
    stretches = (stretch_of(box, index / _STRETCHES, (index + 1) / _STRETCHES) for index in range(1, _STRETCHES - 1))
    return any(sum(share_inside(stretch, piece) for piece in pieces) < 1 / 5 for stretch in stretches)


def _without_repeats(lines: list[Line]) -> list[Line]:
    """Of two boxes over the same letters, the one with more of them is kept."""
    repeats = set()
    for pair in touching_pairs([line.box for line in lines]):
        less, more = sorted(pair, key=lambda index: lines[index].score * len(lines[index].text))
        if _repeats(lines[less], lines[more]):
            repeats.add(less)
    return [line for index, line in enumerate(lines) if index not in repeats]


def _repeats(line: Line, other: Line) -> bool:
    if thickness_of(line.box) < _LIKE_SIZE * thickness_of(other.box):
        return False
    is_part = line.text in other.text
    # Otherwise its middle must lie on the other's letters, and not in the margin that tight lines share.
    area = other.box if is_part else grown(other.own_box, 0, -0.2)
    is_on_it = cv2.pointPolygonTest(area.astype(np.float32), line.box.mean(axis=0).tolist(), False) >= 0
    return is_on_it and (is_part or share_inside(line.box, other.box) > _SAME_INK)


def _fitted(frame: Pixels) -> Pixels:
    """A small photo is enlarged, and a large one is shrunk."""
    pixels: np.ndarray = in_colour(frame)
    while max(pixels.shape[:2]) >= 2 * _LONGEST_SIDE and min(pixels.shape[:2]) > 1:  # averaging is quick only by halves
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    scale = min(max(1, _LEAST_SIDE / min(pixels.shape[:2])), _LONGEST_SIDE / max(pixels.shape[:2]))
    return np.asarray(cv2.resize(pixels, [max(1, round(side * scale)) for side in pixels.shape[1::-1]]), np.uint8)
