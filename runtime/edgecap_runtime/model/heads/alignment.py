"""The alignment model's graphs. They are small, and run on the CPU."""

from collections.abc import Callable, Sequence

import numpy as np

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.language.en import messages
from edgecap_runtime.model.backends import Floats, GraphFunction
from edgecap_runtime.model.beam_search import Reranker
from edgecap_runtime.model.bundle import ALIGN_REGIONS, ALIGN_WORDS, ModelInfo
from edgecap_runtime.model.vocabulary import UNKNOWN, Vocabulary


class Aligner:
    def __init__(self, model: ModelInfo, open_graph: Callable[[str], GraphFunction]) -> None:
        if not (alignment := model.alignment):
            raise PhraseError(messages.CANNOT_DETAIL, "Export it from a checkpoint with an alignment model.")
        self.grid = alignment.grid
        self.vocabulary = Vocabulary(model.vocabulary[: alignment.words])
        self._regions = open_graph(ALIGN_REGIONS)
        self._words = open_graph(ALIGN_WORDS)

    def regions(self, features: Floats) -> Floats:
        """A unit vector for each window, [windows, width]."""
        return self._regions(features)[0]

    def sentence(self, text: str) -> Floats:
        """A vector for each word, [words, width]."""
        return self._words(np.array(self.vocabulary.ids(text) or [UNKNOWN]))[0]

    def reranker(self, features: Floats, computed: Sequence[Floats] = ()) -> Reranker:
        """`computed` holds the regions if the encoder gave them. Otherwise they wait until a sentence is scored."""
        regions = list(computed)

        def score(ids: Sequence[int]) -> float:
            regions[:] = regions or self._regions(features)
            return float((self._words(np.array(ids))[0] @ regions[0].T).max(axis=1).sum())

        return score

    def scores(self, regions: Floats, sentence: Floats) -> Floats:
        """For [photos, windows, width], the sum over the words of each word's best region."""
        by_window = (regions.reshape(-1, regions.shape[2]) @ sentence.T).reshape(*regions.shape[:2], -1)
        return by_window.max(axis=1).sum(axis=1)
