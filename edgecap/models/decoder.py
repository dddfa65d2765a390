"""What every decoder shares: its words, and how it reads a batch of captions."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence


class Scene(NamedTuple):
    """What was computed once for each photo, and the state of the captions being written about them.

    Each photo has the same number of captions, and they follow one another.
    """

    regions: Tensor  # [photos, 49, width]
    keys: Tensor  # [photos, 49, attention_width]
    hidden: Tensor  # [captions, width]
    cell: Tensor

    def with_captions(self, rows: Tensor) -> "Scene":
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

    def look(self, features: Tensor) -> Scene:  # [photos, 49, features]
        raise NotImplementedError

    def step(self, scene: Scene, word: Tensor) -> tuple[Scene, Tensor, Tensor]:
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
        scene = Scene(*(part.index_select(0, photo_of_caption) for part in self.look(features)))
        words = self.embed(previous_words.data).to(scene.regions.dtype)
        hiddens, seens = [], []
        for word in words.split(previous_words.batch_sizes.tolist()):
            if len(word) < len(scene.hidden):  # captions that have ended drop out
                scene = Scene(*(part[: len(word)] for part in scene))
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
