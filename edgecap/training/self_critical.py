"""Self-critical sequence training (Rennie et al. 2017): make the model's better samples likelier than its worse.

A sample's baseline is the mean of the photo's samples (Luo 2020), which saves the greedy pass.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.models.captioner import CaptionModel
from edgecap.models.decoder import Decoder
from edgecap.training.objective import teacher_force
from edgecap.training.people import is_empty_room, names_a_person
from edgecap_runtime.language.en.words import DANGLING_WORDS
from edgecap_runtime.model.backends import BANNED_SCORE
from edgecap_runtime.model.vocabulary import END, SPECIAL_TOKENS, START, UNKNOWN, tokenise

_ORDERS = 4
_LENGTH_SIGMA = 6.0
END_MARK = SPECIAL_TOKENS[END]
Ngram = tuple[str, ...]


class _Vector(NamedTuple):
    weights: dict[Ngram, float]
    norms: list[float]  # one for each order
    length: int


def _ngrams(words: Sequence[str]) -> Counter[Ngram]:
    orders = range(1, _ORDERS + 1)
    return Counter(tuple(words[start : start + n]) for n in orders for start in range(len(words) - n + 1))


def _ended(caption: str) -> list[str]:
    """The end counts as a word. Without it, stopping at "a man on a" costs nothing and gains n-grams."""
    return [*tokenise(caption), END_MARK]


def is_well_formed(words: Sequence[str]) -> bool:
    """It ends, not in mid-phrase, and does not name a thing twice ("a cup of coffee and a cup of coffee")."""
    if len(words) < 2 or words[-1] != END_MARK or words[-2] in DANGLING_WORDS:
        return False
    named = [word for word in words if word not in DANGLING_WORDS]
    return len(set(named)) == len(named)


class Reward:
    def __init__(self, captions_of_photos: Sequence[Sequence[str]]) -> None:
        """An n-gram weighs more the fewer of these photos have it."""
        self._log_photos = math.log(len(captions_of_photos))
        self._photos_with: Counter[Ngram] = Counter()
        for captions in captions_of_photos:
            self._photos_with.update({ngram for caption in captions for ngram in _ngrams(_ended(caption))})

    def __call__(self, samples: Sequence[Sequence[str]], captions: Sequence[str]) -> list[float]:
        """For samples about one photo, each with END_MARK as its last word if it ended."""
        references = [self._vector(_ended(caption)) for caption in captions]
        is_empty = is_empty_room(captions)
        return [
            _cider(self._vector(words), references)
            if is_well_formed(words) and not (is_empty and names_a_person(" ".join(words)))
            else 0.0
            for words in samples
        ]

    def _vector(self, words: Sequence[str]) -> _Vector:
        weights = {}
        squares = [0.0] * _ORDERS
        for ngram, count in _ngrams(words).items():
            weights[ngram] = weight = count * (self._log_photos - math.log(self._photos_with.get(ngram, 1)))
            squares[len(ngram) - 1] += weight**2
        return _Vector(weights, list(map(math.sqrt, squares)), len(words))


def _cider(sample: _Vector, references: Sequence[_Vector]) -> float:
    total = 0.0
    for reference in references:
        penalty = math.exp(-((sample.length - reference.length) ** 2) / (2 * _LENGTH_SIGMA**2))
        for ngram, weight in sample.weights.items():
            if theirs := reference.weights.get(ngram):
                order = len(ngram) - 1
                total += penalty * min(weight, theirs) * theirs / (sample.norms[order] * reference.norms[order])
    return 10 * total / (_ORDERS * len(references))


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
        earned = 0.0
        advantages = defaultdict[tuple[int, tuple[int, ...]], float](float)
        drawn = sample(model.decoder, features, _SAMPLES, model.vocabulary.max_tokens)
        for index, (photo, samples) in enumerate(zip(own, drawn, strict=True)):
            texts = [[model.vocabulary.words[word] for word in words] for words in samples]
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
def sample(decoder: Decoder, features: Tensor, count: int, max_tokens: int) -> list[list[tuple[int, ...]]]:
    """For each photo, the words of `count` samples, with END if they ended."""
    photo_of_sample = torch.arange(len(features), device=features.device).repeat_interleave(count)
    state = decoder.init_state(features).with_captions(photo_of_sample)
    word = torch.full_like(photo_of_sample, START)
    words: list[Tensor] = []
    has_ended = torch.zeros_like(word, dtype=torch.bool)
    while len(words) <= max_tokens and not has_ended.all():
        state, context, _ = decoder.step(state, decoder.embed(word))
        # One random number a caption: torch.multinomial draws one for every word of the vocabulary.
        running = _policy(decoder.logits(state.hidden, context)).softmax(dim=1).cumsum(dim=1)
        word = torch.searchsorted(running, (1 - torch.rand_like(running[:, -1:])) * running[:, -1:]).squeeze(1)
        words.append(word)
        has_ended |= word == END
    rows = [tuple(row[: row.index(END) + 1] if END in row else row) for row in torch.stack(words, dim=1).tolist()]
    return [rows[start : start + count] for start in range(0, len(rows), count)]
