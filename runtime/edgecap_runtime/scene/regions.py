"""Describes the parts of a view, from left to right."""

from typing import NamedTuple

import numpy as np

from edgecap_runtime import safety
from edgecap_runtime.errors import PhraseError
from edgecap_runtime.language.en import messages
from edgecap_runtime.language.en.words import INDEFINITE
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.backends.onnxruntime import OnnxRuntimeBackend
from edgecap_runtime.model.beam_search import beam_search
from edgecap_runtime.model.bundle import REGION_ENCODER, REGION_STEP
from edgecap_runtime.model.captioner import Captioner, View
from edgecap_runtime.model.heads.presence import SURE, Detections, side_at
from edgecap_runtime.model.heads.windows import pooling, windows
from edgecap_runtime.model.lexicon import OWN_BODY, PERSON
from edgecap_runtime.model.vocabulary import Vocabulary
from edgecap_runtime.scene.blobs import strongest_blob
from edgecap_runtime.scene.observation import Region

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
            raise PhraseError(messages.CANNOT_DETAIL, "Train it with [presence] and [regions].")
        self._aligner = captioner.aligner
        self._constraints = captioner.constraints
        self._gendered = gendered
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
            words = [
                self._vocabulary.words[each] for each in beam_search(self._generator, self._vocabulary, _BEAM).words
            ]
            candidates += filter(None, [self._check(words, index, view)])
        kept: list[_Candidate] = []
        for each in sorted(candidates, key=lambda each: -each.fit):
            if not any(each.kind == other.kind and _is_same_place(each.region, other.region) for other in kept):
                kept.append(each)
        return [each.region for each in sorted(kept[:_MOST_REGIONS], key=lambda each: each.middle)]

    def _check(self, words: list[str], window: int, view: View) -> _Candidate | None:
        detections = view.detections
        grid = self._aligner.grid
        lexicon = view.detections.lexicon
        spans = list(lexicon.spans(words))
        if not spans or lexicon.things[spans[0][2]].place or spans[0][2] in OWN_BODY:
            return None
        if not self._constraints.allows(words, detections):  # then its first thing alone, if that is there
            words = [word for word in words[:1] if word in INDEFINITE] + words[spans[0][0] : spans[0][1]]
        named = lexicon.named_in(words)
        kind = PERSON if lexicon.names_a_person(named[:1]) else spans[0][2]
        if not (named and self._constraints.allows(words, detections)) or (cells := _map_of(kind, detections)) is None:
            return None
        inside = pooling(grid)[window] > 0
        cells = cells / max(cells.max(), 1e-9)
        fit = 2 * cells[inside].sum() / (cells.sum() + inside.sum())
        if fit < _LEAST_FIT:
            return None
        middle, _ = strongest_blob(cells * inside)
        text = safety.unplaced(safety.anonymous(words, self._gendered))
        is_sure = min(detections.probabilities[name] for name in named) >= SURE
        region = Region(text if is_sure else messages.maybe(text), side_at(middle), windows(grid)[window], is_sure)
        return _Candidate(float(fit), kind, middle, region)


def _map_of(name: str, detections: Detections) -> Floats | None:
    """A map that captions alone have taught is rough, but enough to confirm a window that the generator chose."""
    cells = detections.map_of(name)
    column = detections.lexicon.columns[name]
    return detections.maps[:, column] if cells is None and column < detections.maps.shape[1] else cells


def _is_same_place(one: Region, other: Region) -> bool:
    across = np.minimum(one.box.right, other.box.right) - np.maximum(one.box.left, other.box.left)
    return bool(one.where == other.where or across > -0.01)
