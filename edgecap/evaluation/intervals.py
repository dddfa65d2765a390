"""CIDEr and BLEU with bootstrap intervals, which say how much another draw of photos would move them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider

from edgecap.evaluation.bench.results import Estimate
from edgecap.evaluation.scores import tokenise_for_scoring

_DRAWS = 1000
Table = NDArray[np.float64]
# The columns: a photo's CIDEr, its caption's length and its closest reference's, then n-grams offered and matched.
_CIDER = 0
_LENGTH = 1
_REFERENCE_LENGTH = 2
_OFFERED = 3
_MATCHED = 7


@dataclass(frozen=True)
class Scored:
    """Each estimate is of this set's score or, given `minus`, of its lead over other captions of the same photos."""

    table: Table  # [photos, columns]

    @classmethod
    def of(cls, captions: Sequence[str], references: Sequence[Sequence[str]]) -> "Scored":
        truths, candidates = tokenise_for_scoring(captions, references)
        rows = []
        for photo, cider in zip(truths, Cider().compute_score(truths, candidates)[1], strict=True):
            counts = cook_test(candidates[photo][0], cook_refs(truths[photo]), "closest")
            rows.append([cider, counts["testlen"], counts["reflen"], *counts["guess"], *counts["correct"]])
        return cls(np.array(rows, np.float64))

    def cider(self, minus: "Scored | None" = None) -> Estimate:
        return self._estimate(lambda means: means[:, _CIDER], minus)

    def bleu(self, order: int, minus: "Scored | None" = None) -> Estimate:
        def of_means(means: Table) -> Table:
            precisions = means[:, _MATCHED : _MATCHED + order] / (means[:, _OFFERED : _OFFERED + order] + 1e-12)
            brevity = np.exp(np.minimum(0, 1 - means[:, _REFERENCE_LENGTH] / (means[:, _LENGTH] + 1e-12)))
            return brevity * precisions.prod(axis=1) ** (1 / order)

        return self._estimate(of_means, minus)

    def _estimate(self, metric: Callable[[Table], Table], minus: "Scored | None") -> Estimate:
        value, *drawn = 100 * (metric(self._means()) - (metric(minus._means()) if minus else 0))
        return Estimate(float(value), *np.percentile(drawn, [2.5, 97.5]).tolist())

    def _means(self) -> Table:
        """Of the photos themselves, then of each draw. The seed is fixed, so sets of one size are paired."""
        random = np.random.default_rng(0)
        photos = len(self.table)
        drawn = (self.table[random.integers(photos, size=photos)].mean(axis=0) for _ in range(_DRAWS))
        return np.stack([self.table.mean(axis=0), *drawn])
