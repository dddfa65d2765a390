"""The beams of many photos, advanced together in PyTorch."""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

from edgecap.models.captioner import CaptionModel
from edgecap.models.decoder import Decoder
from edgecap_runtime.model.backends import BANNED_SCORE, Step
from edgecap_runtime.model.beam_search import beam_search
from edgecap_runtime.model.vocabulary import END, SPECIAL_TOKENS, START
from edgecap_runtime.settings import DEFAULT_BEAM


class Beams:
    @torch.inference_mode()
    def __init__(self, decoder: Decoder, features: Tensor) -> None:  # [photos, 49, features]
        self._decoder, self.scene = decoder, decoder.look(features)
        self.words = torch.full((len(features), 1), START, device=features.device)  # [photos, beams]
        self._scores = torch.zeros(len(features), 1, device=features.device)
        self.penalties: Tensor | float = 0.0  # [vocabulary]

    @torch.inference_mode()
    def step(self, width: int) -> list[Step]:
        """One for each photo."""
        decoder, (photos, beams) = self._decoder, self.words.shape
        scene, seen, attention = decoder.step(self.scene, decoder.embed(self.words.flatten()))
        self.log_probs = decoder.logits(scene.hidden, seen).log_softmax(dim=1)  # [photos * beams, vocabulary]
        totals = self._scores[:, :, None] + self.log_probs.view(photos, beams, -1)
        end_scores = totals[:, :, END].tolist()
        totals += self.penalties
        totals[:, :, : len(SPECIAL_TOKENS)] += BANNED_SCORE
        self._scores, best = totals.flatten(1).topk(width)
        parents, self.words = best // totals.shape[2], best % totals.shape[2]
        self.scene = scene.with_captions(
            (parents + beams * torch.arange(photos, device=best.device)[:, None]).flatten()
        )
        by_photo = attention.view(photos, beams, -1).cpu().numpy()
        return list(map(Step, self.words.tolist(), parents.tolist(), self._scores.tolist(), end_scores, by_photo))


class _OneOfMany:
    def __init__(self, steps: Iterator[list[Step]], index: int) -> None:
        self._steps, self._index = steps, index

    def step(self, width: int) -> Step:
        return next(self._steps)[self._index]


class OnePhoto:
    def __init__(self, beams: Beams) -> None:
        self._beams = beams

    def step(self, width: int) -> Step:
        return self._beams.step(width)[0]


def caption_batch(model: CaptionModel, features: Tensor, width: int = DEFAULT_BEAM) -> list[str]:
    """The captions that each photo would get alone. A step is computed when the first search asks for it."""
    beams, vocabulary = Beams(model.decoder, features), model.vocabulary
    steps = map(beams.step, itertools.repeat(min(width, len(vocabulary) - len(SPECIAL_TOKENS))))
    photos = (_OneOfMany(copy, index) for index, copy in enumerate(itertools.tee(steps, len(features))))
    return [vocabulary.decode(beam_search(photo, vocabulary, width).words) for photo in photos]
