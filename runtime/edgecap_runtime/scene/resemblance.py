"""Which taught things an embedding is like, and which of them may be named once the words have been read."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from edgecap_runtime.model.backends import Floats
from edgecap_runtime.scene.thing_store import Teaching
from edgecap_runtime.scene.thing_words import Verdict, Words, compare

MOST_VIEWS = 20  # of one thing, that are used
NEAREST = 2  # views, whose similarities are averaged
_CLEAR_LEAD = 0.1  # in the classifier's scores, which run from 0 to about 1
_AGREEING = {Verdict.SAME: 0.05, Verdict.UNKNOWN: 0.0}  # is added to those
_RIDGE = 0.02
_MOST_CANDIDATES = 3


class Thresholds(NamedTuple):
    """Cosine similarities, which are fitted for each encoder."""

    with_words: float  # from which a thing whose words agree is named with a doubt
    possible: float  # and any other
    sure_with_words: float  # from which they are named plainly
    sure: float
    whole_view: float  # for a lesson of an earlier release, which is never sure


class Recognition(NamedTuple):
    name: str
    is_sure: bool


class Candidate(NamedTuple):
    name: str
    similarity: float
    score: float  # the classifier's
    labels: list[Words]  # that it was taught with

    @property
    def has_words(self) -> bool:
        return any(each.main for each in self.labels)


class Resemblance(NamedTuple):
    """The taught things that a view looks like, the likeliest first. Its words have yet to be read."""

    candidates: list[Candidate]
    thresholds: Thresholds

    @property
    def needs_words(self) -> bool:
        return any(each.has_words for each in self.candidates)

    def given(self, seen: Words, ruled_out: Collection[str] = ()) -> Recognition | None:
        """A thing that has words is never named plainly without them."""
        verdicts = {each.name: compare(each.labels, seen) for each in self.candidates}
        verdicts |= dict.fromkeys(ruled_out, Verdict.OTHER)
        left = [each for each in self.candidates if verdicts[each.name] is not Verdict.OTHER]
        if not left:
            return None
        scores = {each.name: each.score + _AGREEING[verdicts[each.name]] for each in left}
        best, *others = sorted(left, key=lambda each: -scores[each.name])
        verdict = verdicts[best.name]
        if verdict is not Verdict.SAME and verdicts[self.candidates[0].name] is Verdict.OTHER:
            return None  # it is a look-alike of the likeliest thing, and so not of this one either
        limits = self.thresholds
        if verdict is Verdict.SAME:
            least = limits.with_words
            sure = limits.sure_with_words
        else:
            least = limits.possible
            sure = math.inf if best.has_words else limits.sure
        if best.similarity < least:
            return None
        is_clear = all(scores[best.name] - scores[other.name] >= _CLEAR_LEAD for other in others)
        return Recognition(best.name, best.similarity >= sure and is_clear)


class Classifier:
    """Kernel ridge regression. It weighs what tells look-alikes apart, where a mean weighs what they share."""

    def __init__(self, lessons: dict[str, list[Teaching]]) -> None:
        """`lessons` are each thing's, by its name."""
        self.labels = {name: _labels_of(each) for name, each in lessons.items()}
        # By name: [views, width].
        self.views = {name: spread(np.concatenate([one.embeddings for one in each])) for name, each in lessons.items()}
        counts = [len(each) for each in self.views.values()]
        self._all_views = np.concatenate(list(self.views.values()))
        targets = np.eye(len(lessons), dtype=np.float32).repeat(counts, axis=0)  # [views, things]
        kernel = self._all_views @ self._all_views.T
        self._weights = np.linalg.solve(kernel + _RIDGE * np.eye(len(targets)), targets)

    def similarity(self, name: str, embedding: Floats) -> float:
        return float(np.sort(self.views[name] @ embedding)[-NEAREST:].mean())

    def candidates(self, embedding: Floats, least: float) -> list[Candidate]:
        """None if the likeliest thing is less similar than `least`."""
        scores = self._all_views @ embedding @ self._weights
        names = list(self.views)
        found = []
        for index in np.argsort(-scores)[:_MOST_CANDIDATES]:
            name = names[index]
            found.append(Candidate(name, self.similarity(name, embedding), float(scores[index]), self.labels[name]))
        return found if found[0].similarity >= least else []


def _labels_of(lessons: list[Teaching]) -> list[Words]:
    labels = [label for lesson in lessons for label in lesson.labels]
    return [labels[position] for position in evenly_spaced(len(labels), MOST_VIEWS)]


def evenly_spaced(count: int, most: int) -> list[int]:
    positions: list[int] = np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
    return positions


def spread(embeddings: Floats) -> Floats:
    return embeddings[evenly_spaced(len(embeddings), MOST_VIEWS)]
