"""The largest words on the thing that the camera is aimed at, with any small print that changes their meaning."""

import math
import re
from collections.abc import Sequence

import numpy as np

from edgecap_runtime.language.en.print_cues import CLAIM, ENDS_UNFINISHED, QUALIFIER, STARTS_UNFINISHED
from edgecap_runtime.language.en.print_messages import STRUCK, UNREADABLE
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.boxes import (
    are_parallel,
    around,
    gaps_between,
    grown,
    height_of,
    offset_of,
    share_inside,
    thickness_of,
    width_of,
)
from edgecap_runtime.reading.page import Line, text_of
from edgecap_runtime.reading.reading_order import in_reading_order

Size = Sequence[int]  # a view's width and height

_MIDDLE = 0.32, 0.44  # how far across and down from the middle it may lie, as shares of the view
_CANDIDATES = 6
_MOST_WORDS = 6
_MOST_WITH_SMALL_PRINT = 24
_SURE = 0.95  # the mean probability of a line's characters
_SURE_LETTER = 0.8  # that of its most doubtful one
_NEARLY_AS_LARGE = 0.5  # of the height of the largest line
# In heights of a large line.
_SAME_PACK = 1.5  # a wider gap between two lines may be that between two packs
_SAME_SENTENCE = 0.8
_SURROUNDINGS = 3.0, 1.5  # along and across
_WORD = re.compile(r"[a-zà-öø-ž]{2}", re.IGNORECASE)
_BARCODE = re.compile(r"\b\d{6,}\b")


def most_prominent(size: Size, boxes: list[Floats]) -> list[Floats]:
    """The few boxes that may hold a label's largest words, in their given order."""
    prominences = [prominence(size, box) for box in boxes]
    return [boxes[index] for index in sorted(np.argsort(prominences)[-_CANDIDATES:]) if prominences[index]]


def prominence(size: Size, box: Floats) -> float:
    distance = math.hypot(*(box.mean(axis=0) / size - 0.5) / _MIDDLE)
    return thickness_of(box) * (1 - distance**2 / 2) if distance < 1 else 0.0


def largest_lines(size: Size, lines: list[Line], first: Line | None = None) -> list[Line]:
    """The largest comes first, unless `first` is given."""
    ranked = sorted(lines, key=lambda line: -prominence(size, line.box))[:_CANDIDATES]
    sure = [line for line in ranked if _is_sure(line) and prominence(size, line.box)]
    largest = first or next((line for line in sure if sum(map(str.isalpha, line.text)) > 2), None)
    # Small words that are sure must not stand in for large ones that are not.
    if largest is None or prominence(size, largest.box) < _NEARLY_AS_LARGE * prominence(size, ranked[0].box):
        return []
    chosen = [largest]
    for line in sorted(sure, key=lambda line: abs(offset_of(largest.own_box, line.box)[1])):
        is_new = all(line.text.casefold() != each.text.casefold() for each in chosen)  # a side repeats the front
        if is_new and _is_on_label(chosen, line) and len(text_of([*chosen, line]).split()) <= _MOST_WORDS:
            chosen.append(line)
    return chosen if len(text_of(chosen).split()) <= _MOST_WORDS else []


def surroundings(chosen: list[Line]) -> Floats:
    """The box in which small print may belong to their sentence."""
    return around([grown(line.own_box, *_SURROUNDINGS) for line in chosen])


def label_lines(chosen: list[Line], lines: list[Line]) -> list[Line]:
    """The largest lines and the rest of their sentences, in order. There are none if a needed part is unread."""
    others = [line for line in lines if not any(is_same_line(line.box, each.box) for each in chosen)]
    label = list(chosen)
    for line in label:  # which grows, so that a sentence is followed to its ends
        needed = [other for other in others if _adjoins(line, other) and _is_needed(line, other)]
        others = [other for other in others if not any(other is each for each in needed)]
        label += needed
    is_legible = all(line.score and UNREADABLE not in line.text for line in label)
    if not is_legible or len(text_of(label).split()) > _MOST_WITH_SMALL_PRINT:
        return []
    rows = in_reading_order([line._replace(box=line.own_box, turns=0) for line in label])
    return [line for row in rows for line in row]


def is_same_line(box: Floats, other: Floats) -> bool:
    """A large line's box may take in the small print beside it, which is then thinner or off its middle."""
    is_in_middle = abs(offset_of(other, box)[1]) < height_of(other) / 5
    return is_in_middle and share_inside(box, other) > 1 / 2 and thickness_of(box) > thickness_of(other) / 2


def words_of(label: list[Line]) -> str:
    return " ".join(_BARCODE.sub("", text_of(label)).split())


def _is_sure(line: Line) -> bool:
    letters = sum(map(str.isalpha, line.text))
    is_words = bool(_WORD.search(line.text)) and letters > len(line.text) / 3
    is_whole = UNREADABLE not in line.text and STRUCK not in line.text
    return is_words and is_whole and line.score >= _SURE and line.least >= _SURE_LETTER


def _is_on_label(chosen: list[Line], line: Line) -> bool:
    """Whether it is of a like size, and just above or below. What lies to the side is the next thing on the shelf."""
    largest = chosen[0].own_box
    box = line.own_box
    is_alike = are_parallel(largest, box) and height_of(box) >= _NEARLY_AS_LARGE * height_of(largest)
    is_in_line = abs(offset_of(largest, box)[0]) < max(width_of(largest), width_of(box)) / 2
    gap = min(gaps_between(each.own_box, box)[1] for each in chosen)
    return is_alike and is_in_line and gap < _SAME_PACK * height_of(largest)


def _adjoins(line: Line, other: Line) -> bool:
    along, down = gaps_between(line.own_box, other.box)
    reach = _SAME_SENTENCE * height_of(line.own_box)
    is_near = (along < 0 and down < reach) or (down < 0 and along < reach)
    return is_near and (not other.score or are_parallel(line.own_box, other.own_box))


def _is_needed(line: Line, other: Line) -> bool:
    """No list has every word that can undo a claim such as "gluten free", so a claim keeps all that adjoins it."""
    along, down = offset_of(line.own_box, other.box)
    is_after = down > 0 if abs(down) > height_of(line.own_box) / 2 else along > 0
    first, second = (line, other) if is_after else (other, line)
    if CLAIM.search(line.text):
        return True
    runs_on = ENDS_UNFINISHED.search(first.text) or STARTS_UNFINISHED.match(second.text)
    return bool(other.score and (runs_on or QUALIFIER.search(other.text)))
