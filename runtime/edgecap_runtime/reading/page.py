"""What was read in one view. Nothing here needs the OCR models, so any process may hold a page."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgecap_runtime.language.en.print_messages import UNREADABLE, Edge, doubted
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.boxes import around, gaps_between, thickness_of

_FIGURE = re.compile(r"\d+(?:[.,:] ?\d+)*")
_SAME_PHRASE = 1.0  # the widest gap within one, in heights of its line


class Line(NamedTuple):
    """The text in one of the detector's boxes. A row of a table has several."""

    text: str
    box: Floats  # from the page's top left
    score: float = 0.0  # the mean probability of its characters
    least: float = 0.0  # that of the most doubtful one, other than a space
    density: float = 0.0  # the characters to a step of the recogniser, were it not squeezed
    turns: int = 0  # the quarter turns from the page's top left to the text's own
    digits_at: tuple[float, float] = (0.0, 1.0)  # its first digit and its last, as shares of its width
    second: str | None = None  # what another crop around its digits gave, if one was read

    @property
    def own_box(self) -> Floats:
        """From the text's own top left."""
        return np.roll(self.box, self.turns, axis=0)

    def confirms(self, text: str) -> bool:
        """Whether the second reading has each figure of this part of the line."""
        return not self.unconfirmed(text)

    def unconfirmed(self, text: str) -> list[str]:
        # Spaces come and go between readings, and a point may be a comma. To lose the point is to disagree.
        second = re.sub(r" ?[.,:] ?", ".", self.second or "")
        return [figure for figure in _FIGURE.findall(text) if not re.search(_pattern_of(figure), second)]


def _pattern_of(figure: str) -> str:
    characters = re.sub(r"[.,:] ?", ".", figure)
    return r"(?<!\d)(?<!\d\.)" + " ?".join(map(re.escape, characters)) + r"(?!\.?\d)"


class Display(NamedTuple):
    """A number on a seven-segment display."""

    text: str  # such as "-18", "21.5" or "12:30", or empty if it could not be read
    box: Floats  # from the digits' top left
    is_firm: bool = False  # whether every crop of it was read alike, and surely
    unit: str = ""  # as it is shown or printed beside the digits
    score: float = 0.0  # the probability of the text

    @property
    def line(self) -> Line:
        if not self.text:
            return Line(UNREADABLE, self.box)
        text = f"{self.text} {self.unit}".strip()
        return Line(text, self.box, self.score, self.score, second=text if self.is_firm else "")


class Page(NamedTuple):
    lines: list[str]  # in reading order. `UNREADABLE` stands for each stretch that could not be read
    cut_off: tuple[Edge, ...] = ()  # the edges of the view that the main text runs off
    largest_words: str = ""  # of the label in the middle, or none if they are not sure
    rows: tuple[tuple[Line, ...], ...] = ()  # the parts of each of the lines, from the left
    size: tuple[int, int] = (0, 0)  # the frame's width and height
    displays: tuple[Display, ...] = ()  # the tallest first. They are among the lines too

    @property
    def boxes(self) -> list[Floats]:
        """Of each line, [4, 2]: x and y in the frame's pixels, clockwise from the page's top left."""
        return [around([part.box for part in row]) for row in self.rows]

    @property
    def confidences(self) -> list[float]:
        """Of each line: the mean probability of the characters in its most doubtful part, or 0 if one is unread."""
        return [min(part.score for part in row) for row in self.rows]

    @property
    def lines_with_doubts(self) -> list[str]:
        """With a word of doubt before each figure that a second reading did not agree with."""
        return [text_of([_with_doubts(part) for part in row]) for row in self.rows]

    @property
    def parts(self) -> list[Line]:
        return [part for row in self.rows for part in row]

    def with_parts(self, parts: list[Line]) -> "Page":
        """With these in place of its own, one for one."""
        remaining = iter(parts)
        rows = tuple(tuple(next(remaining) for _ in row) for row in self.rows)
        return self._replace(rows=rows, lines=list(map(text_of, rows)))


def _with_doubts(line: Line) -> Line:
    return line if line.second is None else line._replace(text=doubted(line.text, line.unconfirmed(line.text)))


def phrases_of(row: tuple[Line, ...]) -> Iterator[tuple[Line, ...]]:
    """The runs of its parts that no wide gap divides."""
    run = [row[0]]
    for before, part in itertools.pairwise(row):
        if gaps_between(before.box, part.box)[0] > _SAME_PHRASE * thickness_of(before.box):
            yield tuple(run)
            run = []
        run.append(part)
    yield tuple(run)


def is_table_break(row: tuple[Line, ...], below: tuple[Line, ...]) -> bool:
    """Whether they are rows of a table with no mark between them, so that one's dose could pass for the other's."""
    if not row[-1].text[-1:].isalnum() or below[0].text[:1].islower():
        return False
    return all(len(list(phrases_of(each))) > 1 for each in (row, below))


def text_of(parts: tuple[Line, ...] | list[Line]) -> str:
    text = " ".join(part.text for part in parts)
    return re.sub(f"{UNREADABLE}( +{UNREADABLE})*", UNREADABLE, text).strip()
