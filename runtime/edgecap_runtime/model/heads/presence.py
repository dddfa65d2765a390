"""What the presence head finds in a view, and the confidence that rests on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from edgecap_runtime.camera.frame_filter import Quality
from edgecap_runtime.language.en.words import DANGLING_WORDS
from edgecap_runtime.model.backends import Floats, GraphFunction
from edgecap_runtime.model.lexicon import OWN_BODY, PERSON, Lexicon
from edgecap_runtime.model.vocabulary import Vocabulary, tokenise

Side = Literal["left", "ahead", "right"]
SURE = 0.85  # a thing's probability
LIKELY = 0.6
PERSON_FROM = 0.75  # a doubtful person is not even hedged
_BIAS_BELOW = 0.5
_ON_MAP = 0.4
_BORDER_MARGIN = 0.06  # sides are thirds of the view, and a thing whose middle is this near a border gets none
_WIDEST_SPREAD = 0.2  # nor does one that is wider than this
_AMBIGUOUS = {"top", "couple", "orange"}
_SHARP = 0.7  # beyond this, more sharpness tells nothing
_NOTHING = np.zeros(0, np.float32)


class Coverage(Enum):
    """What a model can check. It is settled once, when the model is loaded."""

    NONE = auto()  # it has no presence head
    CLOSED = auto()  # the things that it was trained on
    OPEN = auto()  # any name or phrase, and which name is the view's subject


@dataclass(frozen=True, eq=False)
class Detections:
    """Its arrays follow the order of `lexicon.things`."""

    lexicon: Lexicon
    by_column: Floats  # [things]: the probability that each is in view
    maps: Floats  # [regions, the first things]: the probability that a region holds it, regions row by row
    embedding: Floats  # a unit vector, alike for views of one scene
    # [things]: the probability that each, or a narrower name, is the view's subject. Only with an open vocabulary.
    subject: Floats = field(default_factory=_NOTHING.copy)
    coverage: Coverage = Coverage.OPEN

    @cached_property
    def probabilities(self) -> dict[str, float]:
        return dict(zip(self.lexicon.things, self.by_column.tolist(), strict=True))

    @cached_property
    def as_subject(self) -> dict[str, float]:
        return dict(zip(self.lexicon.things, self.subject.tolist(), strict=False))

    def probability(self, name: str) -> float:
        """One of `probabilities`, without the cost of making them all. It is 0 for a name that the model lacks."""
        return self._at(self.by_column, name)

    def share(self, name: str) -> float:
        """Likewise, one of `as_subject`."""
        return self._at(self.subject, name)

    def _at(self, values: Floats, name: str) -> float:
        column = self.lexicon.columns.get(name, len(values))
        return values.item(column) if column < len(values) else 0.0

    def supports(self, name: str) -> bool:
        person = self.probability(PERSON) if self.lexicon.names_a_person([name]) else 1
        return self.probability(name) >= LIKELY and person >= PERSON_FROM

    def map_of(self, name: str) -> Floats | None:
        """Its own, or that of the nearest broader name that has learned from boxes, if that shows anything.

        The boxes of a broader name may leave this kind out: COCO's plants are all in pots.
        """
        located = next((each for each in self.lexicon.lineage(name) if self.lexicon.things[each].located), None)
        cells = self.maps[:, self.lexicon.columns[located]] if located else None
        return cells if cells is None or located == name or cells.max() >= _ON_MAP else None

    def side_of(self, name: str) -> Side | None:
        cells = self.map_of(name)
        return None if cells is None else side_of_map(cells)


NO_DETECTIONS = Detections(Lexicon(()), _NOTHING, _NOTHING, _NOTHING, coverage=Coverage.NONE)


def side_of_map(probabilities: Floats) -> Side | None:
    if probabilities.max() < _ON_MAP:
        return None
    grid = math.isqrt(len(probabilities))
    by_column = np.maximum(probabilities - probabilities.max() * 0.3, 0).reshape(grid, grid).sum(axis=0)
    centres = (np.arange(grid) + 0.5) / grid
    middle = np.average(centres, weights=by_column)
    spread = np.average((centres - middle) ** 2, weights=by_column) ** 0.5
    if spread > _WIDEST_SPREAD or min(abs(middle - 1 / 3), abs(middle - 2 / 3)) < _BORDER_MARGIN:
        return None
    return side_at(middle)


def side_at(middle: float) -> Side:
    return "left" if middle < 1 / 3 else "right" if middle > 2 / 3 else "ahead"


class PresenceDetector:
    def __init__(
        self, head: GraphFunction, lexicon: Lexicon, vocabulary: Vocabulary, rows: int, coverage: Coverage
    ) -> None:
        self._head = head
        self._lexicon = lexicon
        self._coverage = coverage
        self._vocabulary_size = len(vocabulary)
        ids = {word: index for index, word in enumerate(vocabulary.words) if word not in DANGLING_WORDS}
        things = [(column, thing) for column, thing in enumerate(lexicon.things.values()) if not thing.modifier]
        phrases = [(phrase.split(), column) for column, thing in things for phrase in thing.phrases]
        # Only a phrase's last word is biased. But "dog" is free if there is a hot dog, and "train" if a station.
        biased = {words[-1] for words, column in phrases if column < rows} & ids.keys() - _AMBIGUOUS
        pairs = {(ids[word], column) for words, column in phrases for word in words if word in biased}
        words, self._columns = np.array(sorted(pairs), np.int64).reshape(-1, 2).T
        self._words, self._starts = np.unique(words, return_index=True)  # where each word's columns start

    def detect(self, features: Floats, computed: Sequence[Floats] = ()) -> Detections:
        """`computed` holds the head's outputs if the encoder gave them."""
        by_column, maps, embedding, *more = computed or self._head(features)
        subject = more[0] if self._coverage is Coverage.OPEN else _NOTHING
        return Detections(self._lexicon, by_column, maps, embedding, subject, self._coverage)

    def logit_bias(self, detections: Detections) -> Floats:
        """For the raw caption: a mild push away from things that are probably absent."""
        support = np.maximum.reduceat(detections.by_column[self._columns], self._starts)
        bias = np.zeros(self._vocabulary_size, np.float32)
        bias[self._words] = np.log(np.minimum(np.maximum(support, 1e-4) / _BIAS_BELOW, 1))
        return bias


class Signals(NamedTuple):
    objects: float  # the logit of the probability that all the objects named are there
    surroundings: float  # the log of the probability of the other things named
    fluency: float  # the mean log-probability of the words
    blur: float  # 0 for a sharp view
    misfit: float  # from 0 to 1: the probability that the view's subject is none of the things named

    @classmethod
    def of(cls, words: Sequence[str], fluency: float, detections: Detections, quality: Quality) -> "Signals":
        named = detections.lexicon.named_in(words)
        probability = detections.probability
        objects = [name for name in named if detections.lexicon.things[name].box] or named
        together = min(max(math.prod([probability(name) for name in objects] or [0.5]), 1e-3), 1 - 1e-3)
        # People are never the subject, so a sentence about them cannot miss it.
        has_subject = detections.coverage is Coverage.OPEN and not detections.lexicon.names_a_person(named[:1])
        return cls(
            math.log(together / (1 - together)),
            sum(math.log(max(probability(name), 1e-3)) for name in named if name not in objects),
            max(fluency, -10),
            max(0.0, _SHARP - quality.sharpness),
            1 - min(sum(map(detections.share, named)), 1) if has_subject else 0,
        )


class Curve(msgspec.Struct, frozen=True):
    """The probability that a caption is right: a logistic regression on the signals, fitted on validation photos."""

    # The intercept, then one for each signal; a curve of format 1 lacks the last. A fit starts here.
    weights: tuple[float, ...] = (1.5, 0.8, 0.5, 1.0, -1.0, 0.0)

    def probability(self, signals: Sequence[float]) -> float:
        logit = sum(weight * signal for weight, signal in zip(self.weights, (1, *signals), strict=False))
        return (1 + math.tanh(logit / 2)) / 2


def is_right(words: Sequence[str], lexicon: Lexicon, confirmed: set[str], references: Sequence[str]) -> bool:
    """Whether people found every object that it names, or else its first thing.

    References often leave out a street or a plate that is there. One that names nothing must share half its words.
    """
    if named := lexicon.named_in(words):
        first = [name for name in named if name not in OWN_BODY][:1]
        return confirmed.issuperset([name for name in named if lexicon.things[name].box] or first)
    content = set(words) - DANGLING_WORDS
    return 2 * len(content & set(tokenise(" ".join(references)))) >= len(content) > 0
