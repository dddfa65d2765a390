"""Whether the words on a thing are those that it was taught with."""

from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import NamedTuple

# These were chosen on the teaching photos of look-alike cartons.
_SAME_SIDE = 0.5  # of the most words that any taught view has in common with the seen one
_EXPECTED = 0.7  # the share of a side's views in which a word was read
_CLEAR_SIDE = 3  # words in common, from which a lone view of a side is trusted
_MISREAD_FROM = 5  # letters, from which one may be wrong. "Beef" is no misreading of "beer"
_SHORTEST_WORD = 3  # letters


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
    # A letter or two may be a speck, or the end of a cut word. It counts only against another, as in "vitamin D".
    if is_trusted and {*map(_is_short, gone)} & {*map(_is_short, strange)}:
        return Verdict.OTHER
    return Verdict.SAME if most and not missing and all(map(_is_short, strange)) else Verdict.UNKNOWN


def _expected_on(side: Sequence[Words]) -> list[str]:
    """A word of the thing recurs, which one from the shelf behind seldom does."""
    words = {word for view in side for word in view.main}
    return [word for word in words if sum(_is_among(word, view.legible) for view in side) >= _EXPECTED * len(side)]


def _is_strange(word: str, known: Collection[str]) -> bool:
    return not _is_among(word, known) and not any(_is_part(word, other) for other in known)


def _is_short(word: str) -> bool:
    return word.isalpha() and len(word) < _SHORTEST_WORD


def _is_among(word: str, others: Collection[str]) -> bool:
    return word in others or any(_is_alike(word, other) for other in others)


def _is_alike(word: str, other: str) -> bool:
    """A figure must be exact. A word may have one letter wrong, but "losartan" is not "valsartan"."""
    shorter, longer = sorted((word, other), key=len)
    if not word.isalpha() or len(longer) < _MISREAD_FROM or len(longer) - len(shorter) > 1:
        return False
    if len(shorter) == len(longer):
        return sum(first != second for first, second in zip(shorter, longer, strict=True)) <= 1
    return any(longer[:index] + longer[index + 1 :] == shorter for index in range(len(longer)))


def _is_part(part: str, word: str) -> bool:
    """As when a finger or an edge has cut the word."""
    return part.isalpha() and len(part) >= _SHORTEST_WORD and part in word
