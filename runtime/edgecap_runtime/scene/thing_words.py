"""Whether the words on a thing are those that it was taught with."""

from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from enum import Enum, auto
from typing import NamedTuple

# These were chosen on the teaching photos of look-alike cartons.
_SAME_SIDE = 0.5  # of the most words that any taught view has in common with the seen one
_EXPECTED = 0.7  # the share of a side's views in which a word was read
_CLEAR_SIDE = 3  # words in common, from which a lone view of a side is trusted
_MISREAD = 0.8  # how alike two readings of one word are
_SHORTEST_WORD = 3  # letters. Fewer are often a speck, or what a finger has left of a word


class Words(NamedTuple):
    """Of one view, in lower case and without accents."""

    legible: frozenset[str] = frozenset()
    main: frozenset[str] = frozenset()  # those that are large and firmly read


NO_WORDS = Words()


class Verdict(Enum):
    SAME = auto()
    UNKNOWN = auto()
    OTHER = auto()


def compare(taught: Sequence[Words], seen: Words) -> Verdict:
    """A word may be hidden, or be new to a poor lesson. One that stands in place of another tells of another thing."""
    worded = [view for view in taught if view.main]
    if not worded:
        return Verdict.UNKNOWN
    in_common = [sum(_is_among(word, seen.legible) for word in view.legible) for view in worded]
    most = max(in_common)
    side = [view for view, count in zip(worded, in_common, strict=True) if count >= _SAME_SIDE * most]
    is_trusted = len(side) > 1 or len(worded) == 1 or most >= _CLEAR_SIDE
    missing = [word for word in _expected_on(side) if not _is_among(word, seen.legible)]
    gone = [word for word in missing if not any(_is_part(each, word) for each in seen.legible)]
    known = {word for view in taught for word in view.legible}
    strange = [word for word in seen.main if _is_strange(word, known)]
    if gone and strange and is_trusted:
        return Verdict.OTHER
    return Verdict.SAME if most and not (missing or strange) else Verdict.UNKNOWN


def _expected_on(side: Sequence[Words]) -> list[str]:
    """A word of the thing recurs, which one from the shelf behind seldom does."""
    words = {word for view in side for word in view.main}
    return [word for word in words if sum(_is_among(word, view.legible) for view in side) >= _EXPECTED * len(side)]


def _is_strange(word: str, known: Collection[str]) -> bool:
    if word.isalpha() and len(word) < _SHORTEST_WORD:
        return False
    return not _is_among(word, known) and not any(_is_part(word, other) for other in known)


def _is_among(word: str, others: Collection[str]) -> bool:
    return word in others or any(_is_alike(word, other) for other in others)


def _is_alike(word: str, other: str) -> bool:
    """A figure must be exact. A word may have a letter wrong, but "prednisone" is not "prednisolone"."""
    if not word.isalpha() or abs(len(word) - len(other)) > 1:
        return False
    matcher = SequenceMatcher(None, word, other)
    return matcher.quick_ratio() >= _MISREAD and matcher.ratio() >= _MISREAD


def _is_part(part: str, word: str) -> bool:
    """As when a finger or an edge has cut the word."""
    return part.isalpha() and len(part) >= _SHORTEST_WORD and part in word
