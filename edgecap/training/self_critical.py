"""Self-critical sequence training (Rennie et al. 2017): make the model's better samples likelier than its worse.

A sample's baseline is the mean of the photo's samples (Luo 2020), which saves the greedy pass.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.models.captioner import CaptionModel
from edgecap.training.objective import teacher_force
from edgecap.training.reward import Reward
from edgecap_runtime.backends import BANNED_SCORE
from edgecap_runtime.vocabulary import END, MAX_WORDS, START, UNKNOWN

_SAMPLES = 5
# Label smoothing leaves a tenth of the probability on nonsense. Below 1, samples are like what the search finds.
_TEMPERATURE = 0.7
_PHOTOS_FOR_WEIGHTS = 5000  # bounds the memory of the n-gram table


class SelfCritical:
    def __init__(self, photos: Sequence[CaptionedPhoto]) -> None:
        self._reward = Reward([photo.captions for photo in photos[:_PHOTOS_FOR_WEIGHTS]])

    def __call__(
        self, model: CaptionModel, features: Tensor, own: Sequence[CaptionedPhoto], batch: Sequence[CaptionedPhoto]
    ) -> Tensor:
        """Its value is minus the mean reward, and its gradient is the policy's."""
        model.eval()  # dropout would score the samples under another model than the one that drew them
        earned, advantages = 0.0, defaultdict[tuple[int, tuple[int, ...]], float](float)
        for index, (photo, samples) in enumerate(zip(own, _sample(model, features), strict=True)):
            texts = [model.vocabulary.decode(words).split() for words in samples]
            rewards = torch.tensor(self._reward(texts, photo.captions))
            earned += float(rewards.sum())
            for words, advantage in zip(samples, (rewards - rewards.mean()).tolist(), strict=True):
                advantages[index, words] += advantage  # twins are scored once
        torch.clear_autocast_cache()  # or the loss would get the weights that sampling cast, which carry no gradient
        forced = teacher_force(model.decoder, features, list(advantages))
        surprise = nn.functional.cross_entropy(_policy(forced.logits), forced.targets, reduction="none")
        loss = (surprise * surprise.new_tensor(list(advantages.values()))[forced.caption_of_word]).sum()
        return (loss - loss.detach() - earned) / (len(batch) * _SAMPLES)


def _policy(logits: Tensor) -> Tensor:
    logits = logits.float() / _TEMPERATURE
    logits[:, [START, UNKNOWN]] = BANNED_SCORE
    return logits


@torch.no_grad()
def _sample(model: CaptionModel, features: Tensor) -> list[list[tuple[int, ...]]]:
    """For each photo, its samples' words, with END if they ended."""
    decoder = model.decoder
    photo_of_sample = torch.arange(len(features), device=features.device).repeat_interleave(_SAMPLES)
    scene, word = decoder.look(features).with_captions(photo_of_sample), torch.full_like(photo_of_sample, START)
    words: list[Tensor] = []
    has_ended = torch.zeros_like(word, dtype=torch.bool)
    while len(words) <= MAX_WORDS and not has_ended.all():
        scene, seen, _ = decoder.step(scene, decoder.embed(word))
        # One random number a caption: torch.multinomial draws one for every word of the vocabulary.
        running = _policy(decoder.logits(scene.hidden, seen)).softmax(dim=1).cumsum(dim=1)
        word = torch.searchsorted(running, (1 - torch.rand_like(running[:, -1:])) * running[:, -1:]).squeeze(1)
        words.append(word)
        has_ended |= word == END
    rows = [tuple(row[: row.index(END) + 1] if END in row else row) for row in torch.stack(words, dim=1).tolist()]
    return [rows[start : start + _SAMPLES] for start in range(0, len(rows), _SAMPLES)]
