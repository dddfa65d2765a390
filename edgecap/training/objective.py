"""The cross-entropy of captions given their photos."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.models.captioner import CaptionModel
from edgecap_runtime.vocabulary import START


def count_words(model: CaptionModel, photos: Sequence[CaptionedPhoto]) -> int:
    return sum(len(model.vocabulary.encode(caption)) for photo in photos for caption in photo.captions)


def caption_loss(
    model: CaptionModel, features: Tensor, photos: Sequence[CaptionedPhoto], label_smoothing: float = 0.0
) -> Tensor:
    """Summed over every word of every caption. `features` is [photos, 49, 2048]."""
    captions = [
        (index, model.vocabulary.encode(caption)) for index, photo in enumerate(photos) for caption in photo.captions
    ]
    captions.sort(key=lambda caption: -len(caption[1]))
    photo_of_caption = torch.tensor([index for index, _ in captions], device=features.device)
    previous = pack_sequence([torch.tensor([START, *words[:-1]]) for _, words in captions])
    previous = PackedSequence(previous.data.to(features.device), previous.batch_sizes)
    targets = pack_sequence([torch.tensor(words) for _, words in captions]).data.to(features.device)
    logits = model.decoder(features, photo_of_caption, previous)
    return nn.functional.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=label_smoothing)
