"""What a sampled caption earns in self-critical training: CIDEr-D (Vedantam et al. 2015), unless it cheats."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from edgecap.training.people import is_empty_room, names_a_person
from edgecap_runtime.vocabulary import DANGLING_WORDS, END, SPECIAL_TOKENS, tokenise

_ORDERS, _LENGTH_SIGMA = 4, 6.0
END_MARK = SPECIAL_TOKENS[END]
Ngram = tuple[str, ...]


class _Vector(NamedTuple):
    weights: dict[Ngram, float]
    norms: list[float]  # one for each order
    length: int


def _ngrams(words: Sequence[str]) -> Counter[Ngram]:
    orders = range(1, _ORDERS + 1)
    return Counter(tuple(words[start : start + n]) for n in orders for start in range(len(words) - n + 1))


def _ended(caption: str) -> list[str]:
    """The end counts as a word. Without it, stopping at "a man on a" costs nothing and gains n-grams."""
    return [*tokenise(caption), END_MARK]


def is_well_formed(words: Sequence[str]) -> bool:
    """It ends, not in mid-phrase, and does not name a thing twice ("a cup of coffee and a cup of coffee")."""
    if len(words) < 2 or words[-1] != END_MARK or words[-2] in DANGLING_WORDS:
        return False
    named = [word for word in words if word not in DANGLING_WORDS]
    return len(set(named)) == len(named)


class Reward:
    def __init__(self, captions_of_photos: Sequence[Sequence[str]]) -> None:
        """An n-gram weighs more the fewer of these photos have it."""
        self._log_photos = math.log(len(captions_of_photos))
        self._photos_with: Counter[Ngram] = Counter()
        for captions in captions_of_photos:
            self._photos_with.update({ngram for caption in captions for ngram in _ngrams(_ended(caption))})

    def __call__(self, samples: Sequence[Sequence[str]], captions: Sequence[str]) -> list[float]:
        """For samples about one photo, each with END_MARK as its last word if it ended."""
        references, is_empty = [self._vector(_ended(caption)) for caption in captions], is_empty_room(captions)
        return [
            _cider(self._vector(words), references)
            if is_well_formed(words) and not (is_empty and names_a_person(" ".join(words)))
            else 0.0
            for words in samples
        ]

    def _vector(self, words: Sequence[str]) -> _Vector:
        weights, squares = {}, [0.0] * _ORDERS
        for ngram, count in _ngrams(words).items():
            weights[ngram] = weight = count * (self._log_photos - math.log(self._photos_with.get(ngram, 1)))
            squares[len(ngram) - 1] += weight**2
        return _Vector(weights, list(map(math.sqrt, squares)), len(words))


def _cider(sample: _Vector, references: Sequence[_Vector]) -> float:
    total = 0.0
    for reference in references:
        penalty = math.exp(-((sample.length - reference.length) ** 2) / (2 * _LENGTH_SIGMA**2))
        for ngram, weight in sample.weights.items():
            if theirs := reference.weights.get(ngram):
                order = len(ngram) - 1
                total += penalty * min(weight, theirs) * theirs / (sample.norms[order] * reference.norms[order])
    return 10 * total / (_ORDERS * len(references))
