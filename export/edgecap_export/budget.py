"""Keeps in floating point the fewest parts that bring INT8's loss of CIDEr within a budget."""

import bisect
import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edgecap.data.caption_sets import CaptionedPhoto, spread
from edgecap.evaluation.intervals import Scored
from edgecap.models.backend import captioner_on
from edgecap.models.captioner import CaptionModel
from edgecap.progress import note, track
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.preprocess import preprocess
from edgecap_runtime.model.backends import Backend
from edgecap_runtime.model.parity import divergences, record

MAX_PHOTOS = 1000
_RANKING_PHOTOS = 16
OpenBackend = Callable[[Collection[str]], Backend]  # for the graphs with these parts in floating point


@dataclass(frozen=True)
class Budget:
    max_drop: float  # in CIDEr points
    photos: Sequence[CaptionedPhoto]


@dataclass(frozen=True)
class BudgetReport:
    photos: int
    float_cider: float  # with nothing in INT8
    int8_cider: float  # with everything in INT8
    cider: float
    float_parts: dict[str, float]  # most harmful first, each with the word divergence that it causes alone


def meet_budget(model: CaptionModel, budget: Budget, parts: Sequence[str], open_backend: OpenBackend) -> BudgetReport:
    photos = spread(budget.photos, MAX_PHOTOS)

    @functools.cache
    def scored(float_parts: frozenset[str]) -> Scored:
        title = f"{len(float_parts)} of {len(parts)} parts in floating point"
        captioner = captioner_on(open_backend(float_parts), model)
        texts = [captioner.caption(read_photo(photo.path)).text for photo in track(photos, title)]
        scores = Scored.of(texts, [photo.captions for photo in photos])
        note(f"{title}: CIDEr {scores.cider().value:.1f}")
        return scores

    def cider(float_parts: frozenset[str]) -> float:
        return scored(float_parts).cider().value

    best = cider(frozenset(parts))
    plain = cider(frozenset())
    kept: dict[str, float] = {}
    if best - plain > budget.max_drop:
        loss = scored(frozenset(parts)).cider(minus=scored(frozenset()))
        if loss.low <= 0:
            note(f"INT8's loss of {loss} may be chance. With more photos, fewer parts may need floating point.")
        harms = _harms(model, photos, parts, open_backend)
        ranked = sorted(parts, key=lambda part: -harms[part])

        def is_enough(count: int) -> bool:
            return best - cider(frozenset(ranked[:count])) <= budget.max_drop

        # Doubling first, since few parts are the usual answer. Keeping them all always is one.
        count = 1
        while not is_enough(count):
            count *= 2
        count = bisect.bisect_left(range(count), True, count // 2 + 1, key=is_enough)
        kept = {part: harms[part] for part in ranked[:count]}
    return BudgetReport(len(photos), best, plain, cider(frozenset(kept)), kept)


def _harms(
    model: CaptionModel, photos: Sequence[CaptionedPhoto], parts: Sequence[str], open_backend: OpenBackend
) -> dict[str, float]:
    """How far each part, alone in INT8, moves the next word's probabilities. CIDEr is too noisy to rank them."""
    exact = open_backend(parts)
    size = model.config.image_size
    frames = (preprocess(read_photo(photo.path), size) for photo in spread(photos, _RANKING_PHOTOS))
    references = [record(exact, model.vocabulary, frame) for frame in frames]
    harms = {}
    for part in track(parts, "Quantising one part at a time"):
        backend = open_backend(set(parts) - {part})
        harms[part] = float(np.mean([step for each in references for step in divergences(backend, each)]))
    return harms
