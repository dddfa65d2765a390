"""Turns each word's cosine with its best region into a chance, so that `find` can say yes or no."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from edgecap.models.alignment import AlignmentModel
from edgecap.training.logistic import logistic_fit
from edgecap.training.objective import Photos
from edgecap_runtime.alignment.aligner import WORD_FROM, alone

_BINS = 100  # counting in bins keeps memory flat
_MENTION_RATE = 0.4  # how often one caption names something that is there
_FEWEST_PHOTOS = 10  # that use a word, for it to be looked for
_LEAST_RECALL = 0.15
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
        if hits.sum() >= _FEWEST_PHOTOS:
            shares = np.minimum(hits / np.maximum(tries, 1e-6), 1)
            intercept, slope = logistic_fit(_SCALE * centres[:, None], shares, np.array([-6.0, 1.0]), tries, 0.05)
            found = (1 + np.tanh((slope * _SCALE * centres + intercept) / 2)) / 2 >= WORD_FROM
            # A word that would nearly always be missed must be called unknown, or it would pass for absent.
            is_findable = hits[found].sum() >= _LEAST_RECALL * hits.sum()
            curves[word] = torch.tensor([slope * _SCALE * is_findable, intercept])
    return curves.half().float()
