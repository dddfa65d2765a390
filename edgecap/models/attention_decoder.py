"""The decoder of Tang et al.: attention over the regions, then a Mogrifier LSTM, for each word."""

import torch
from torch import Tensor, nn

from edgecap.models.attention import SoftAttention
from edgecap.models.config import DecoderShape, ModelConfig
from edgecap.models.decoder import Decoder, Scene
from edgecap.models.mogrifier import MogrifierLSTMCell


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

    def look(self, features: Tensor) -> Scene:
        features = self.drop_channels(features)
        whole = self.project_whole(features.mean(dim=1, keepdim=True))  # tells each region its surroundings
        regions = self.project_region(features) + whole
        regions = torch.relu(self.region_norm(regions + self.position.to(regions.dtype)))
        hidden, cell = torch.tanh(self.first_state(regions.mean(dim=1))).chunk(2, dim=1)
        return Scene(regions, self.attention.key(regions), hidden, cell)

    def step(self, scene: Scene, word: Tensor) -> tuple[Scene, Tensor, Tensor]:
        seen, alpha = self.attention(scene.regions, scene.keys, torch.cat([word, scene.hidden], dim=1))
        seen = self.dropout(seen)
        hidden, cell = self.lstm(torch.cat([word, seen], dim=1), scene.hidden, scene.cell)
        return scene._replace(hidden=hidden, cell=cell), seen, alpha
