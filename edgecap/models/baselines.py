"""The two decoders without attention that Tang et al. compare theirs with. Both see the photo once, at the start.

They share our word table and output layer, so that a comparison differs only in how the photo and the past are read.
"""

import torch
from torch import Tensor, nn

from edgecap.models.decoder import Decoder, DecoderShape, DecoderState, MogrifierLSTMCell


class _WholePhotoDecoder(Decoder):
    def __init__(self, config: DecoderShape, vocabulary_size: int) -> None:
        super().__init__(config.width, vocabulary_size)
        self.region_count = config.region_count
        self.project_whole = nn.Sequential(nn.Linear(config.feature_width, config.width), nn.LayerNorm(config.width))
        self.readout = nn.Linear(config.width, config.width)

    def whole(self, features: Tensor) -> Tensor:  # [photos, width]
        return self.project_whole(self.feature_dropout(features.mean(dim=1, keepdim=True))).squeeze(1)

    def make_state(self, hidden: Tensor, cell: Tensor) -> DecoderState:
        no_regions = hidden.new_empty(len(hidden), 0, 0)
        return DecoderState(no_regions, no_regions, hidden, cell)

    def without_attention(self, state: DecoderState) -> tuple[DecoderState, Tensor, Tensor]:
        even = state.hidden.new_full((len(state.hidden), self.region_count), 1 / self.region_count)
        return state, state.hidden.new_empty(len(state.hidden), 0), even


class ShowAndTell(_WholePhotoDecoder):
    """NIC (Vinyals et al. 2015): an LSTM reads the photo as if it were the word before the first."""

    def __init__(self, config: DecoderShape, vocabulary_size: int) -> None:
        super().__init__(config, vocabulary_size)
        self.lstm = MogrifierLSTMCell(config.width, config.width, rounds=0, rank=1)

    def init_state(self, features: Tensor) -> DecoderState:
        photo = self.whole(features)
        return self.make_state(*self.lstm(photo, torch.zeros_like(photo), torch.zeros_like(photo)))

    def step(self, state: DecoderState, word: Tensor) -> tuple[DecoderState, Tensor, Tensor]:
        hidden, cell = self.lstm(word, state.hidden, state.cell)
        return self.without_attention(state._replace(hidden=hidden, cell=cell))


class MultimodalRnn(_WholePhotoDecoder):
    """Karpathy and Fei-Fei 2015: h = relu(W x + U h + b + photo), with the photo at the first step only."""

    def __init__(self, config: DecoderShape, vocabulary_size: int) -> None:
        super().__init__(config, vocabulary_size)
        self.recurrence = nn.Linear(2 * config.width, config.width)

    def init_state(self, features: Tensor) -> DecoderState:
        photo = self.whole(features)
        return self.make_state(torch.zeros_like(photo), photo)  # it has no cell, so that place carries the bias

    def step(self, state: DecoderState, word: Tensor) -> tuple[DecoderState, Tensor, Tensor]:
        hidden = torch.relu(self.recurrence(torch.cat([word, state.hidden], dim=1)) + state.cell)
        return self.without_attention(state._replace(hidden=hidden, cell=torch.zeros_like(hidden)))
