"""The decoder of Tang et al.: for each word, soft attention over the regions (Xu et al. 2015), then a Mogrifier LSTM
(Melis, Kocisky and Blunsom 2020).
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from edgecap.models.config import DecoderShape, ModelConfig


class SoftAttention(nn.Module):
    """e_i = v . tanh(K a_i + Q q);  alpha = softmax(e);  z = sum_i alpha_i a_i"""

    def __init__(self, region_width: int, query_width: int, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(region_width, width)  # K a_i is the same at every word, so callers keep it
        self.query = nn.Linear(query_width, width, bias=False)
        self.energy = nn.Linear(width, 1, bias=False)

    def forward(
        self, regions: Tensor, keys: Tensor, query: Tensor, is_real: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`regions` and `keys` are [photos, 49, width]. `query` has the same number of rows for each photo."""
        queries = self.query(query).view(len(keys), -1, 1, keys.shape[2])
        e = self.energy((keys[:, None] + queries).tanh_()).squeeze(3)  # [photos, captions of each, 49]
        if is_real is not None:  # [photos, regions]: false for padding
            e = e.masked_fill(~is_real[:, None], -torch.inf)
        alpha = torch.softmax(e, dim=2)
        return (alpha @ regions).flatten(0, 1), alpha.flatten(0, 1)


class LowRank(nn.Module):
    """A matrix stored as the product of two thin ones. It starts at zero, where its round changes nothing."""

    def __init__(self, in_width: int, out_width: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Linear(in_width, rank, bias=False)
        self.up = nn.Linear(rank, out_width, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.up(self.down(x))


class MogrifierLSTMCell(nn.Module):
    """An LSTM whose input and state gate each other before the step. With no rounds it is a plain LSTM."""

    def __init__(self, input_width: int, width: int, rounds: int, rank: int) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(
            LowRank(width, input_width, rank) if number % 2 else LowRank(input_width, width, rank)
            for number in range(1, rounds + 1)
        )
        self.gates = nn.Linear(input_width + width, 4 * width)

    def mogrify(self, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        for number, matrix in enumerate(self.rounds, start=1):
            if number % 2:
                x = 2 * torch.sigmoid(matrix(h)) * x  # equation 1, with Q
            else:
                h = 2 * torch.sigmoid(matrix(x)) * h  # equation 2, with R
        return x, h

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        i, f, o, g = self.gates(torch.cat(self.mogrify(x, h), dim=1)).chunk(4, dim=1)  # each [captions, width]
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        return torch.sigmoid(o) * torch.tanh(c), c


class DecoderState(NamedTuple):
    """What was computed once for each photo, and the state of the captions being written about them.

    Each photo has the same number of captions, and they follow one another.
    """

    regions: Tensor  # [photos, 49, width]
    keys: Tensor  # [photos, 49, attention_width]
    hidden: Tensor  # [captions, width]
    cell: Tensor

    def with_captions(self, rows: Tensor) -> "DecoderState":
        return self._replace(hidden=self.hidden[rows], cell=self.cell[rows])


class Decoder(nn.Module):
    def __init__(self, width: int, vocabulary_size: int) -> None:
        super().__init__()
        # One table reads words in and scores them on the way out (Press and Wolf 2017).
        self.embedding = nn.Parameter(torch.randn(vocabulary_size, width) * width**-0.5)
        self.word_bias = nn.Parameter(torch.zeros(vocabulary_size))
        self.embedding_gain = width**0.5 / 2  # brings words to the size of the regions beside them
        self.readout = nn.Linear(2 * width, width)
        self.dropout = nn.Dropout(0.0)  # the trainer sets both rates
        self.feature_dropout = nn.Dropout(0.0)

    def look(self, features: Tensor) -> DecoderState:  # [photos, 49, features]
        raise NotImplementedError

    def step(self, scene: DecoderState, word: Tensor) -> tuple[DecoderState, Tensor, Tensor]:
        """Read one embedded word. Returns the new state, what was seen, and the attention [captions, 49]."""
        raise NotImplementedError

    def drop_channels(self, features: Tensor) -> Tensor:
        """Whole channels, since neighbouring regions are too alike for single values to be missed."""
        return features * self.feature_dropout(torch.ones_like(features[:, :1])) if self.training else features

    def embed(self, words: Tensor) -> Tensor:
        return self.dropout(nn.functional.embedding(words, self.embedding) * self.embedding_gain)

    def logits(self, hidden: Tensor, seen: Tensor) -> Tensor:
        """The deep output layer of Xu et al. 2015, equation 7. Returns [captions, vocabulary]."""
        summary = torch.tanh(self.readout(torch.cat([self.dropout(hidden), seen], dim=1)))
        return nn.functional.linear(self.dropout(summary), self.embedding, self.word_bias)

    def forward(self, features: Tensor, photo_of_caption: Tensor, previous_words: PackedSequence) -> Tensor:
        """Teacher forcing, longest caption first. Returns logits in the order of `previous_words.data`."""
        scene = DecoderState(*(part.index_select(0, photo_of_caption) for part in self.look(features)))
        words = self.embed(previous_words.data).to(scene.regions.dtype)
        hiddens, seens = [], []
        for word in words.split(previous_words.batch_sizes.tolist()):
            if len(word) < len(scene.hidden):  # captions that have ended drop out
                scene = DecoderState(*(part[: len(word)] for part in scene))
            scene, seen, _ = self.step(scene, word)
            hiddens.append(scene.hidden)
            seens.append(seen)
        return self.logits(torch.cat(hiddens), torch.cat(seens))

    @torch.no_grad()
    def grow_vocabulary(self, size: int) -> None:
        """Add words that start as average ones, with enough noise to tell them apart."""
        added = size - len(self.embedding)
        rows = self.embedding.mean(dim=0) + torch.randn(added, self.embedding.shape[1]) * self.embedding.std()
        self.embedding = nn.Parameter(torch.cat([self.embedding, rows]))
        self.word_bias = nn.Parameter(torch.cat([self.word_bias, self.word_bias.mean().expand(added)]))


class AttentionDecoder(Decoder):
    def __init__(self, config: ModelConfig | DecoderShape, vocabulary_size: int) -> None:
        width = config.width
        super().__init__(width, vocabulary_size)
        self.config = config
        self.project_region = nn.Linear(config.feature_width, width)
        self.project_whole = nn.Linear(config.feature_width, width)
        self.position = nn.Parameter(torch.zeros(config.region_count, width))
        self.region_norm = nn.LayerNorm(width)
        self.first_state = nn.Linear(width, 2 * width)
        self.attention = SoftAttention(width, 2 * width, config.attention_width)
        self.lstm = MogrifierLSTMCell(2 * width, width, config.mogrifier_rounds, config.mogrifier_rank)

    def look(self, features: Tensor) -> DecoderState:
        features = self.drop_channels(features)
        whole = self.project_whole(features.mean(dim=1, keepdim=True))  # tells each region its surroundings
        regions = self.project_region(features) + whole
        regions = torch.relu(self.region_norm(regions + self.position.to(regions.dtype)))
        hidden, cell = torch.tanh(self.first_state(regions.mean(dim=1))).chunk(2, dim=1)
        return DecoderState(regions, self.attention.key(regions), hidden, cell)

    def step(self, scene: DecoderState, word: Tensor) -> tuple[DecoderState, Tensor, Tensor]:
        seen, alpha = self.attention(scene.regions, scene.keys, torch.cat([word, scene.hidden], dim=1))
        seen = self.dropout(seen)
        hidden, cell = self.lstm(torch.cat([word, seen], dim=1), scene.hidden, scene.cell)
        return scene._replace(hidden=hidden, cell=cell), seen, alpha
