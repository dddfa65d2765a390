"""Describes the parts of a view, from left to right."""

from typing import NamedTuple

import numpy as np

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.model.backends.onnxruntime import OnnxRuntimeBackend
from edgecap_runtime.model.beam_search import beam_search
from edgecap_runtime.model.bundle import REGION_ENCODER, REGION_STEP
from edgecap_runtime.model.captioner import Captioner, View
from edgecap_runtime.model.heads.presence import side_at
from edgecap_runtime.model.heads.windows import pooling, windows
from edgecap_runtime.model.lexicon import PEOPLE, PERSON
from edgecap_runtime.model.vocabulary import Vocabulary
from edgecap_runtime.scene.describe import SURE, is_supported
from edgecap_runtime.scene.find import strongest_blob
from edgecap_runtime.scene.observation import Region
from edgecap_runtime.scene.wording import without_gender, without_safety_claims

_MOST_REGIONS = 5
_LEAST_FIT = 0.25
_BEAM = 2


class _Candidate(NamedTuple):
    fit: float  # of its window to where the thing is
    kind: str
    middle: float
    region: Region


class RegionDescriber:
    def __init__(self, captioner: Captioner, gendered: bool = False) -> None:
        bundle = captioner.bundle
        if not (
            bundle and bundle.model.alignment and bundle.model.alignment.region_vocabulary and bundle.model.presence
        ):
            raise PhraseError("This model cannot describe regions.", "Train it with [presence] and [regions].")
        self._aligner, self._gendered = captioner.aligner, gendered
        self._vocabulary = Vocabulary(bundle.model.alignment.region_vocabulary)
        self._generator = OnnxRuntimeBackend(bundle.folder / REGION_ENCODER, bundle.folder / REGION_STEP, threads=1)

    def describe(self, view: View) -> list[Region]:
        """Only phrases whose things the presence head finds in that window, and each thing once on a side."""
        if view.quality.flaw:
            return []
        vectors = self._aligner.regions(view.features)[:-1]  # the whole view is the caption's
        candidates: list[_Candidate] = []
        for index, vector in enumerate(vectors):
            self._generator.encode(vector)
            phrase = self._vocabulary.decode(beam_search(self._generator, self._vocabulary, _BEAM).words)
            candidates += filter(None, [self._check(without_safety_claims(phrase), index, view)])
        kept: list[_Candidate] = []
        for each in sorted(candidates, key=lambda each: -each.fit):
            if not any(each.kind == other.kind and _is_same_place(each.region, other.region) for other in kept):
                kept.append(each)
        return [each.region for each in sorted(kept[:_MOST_REGIONS], key=lambda each: each.middle)]

    def _check(self, phrase: str, window: int, view: View) -> _Candidate | None:
        detections, grid = view.detections, self._aligner.grid
        named = detections.lexicon.named_in(phrase.split())
        if not named or detections.lexicon.things[named[0]].place or not is_supported(named, detections):
            return None
        kind = PERSON if named[0] == PEOPLE or PERSON in detections.lexicon.with_implied({named[0]}) else named[0]
        cells, inside = detections.map_of(kind), pooling(grid)[window] > 0
        cells = cells / max(cells.max(), 1e-9)
        fit = 2 * cells[inside].sum() / (cells.sum() + inside.sum())
        if fit < _LEAST_FIT:
            return None
        middle, _ = strongest_blob(cells * inside, grid)
        text = phrase if self._gendered else without_gender(phrase)
        text = text if min(detections.probabilities[name] for name in named) >= SURE else f"maybe {text}"
        return _Candidate(float(fit), kind, middle, Region(text, side_at(middle), windows(grid)[window]))


def _is_same_place(one: Region, other: Region) -> bool:
    across = np.minimum(one.box.right, other.box.right) - np.maximum(one.box.left, other.box.left)
    return bool(one.where == other.where or across > -0.01)
