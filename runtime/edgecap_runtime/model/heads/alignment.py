"""The alignment model's graphs. They are small, and run on the CPU beside either backend."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.model.backends import Floats, GraphFunction
from edgecap_runtime.model.beam_search import Reranker
from edgecap_runtime.model.bundle import ALIGN_REGIONS, ALIGN_WORDS, ModelInfo
from edgecap_runtime.model.vocabulary import UNKNOWN, Vocabulary, tokenise

# A region's unit vector as bytes, which is how an index stores it.
LEVELS_PER_UNIT, ZERO_LEVEL = 400, 128
NO_THRESHOLD = 2.0  # no cosine reaches it
MOST_WORDS = 30


def alone(vocabulary: Vocabulary, word: int) -> list[int]:
    """A word in the shortest sentence that is like a caption. Its curve is fitted in this form."""
    return [*vocabulary.ids("a"), word]


def words_of(phrase: str) -> list[str]:
    words = tokenise(phrase)
    if not words:
        raise PhraseError("There is nothing to look for.", 'Give a phrase, such as "a bench".')
    if len(words) > MOST_WORDS:
        raise PhraseError("That phrase is too long.", f"Use at most {MOST_WORDS} words.")
    return words


def unknown_words(words: Sequence[str]) -> PhraseError:
    listed = " or ".join(f'"{word}"' for word in dict.fromkeys(words))
    return PhraseError(f"I do not know how to look for {listed}.", "Try a commoner word.")


class Aligner:
    def __init__(self, model: ModelInfo, open_graph: Callable[[str], GraphFunction]) -> None:
        if not (alignment := model.alignment):
            raise PhraseError("This model cannot find things.", "Export it from a checkpoint with an alignment model.")
        self.grid, self.vocabulary = alignment.grid, Vocabulary(model.vocabulary[: alignment.words])
        self._regions, self._words = open_graph(ALIGN_REGIONS), open_graph(ALIGN_WORDS)

    def regions(self, features: Floats) -> Floats:
        """A unit vector for each window, [windows, width]."""
        return self._regions(features)[0]

    def levels(self, features: Floats) -> NDArray[np.uint8]:
        return (self.regions(features) * LEVELS_PER_UNIT + ZERO_LEVEL).round().clip(0, 255).astype(np.uint8)

    def sentence(self, text: str) -> Floats:
        """A vector for each word, [words, width]."""
        return self._words(np.array(self.vocabulary.ids(text) or [UNKNOWN]))[0]

    def reranker(self, features: Floats) -> Reranker:
        regions = self.regions(features).T
        return lambda ids: float((self._words(np.array(ids))[0] @ regions).max(axis=1).sum())

    def word_test(self, word: str, as_qualifier: bool) -> tuple[Floats, float] | None:
        """Weights and a bias that are above 0 on a region that shows the word. None if the model cannot tell.

        The "blue" of "a blue bus" needs less evidence than "blue" alone, since the bus must be there as well.
        """
        vectors, curves = self._words(np.array(alone(self.vocabulary, self.vocabulary.ids(word)[0])))
        slope, threshold = float(curves[-1, 0]), float(curves[-1, 1 + as_qualifier])
        if slope <= 0 or threshold >= NO_THRESHOLD:
            return None
        return vectors[-1] * slope / np.linalg.norm(vectors[-1]), -slope * threshold

    def scores(self, levels: NDArray[np.uint8], sentence: Floats) -> Floats:
        """For [photos, windows, width], the sum over the words of each word's best region."""
        return ((levels @ sentence.T).max(axis=1).sum(axis=1) - ZERO_LEVEL * sentence.sum()) / LEVELS_PER_UNIT
