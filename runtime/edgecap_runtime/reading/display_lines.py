"""Puts what was read of displays in the place of what OCR made of them, since it loses their points and signs."""

from edgecap_runtime.language.en.display_units import FINAL_UNIT, UNIT, WORD
from edgecap_runtime.language.en.print_messages import UNREADABLE
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.boxes import gaps_between, grown, height_of, offset_of, share_inside, thickness_of
from edgecap_runtime.reading.displays import level, overlap
from edgecap_runtime.reading.page import Display, Line

_MOST_SUSPECTS = 4
_SURE = 0.9  # the mean probability of a line's characters
_SAME_MARKS = 0.3  # the overlap of a line's box and a display's
# In heights of the digits.
_BESIDE = 1.2
_BELOW = 1.0


def suspects(lines: list[Line]) -> list[Floats]:
    """The boxes of the tallest lines that have no word in them."""
    boxes = [line.box for line in lines if not WORD.search(line.text)]
    return sorted(boxes, key=thickness_of, reverse=True)[:_MOST_SUSPECTS]


def with_displays(lines: list[Line], displays: list[Display]) -> tuple[list[Line], list[Display]]:
    """The lines with the displays among them, and the displays with their units."""
    displays = [each for each in displays if each.is_firm or not any(_is_within_words(each, line) for line in lines)]
    displays = [each._replace(unit=each.unit or _unit_of(each, lines)) if each.text else each for each in displays]
    kept = []
    for line in lines:
        display = next((each for each in displays if _is_on(each, line) or _is_unit_of(each, line)), None)
        if display is None:
            kept.append(line)
        elif words := [word for word in WORD.findall(line.text) if word != display.unit]:
            kept.append(line._replace(text=" ".join(words)))
    return kept + [display.line._replace(box=level(display.box)) for display in displays], displays


def _is_within_words(display: Display, line: Line) -> bool:
    words = [word for word in WORD.findall(line.text) if not UNIT.fullmatch(word)]
    return bool(words) and line.score >= _SURE and share_inside(display.box, line.box) > 2 * _SAME_MARKS


def _is_on(display: Display, line: Line) -> bool:
    """OCR also reads the unlit cells beside the digits, and a sign by itself."""
    is_beside = share_inside(line.box, grown(display.box, _BESIDE, 0.3)) > 2 * _SAME_MARKS
    return overlap(display.box, line.box) > _SAME_MARKS or (is_beside and not any(map(str.isalpha, line.text)))


def _is_unit_of(display: Display, line: Line) -> bool:
    return bool(display.unit) and line.text == display.unit and _is_near(display, line)


def _is_near(display: Display, line: Line) -> bool:
    """After the digits, or under them."""
    along, down = gaps_between(display.box, line.box)
    right, below = offset_of(display.box, line.box)
    height = height_of(display.box)
    is_after = right > 0 and down < 0 and along < _BESIDE * height
    is_under = below > 0 and along < 0 and down < _BELOW * height and len(line.text) > 2  # not a button's letter
    return is_after or is_under


def _unit_of(display: Display, lines: list[Line]) -> str:
    """None is given if there are several, as on scales that point to one of them."""
    units = set()
    for line in lines:
        if line.score < _SURE or UNREADABLE in line.text:
            continue
        if UNIT.fullmatch(line.text) and _is_near(display, line):
            units.add(line.text)
        elif overlap(display.box, line.box) > _SAME_MARKS and (unit := FINAL_UNIT.search(line.text)):
            units.add(unit[0].strip())
    return units.pop() if len(units) == 1 else ""
