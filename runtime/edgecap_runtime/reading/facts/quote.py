"""A passage that answers a question, and the sentences from which it is taken."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from edgecap_runtime.language.en.print_answers import Lead
from edgecap_runtime.language.en.print_cues import FULL_STOP, HEADING, QUALIFIER
from edgecap_runtime.reading.boxes import around, gaps_between, height_of
from edgecap_runtime.reading.page import Line, Page, is_table_break, phrases_of, text_of

# In heights of a line.
_SAME_BLOCK = 1.0
_FOOTNOTE_MARKS = "*†"


class Quote(NamedTuple):
    text: str
    parts: tuple[Line, ...]  # those that hold its figures, and so are read a second time
    is_confirmed: bool  # whether that reading agrees
    lead: Lead = Lead.SAYS
    is_guess: bool = False  # whether it may be rightly read and yet not the answer
    is_passage: bool = False  # whether it is closed in words, so that it cannot pass for the device's own


class Sentence(NamedTuple):
    text: str
    parts: tuple[Line, ...]


def quote_of(pieces: Iterable[Sentence | Line], lead: Lead = Lead.SAYS, is_guess: bool = False) -> Quote:
    """Of whole sentences, or whole lines. Each of their figures needs a second reading."""
    sentences = [each if isinstance(each, Sentence) else Sentence(each.text, (each,)) for each in pieces]
    parts = {id(part): part for each in sentences for part in each.parts if any(map(str.isdigit, part.text))}
    text = sentences[0].text
    for before, after in itertools.pairwise(sentences):
        needs_pause = before.text[-1].isalnum() and (before.text[-1].isdigit() or not after.text[0].islower())
        text += (", " if needs_pause else " ") + after.text
    is_confirmed = all(part.confirms(part.text) for part in parts.values())
    return Quote(text, tuple(parts.values()), is_confirmed, lead, is_guess, is_passage=True)


def phrases(page: Page) -> Iterator[tuple[Line, ...]]:
    """The runs of each row's parts that no wide gap divides."""
    for row in page.rows:
        yield from phrases_of(row)


def blocks(page: Page) -> list[list[tuple[Line, ...]]]:
    """The rows that lie close under one another."""
    found: list[list[tuple[Line, ...]]] = []
    boxes = page.boxes
    for index, row in enumerate(page.rows):
        along, down = gaps_between(boxes[index - 1], boxes[index])
        reach = _SAME_BLOCK * max(height_of(boxes[index - 1]), height_of(boxes[index]))
        if not index or max(along, down) > reach:
            found.append([])
        found[-1].append(row)
    return found


def sentences(page: Page) -> list[Sentence]:
    """Only a full stop, a heading or the end of a block ends one. A line's end or a change of size does not."""
    found = []
    for block in blocks(page):
        parts = [part for row in block for part in row]
        row_ends = {id(row[-1]) for row, below in itertools.pairwise(block) if is_table_break(row, below)}
        texts = [f"{part.text};" if id(part) in row_ends else part.text for part in parts]
        text = " ".join(texts)
        starts = list(itertools.accumulate((len(each) + 1 for each in texts), initial=0))
        cuts = {0, len(text), *(stop.end() for stop in FULL_STOP.finditer(text))}
        cuts |= {start for start in starts[:-1] if HEADING.match(text[start:])}
        for start, end in itertools.pairwise(sorted(cuts)):
            spans = zip(parts, itertools.pairwise(starts), strict=True)
            within = tuple(part for part, (first, last) in spans if first < end and last > start)
            found.append(Sentence(text[start:end].strip(), within))
    return [sentence for sentence in found if sentence.text]


def with_qualifiers(chosen: Sentence, everything: Sequence[Sentence]) -> list[Sentence]:
    """With the sentence after it if that limits it, as "Except on Sundays" does, and with its footnotes."""
    later = everything[next(index for index, each in enumerate(everything) if each is chosen) + 1 :]
    marks = tuple(mark for mark in _FOOTNOTE_MARKS if mark in chosen.text)
    return [
        chosen,
        *(
            each
            for index, each in enumerate(later)
            if (marks and any(mark in each.text for mark in marks)) or (not index and _limits(chosen, each))
        ),
    ]


def _limits(sentence: Sentence, after: Sentence) -> bool:
    box = around([part.box for part in sentence.parts])
    is_near = max(gaps_between(box, after.parts[0].box)) < 2 * _SAME_BLOCK * height_of(sentence.parts[-1].box)
    return is_near and bool(QUALIFIER.search(after.text))


def part_at(parts: Sequence[Line], start: int, end: int) -> tuple[Line, ...]:
    """Those that hold this stretch of their joined text."""
    starts = itertools.accumulate((len(part.text) + 1 for part in parts), initial=0)
    return tuple(part for part, at in zip(parts, starts, strict=False) if at < end and at + len(part.text) > start)


def joined(parts: Sequence[Line]) -> str:
    return " ".join(part.text for part in parts)


def has(pattern: re.Pattern[str], page: Page) -> bool:
    return any(pattern.search(text_of(row)) for row in page.rows)
