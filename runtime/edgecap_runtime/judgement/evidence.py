"""What the presence head finds in a view, and how that steers the search."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgecap_runtime.backends import Floats
from edgecap_runtime.judgement.things import Lexicon
from edgecap_runtime.vocabulary import DANGLING_WORDS, Vocabulary

Side = Literal["left", "ahead", "right"]
# From features [regions, width] to the chance of each thing [things], its map [regions, things], and the gist.
Head = Callable[[Floats], Sequence[Floats]]
_STEER_BELOW, _STEER_STRENGTH = 0.5, 1.0
_ON_MAP = 0.4
# Sides are thirds of the view. A thing whose middle is this near a border, or that is this wide, gets none.
_BORDER_MARGIN, _WIDEST_SPREAD = 0.06, 0.2


@dataclass(frozen=True, eq=False)
class Evidence:
    lexicon: Lexicon
    chances: dict[str, float]  # that each thing is there
    maps: Floats  # [regions, things]: the chance that a region holds it, regions row by row
    gist: Floats  # a unit vector, alike for views of one scene

    def map_of(self, name: str) -> Floats:
        return self.maps[:, list(self.chances).index(name)]

    def side_of(self, name: str) -> Side | None:
        return side_of_map(self.map_of(name)) if self.lexicon.things[name].located else None


NO_EVIDENCE = Evidence(Lexicon(()), {}, np.zeros((0, 0), np.float32), np.zeros(0, np.float32))


def side_of_map(chances: Floats) -> Side | None:
    if chances.max() < _ON_MAP:
        return None
    grid = math.isqrt(len(chances))
    by_column = np.maximum(chances - chances.max() * 0.3, 0).reshape(grid, grid).sum(axis=0)
    centres = (np.arange(grid) + 0.5) / grid
    middle = np.average(centres, weights=by_column)
    spread = np.average((centres - middle) ** 2, weights=by_column) ** 0.5
    if spread > _WIDEST_SPREAD or min(abs(middle - 1 / 3), abs(middle - 2 / 3)) < _BORDER_MARGIN:
        return None
    return side_at(middle)


def side_at(middle: float) -> Side:
    return "left" if middle < 1 / 3 else "right" if middle > 2 / 3 else "ahead"


class Inspector:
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

    def inspect(self, features: Floats) -> tuple[Evidence, Floats]:
        """The evidence, and what to add to each word's log-probability [vocabulary]."""
        chances, maps, gist = self._head(features)
        support = np.ones(self._vocabulary_size, np.float32)
        support[self._words] = 1e-4
        np.maximum.at(support, self._words, chances[self._columns])
        penalties = _STEER_STRENGTH * np.log(np.minimum(support / _STEER_BELOW, 1))
        by_name = dict(zip(self._lexicon.things, chances.tolist(), strict=True))
        return Evidence(self._lexicon, by_name, maps, gist), penalties
