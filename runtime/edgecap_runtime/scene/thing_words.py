"""Whether the words on a thing are those that it was taught with."""

from collections import Counter
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from enum import Enum, auto
from typing import NamedTuple

_MAIN_SHARE = 0.5  # of the views with firm words, in which a main word was read
_MISREAD = 0.8  # how alike two readings of one word are
_SHORTEST_PART = 3  # of a word that a finger or an edge has cut


class Words(NamedTuple):
    """In lower case and without accents."""

    legible: frozenset[str] = frozenset()
    main: frozenset[str] = frozenset()  # those that are large and firmly read


NO_WORDS = Words()


class Verdict(Enum):
    SAME = auto()
    UNKNOWN = auto()
    OTHER = auto()


def of_lesson(views: Sequence[Words]) -> Words:
    """A main word recurs, which one from the shelf behind seldom does."""
    firm = [each for each in views if each.main]
    candidates = {word for each in firm for word in each.main}
    counts = Counter(word for word in candidates for each in firm if word in each.legible)
    main = {word for word, count in counts.items() if count >= _MAIN_SHARE * len(firm)}
    return Words(frozenset().union(*(each.legible for each in views)), frozenset(main or candidates))


def compare(taught: Words, seen: Words) -> Verdict:
    """A word may be hidden, or be new to a poor lesson. One that stands in place of another tells of another thing."""
    missing = [word for word in taught.main if not _is_among(word, seen.legible)]
    strange = [word for word in seen.main if not _is_among(word, taught.legible) and not _is_cut(word, taught.legible)]
    if missing and strange:
        return Verdict.OTHER
    return Verdict.SAME if taught.main and not (missing or strange) else Verdict.UNKNOWN


def _is_among(word: str, others: Collection[str]) -> bool:
    """A figure must be exact. A word may have a letter wrong, but "prednisone" is not "prednisolone"."""
    if word in others or not word.isalpha():
        return word in others
    alike = (other for other in others if abs(len(other) - len(word)) <= 1)
    return any(SequenceMatcher(None, word, other).ratio() >= _MISREAD for other in alike)


def _is_cut(word: str, others: Collection[str]) -> bool:
    return word.isalpha() and len(word) >= _SHORTEST_PART and any(word in other for other in others)
