"""Turns each word's cosine with its best region into a logit, so that `find` can say yes or no."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from edgecap.models.heads.alignment import AlignmentModel
from edgecap.training.logistic import logistic_fit
from edgecap.training.objective import Photos
from edgecap_runtime.model.heads.alignment import NO_THRESHOLD, alone
from edgecap_runtime.model.vocabulary import SPECIAL_TOKENS

_BINS = 100  # counting in bins keeps memory flat
_MENTION_RATE = 0.4  # how often one caption names something that is there
_FEWEST_PHOTOS = 10  # that use a word, for it to be looked for
_FOUND_FROM = 0.4  # a chance. Captions leave out too much for it to go much higher
_LEAST_RECALL = 0.15
_MOST_PASSING = 0.3  # of all photos, for a word to tell one bus from another
_SCALE = 20  # brings slopes near 1, where the fit's prior is mild


@torch.inference_mode()
def fit_word_curves(aligner: AlignmentModel, chunks: Iterable[tuple[Photos, Tensor]]) -> Tensor:
    """From the training photos and their features. Words that are too rare keep the curves that they have."""
    vocabulary, device = aligner.vocabulary, aligner.pooling.device
    said_alone = aligner.words([alone(vocabulary, word) for word in range(len(vocabulary))])
    words = nn.functional.normalize(said_alone[:, -1], dim=1)
    mentions, chances_to_mention = torch.zeros(2, len(vocabulary), _BINS, device=device)
    for photos, features in chunks:
        cosines = (aligner.regions(features) @ words.T).amax(dim=1).T  # [words, photos]
        bins = ((cosines + 1) / 2 * _BINS).long().clamp(0, _BINS - 1)
        used = torch.zeros_like(cosines)
        for index, photo in enumerate(photos):
            used[[word for text in photo.captions for word in vocabulary.ids(text)], index] = 1
        rates = torch.tensor([1 - (1 - _MENTION_RATE) ** len(photo.captions) for photo in photos], device=device)
        mentions.scatter_add_(1, bins, used)
        chances_to_mention.scatter_add_(1, bins, rates.expand_as(used))
    curves, centres = aligner.word_curves.clone(), (np.arange(_BINS) + 0.5) * 2 / _BINS - 1
    for word, (hits, tries) in enumerate(zip(mentions.cpu().numpy(), chances_to_mention.cpu().numpy(), strict=True)):
        if hits.sum() >= _FEWEST_PHOTOS and word >= len(SPECIAL_TOKENS):
            curves[word] = torch.tensor(_curve(centres, hits, tries))
    return curves.half().float()


def _curve(cosines: np.ndarray, hits: np.ndarray, tries: np.ndarray) -> tuple[float, float, float]:
    """A word that would nearly always be missed gets no threshold: it must be called unknown, or pass for absent."""
    shares = np.minimum(hits / np.maximum(tries, 1e-6), 1)
    intercept, slope = logistic_fit(_SCALE * cosines[:, None], shares, np.array([-6.0, 1.0]), tries, 0.05)
    if slope <= 0:
        return 0.0, 0.0, 0.0
    sure = (math.log(_FOUND_FROM / (1 - _FOUND_FROM)) - intercept) / (slope * _SCALE)
    usual = cosines[np.searchsorted(hits.cumsum(), hits.sum() / 2)] - 1 / _BINS  # half of its photos reach this
    stands_alone = hits[cosines >= sure].sum() >= _LEAST_RECALL * hits.sum()
    qualifies = stands_alone or tries[cosines >= usual].sum() <= _MOST_PASSING * tries.sum()
    return slope * _SCALE, sure if stands_alone else NO_THRESHOLD, min(sure, usual) if qualifies else NO_THRESHOLD
