"""Three sentence encoders and three distances (Yang 2018), on word vectors that stay fixed."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import msgspec
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from edgecap.models.decoder import SoftAttention
from edgecap.research.text.word_vectors import WordVectors
from edgecap_runtime.model.vocabulary import tokenise

Encoder = Literal["bag", "birnn", "gru"]
Distance = Literal["cosine", "perceptron", "attention"]
_WIDTH, _LONGEST = 128, 40
_MATCH_LEVELS = (1.0, 0.8, 0.6, 0.4, 0.2)  # cosines of a word with its nearest in the other sentence
_SIMILARITIES = 2 + 2 * (len(_MATCH_LEVELS) + 3) + 2


class PairSettings(msgspec.Struct, tag_field="task", tag="sentence-pairs"):
    kind: str  # of the data
    encoder: Encoder
    distance: Distance
    word_vectors: str  # their folder
    validation: float = 0.0


class Sentences(NamedTuple):
    vectors: Tensor  # [sentences, longest, width]
    rarity: Tensor  # [sentences, longest]
    is_word: Tensor


class WordTable:
    """The vectors of the words in some texts."""

    def __init__(self, word_vectors: WordVectors, texts: Iterable[str], device: torch.device) -> None:
        self._rows: dict[str, int] = {}
        self._ids = {
            text: torch.tensor(
                [self._rows.setdefault(word, len(self._rows)) for word in tokenise(text)[:_LONGEST] or ["."]]
            )
            for text in texts
        }
        self.vectors = word_vectors.of(list(self._rows)).to(device)
        self._rarity = rarity(word_vectors.text_model.pieces(list(self._rows))).to(device)

    def __call__(self, texts: Sequence[str]) -> Sentences:
        ids = pad_sequence([self._ids[text] for text in texts], batch_first=True, padding_value=-1).to(
            self._rarity.device
        )
        return Sentences(self.vectors[ids], self._rarity[ids], ids >= 0)


def rarity(pieces: Sequence[Sequence[int]]) -> Tensor:
    """From 0 for "the" to 1 and over. BERT numbers its words by frequency, from about 2,000, and splits rare ones."""
    return torch.tensor([math.log(max(max(ids) - 1995, 2)) / 10 + 0.1 * min(len(ids) - 1, 2) for ids in pieces])


class _Encoded(NamedTuple):
    steps: Tensor  # [sentences, longest, width]
    pooled: Tensor
    weights: Tensor  # of the words; they add up to 1


class PairModel(nn.Module):
    def __init__(self, word_width: int, encoder: Encoder, distance: Distance) -> None:
        super().__init__()
        self.weigh = nn.Linear(word_width, 1, bias=False)
        self.rarity_gain = nn.Parameter(torch.tensor(2.0))
        nn.init.zeros_(self.weigh.weight)
        self.narrow = nn.Linear(word_width, _WIDTH)
        nn.init.orthogonal_(self.narrow.weight, gain=word_width**0.5 / 2)
        self.recurrent: nn.RNNBase | None = None
        if encoder == "birnn":
            self.recurrent = nn.RNN(_WIDTH, _WIDTH // 2, batch_first=True, bidirectional=True)
        elif encoder == "gru":
            self.recurrent = nn.GRU(_WIDTH, _WIDTH, batch_first=True)
        self.attention = SoftAttention(_WIDTH, _WIDTH, 64) if distance == "attention" else None
        self.from_cosine = nn.Linear(1, 1) if distance == "cosine" else None
        if self.from_cosine:
            nn.init.ones_(self.from_cosine.weight)
        else:
            self.from_vectors = nn.Linear(_WIDTH * (5 if self.attention else 3), 64)
            self.from_similarities = nn.Linear(_SIMILARITIES, 64, bias=False)
            self.output = nn.Linear(64, 1)
        self.dropout = nn.Dropout(0.0)  # the trainer sets the rate

    def forward(self, first: Sentences, second: Sentences) -> Tensor:
        """A number for each pair: a logit or an estimate, as the task has it."""
        a, b = self._encode(first), self._encode(second)
        cosine = torch.cosine_similarity(a.pooled, b.pooled)[:, None]
        if self.from_cosine:
            return self.from_cosine(5 * cosine - 2.5).squeeze(1)
        parts = [a.pooled + b.pooled, (a.pooled - b.pooled).abs(), a.pooled * b.pooled]
        if self.attention:  # each sentence's pooled vector attends over the other's steps
            of_a, of_b = self._attend(a, first, b.pooled), self._attend(b, second, a.pooled)
            parts += [(of_a - of_b).abs(), of_a * of_b]
        similarities = torch.cat([cosine, *_word_similarities(first, second, a.weights, b.weights)], dim=1)
        hidden = self.from_vectors(self.dropout(torch.cat(parts, dim=1))) / 4 + self.from_similarities(4 * similarities)
        return self.output(torch.relu(hidden)).squeeze(1)

    def _encode(self, sentences: Sentences) -> _Encoded:
        importance = self.weigh(sentences.vectors).squeeze(2) + self.rarity_gain * sentences.rarity
        weights = importance.masked_fill(~sentences.is_word, -torch.inf).softmax(dim=1)
        steps = self.dropout(self.narrow(sentences.vectors))
        if self.recurrent:
            packed = pack_padded_sequence(steps, sentences.is_word.sum(dim=1).cpu(), True, enforce_sorted=False)
            steps, _ = pad_packed_sequence(self.recurrent(packed)[0], batch_first=True)
        return _Encoded(steps, (weights[:, None] @ steps).squeeze(1), weights)

    def _attend(self, encoded: _Encoded, sentences: Sentences, query: Tensor) -> Tensor:
        assert self.attention
        return self.attention(encoded.steps, self.attention.key(encoded.steps), query, sentences.is_word)[0]


def _word_similarities(first: Sentences, second: Sentences, *weights: Tensor) -> list[Tensor]:
    """How much of each sentence has a match in the other, and how long and how rare each is.

    The thesis gives its perceptron one similarity. With a twentieth of its data, that does not teach it to match words.
    """
    cosines = first.vectors @ second.vectors.mT  # [pairs, first's words, second's words]
    levels = torch.tensor(_MATCH_LEVELS, device=cosines.device)
    sides = []
    for own, other, weight, table in ((first, second, weights[0], cosines), (second, first, weights[1], cosines.mT)):
        nearest = table.masked_fill(~other.is_word[:, None], -1).amax(dim=2, keepdim=True)
        matches = torch.cat([(-(((nearest - levels) / 0.15) ** 2)).exp(), nearest], dim=2)
        length = own.is_word.sum(dim=1, keepdim=True)
        mean_rarity = (own.rarity * own.is_word).sum(dim=1, keepdim=True) / length
        sides.append(
            torch.cat([(weight[:, None] @ matches).squeeze(1), length.log() / 2 - 1, 2 * mean_rarity - 1], dim=1)
        )
    bags = [(weight[:, None] @ each.vectors).squeeze(1) for weight, each in zip(weights, (first, second), strict=True)]
    return [torch.cosine_similarity(bags[0], bags[1])[:, None], *sides, (sides[0] - sides[1])[:, -2:].abs()]
