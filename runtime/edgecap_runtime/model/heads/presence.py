"""What the presence head finds in a view, and how that steers the search."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from edgecap_runtime.camera.frame_filter import Quality
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.lexicon import Lexicon
from edgecap_runtime.model.vocabulary import DANGLING_WORDS, Vocabulary, tokenise

Side = Literal["left", "ahead", "right"]
# From features [regions, width] to the chance of each thing [things], its map [regions, things], and the gist.
Head = Callable[[Floats], Sequence[Floats]]
_STEER_BELOW, _STEER_STRENGTH = 0.5, 1.0
_ON_MAP = 0.4
# Sides are thirds of the view. A thing whose middle is this near a border, or that is this wide, gets none.
_BORDER_MARGIN, _WIDEST_SPREAD = 0.06, 0.2


@dataclass(frozen=True, eq=False)
class Detections:
    lexicon: Lexicon
    probabilities: dict[str, float]  # that each thing is there
    maps: Floats  # [regions, things]: the chance that a region holds it, regions row by row
    embedding: Floats  # a unit vector, alike for views of one scene

    def map_of(self, name: str) -> Floats:
        return self.maps[:, list(self.probabilities).index(name)]

    def side_of(self, name: str) -> Side | None:
        return side_of_map(self.map_of(name)) if self.lexicon.things[name].located else None


NO_DETECTIONS = Detections(Lexicon(()), {}, np.zeros((0, 0), np.float32), np.zeros(0, np.float32))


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
    def __init__(self, head: Head, lexicon: Lexicon, vocabulary: Vocabulary) -> None:
        self._head, self._lexicon, self._vocabulary_size = head, lexicon, len(vocabulary)
        ids = {word: index for index, word in enumerate(vocabulary.words) if word not in DANGLING_WORDS}
        phrases = [
            (phrase.split(), column) for column, thing in enumerate(lexicon.things.values()) for phrase in thing.phrases
        ]
        # Only a phrase's last word is steered. But "dog" is free if there is a hot dog, and "train" if a station.
        steered = {words[-1] for words, _ in phrases} & ids.keys()
        pairs = {(ids[word], column) for words, column in phrases for word in words if word in steered}
        self._words, self._columns = np.array(sorted(pairs), np.int64).reshape(-1, 2).T

    def inspect(self, features: Floats) -> tuple[Detections, Floats]:
        """The evidence, and what to add to each word's log-probability [vocabulary]."""
        probabilities, maps, embedding = self._head(features)
        support = np.ones(self._vocabulary_size, np.float32)
        support[self._words] = 1e-4
        np.maximum.at(support, self._words, probabilities[self._columns])
        penalties = _STEER_STRENGTH * np.log(np.minimum(support / _STEER_BELOW, 1))
        by_name = dict(zip(self._lexicon.things, probabilities.tolist(), strict=True))
        return Detections(self._lexicon, by_name, maps, embedding), penalties


_SHARP = 0.7  # beyond this, more sharpness tells nothing


class Signals(NamedTuple):
    objects: float  # the logit of the chance that all the objects named are there
    surroundings: float  # the log of the chance of the other things named
    fluency: float  # the mean log-probability of the words
    blur: float  # 0 for a sharp view

    @classmethod
    def of(cls, words: Sequence[str], fluency: float, detections: Detections, quality: Quality) -> "Signals":
        named = detections.lexicon.named_in(words)
        objects = _objects_among(named, detections.lexicon)
        together = min(max(math.prod([detections.probabilities[name] for name in objects] or [0.5]), 1e-3), 1 - 1e-3)
        return cls(
            math.log(together / (1 - together)),
            sum(math.log(max(detections.probabilities[name], 1e-3)) for name in named if name not in objects),
            max(fluency, -10),
            max(0.0, _SHARP - quality.sharpness),
        )


class Curve(msgspec.Struct, frozen=True):
    weights: tuple[float, ...] = (1.5, 0.8, 0.5, 1.0, -1.0)  # the intercept, then one a signal. A fit starts here

    def chance(self, signals: Sequence[float]) -> float:
        logit = sum(weight * signal for weight, signal in zip(self.weights, (1, *signals), strict=True))
        return (1 + math.tanh(logit / 2)) / 2


def is_right(caption: str, lexicon: Lexicon, confirmed: set[str], references: Sequence[str]) -> bool:
    """Whether people found every object that it names. A caption that names nothing must share half its words."""
    words = tokenise(caption)
    if named := lexicon.named_in(words):
        return confirmed.issuperset(_objects_among(named, lexicon))
    content = set(words) - DANGLING_WORDS
    return 2 * len(content & set(tokenise(" ".join(references)))) >= len(content) > 0


def _objects_among(named: list[str], lexicon: Lexicon) -> list[str]:
    """Those with a class of boxes, if there are any. References often leave out a street or a plate that is there."""
    return [name for name in named if lexicon.things[name].box] or named
