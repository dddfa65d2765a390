"""Keeps a decoder from forgetting: on ordinary scenes, it must go on choosing words as it did at the start.

This is pseudo-rehearsal (Robins 1995), with the distillation loss of Li and Hoiem 2016.
"""

import copy

import torch
from torch import Tensor, nn

from edgecap.models.captioner import CaptionModel
from edgecap.training.objective import Objective, Photos, teacher_force
from edgecap.training.ordinary_scenes import OrdinaryScenes
from edgecap.training.self_critical import sample

_SCENES = 24  # in a step, on each process
_WEIGHT = 16.0  # of their loss, beside that of the user's photos
_NEVER = -1e3  # a logit that float16 can hold


class Rehearsal:
    def __init__(self, model: CaptionModel, known_words: int, scenes: OrdinaryScenes) -> None:
        """`model` is as the run starts, with its new words after the `known_words`."""
        self._scenes = scenes
        self._teacher = copy.deepcopy(model.decoder).eval().requires_grad_(False)
        self._teacher.word_bias[known_words:] = _NEVER

    def added_to(self, objective: Objective) -> Objective:
        def both(model: CaptionModel, features: Tensor, own: Photos, batch: Photos) -> Tensor:
            return objective(model, features, own, batch) + _WEIGHT * self._divergence(model) * len(own) / len(batch)

        return both

    def _divergence(self, model: CaptionModel) -> Tensor:
        """Kullback-Leibler, for each word of captions that the teacher samples."""
        chosen = torch.randint(len(self._scenes.rehearsed), (_SCENES,))
        features = self._scenes.features(chosen, model.encoder.grid).to(self._teacher.embedding.device)
        samples = sample(self._teacher, features, 1, model.vocabulary.max_tokens)
        captions = [(index, words) for index, (words,) in enumerate(samples)]
        wanted, found = (
            teacher_force(decoder, features, captions).logits.float().log_softmax(dim=1)
            for decoder in (self._teacher, model.eval().decoder)
        )
        return nn.functional.kl_div(found, wanted, reduction="batchmean", log_target=True)
