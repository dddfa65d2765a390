"""The cross-entropy of captions given their photos."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.models.captioner import CaptionModel
from edgecap.models.decoder import Decoder
from edgecap_runtime.model.vocabulary import START

Photos = Sequence[CaptionedPhoto]
# From a process's features and photos, and the whole group's batch, to that process's share of the batch's loss.
Objective = Callable[[CaptionModel, Tensor, Photos, Photos], Tensor]


class Forced(NamedTuple):
    """A row for each word of each caption."""

    logits: Tensor
    targets: Tensor
    caption_of_word: Tensor


def teacher_force(decoder: Decoder, features: Tensor, captions: Sequence[tuple[int, Sequence[int]]]) -> Forced:
    """A caption is its photo's row in `features`, and its words."""
    order = sorted(range(len(captions)), key=lambda number: -len(captions[number][1]))
    rows = []
    for number in order:
        _, words = captions[number]
        rows.append(torch.tensor([[START, *words[:-1]], words, [number] * len(words)]).T)
    packed = pack_sequence(rows)
    previous, targets, caption_of_word = packed.data.to(features.device).unbind(dim=1)
    photo_of_caption = torch.tensor([captions[number][0] for number in order], device=features.device)
    logits = decoder(features, photo_of_caption, PackedSequence(previous, packed.batch_sizes))
    return Forced(logits, targets, caption_of_word)


def count_words(model: CaptionModel, photos: Photos) -> int:
    return sum(len(model.vocabulary.encode(caption)) for photo in photos for caption in photo.captions)


def caption_loss(model: CaptionModel, features: Tensor, photos: Photos, label_smoothing: float = 0.0) -> Tensor:
    """Summed over every word of every caption. `features` is [photos, 49, features]."""
    encode = model.vocabulary.encode
    captions = [(index, encode(caption)) for index, photo in enumerate(photos) for caption in photo.captions]
    logits, targets, _ = teacher_force(model.decoder, features, captions)
    return nn.functional.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=label_smoothing)


def cross_entropy(label_smoothing: float) -> Objective:
    def mean_loss(model: CaptionModel, features: Tensor, own: Photos, batch: Photos) -> Tensor:
        return caption_loss(model.train(), features, own, label_smoothing) / count_words(model, batch)

    return mean_loss
