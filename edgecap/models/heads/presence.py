"""The presence head: which things a photo shows, and where. It reads the encoder's features, beside the decoder."""

import math

import torch
from torch import Tensor, nn

from edgecap.models.decoder import ChannelDropout
from edgecap.models.encoders import Encoder
from edgecap.models.graph import Graph
from edgecap.models.heads import Head
from edgecap_runtime.model.bundle import PRESENCE, Presence
from edgecap_runtime.model.vocabulary import Vocabulary

_WIDTH = 256
_FIRST_BIAS = -4.0  # most things are absent from most photos


class PresenceHead(Head):
    name, config_type = "presence", Presence
    config: Presence
    centre: Tensor

    def __init__(self, config: Presence, encoder: Encoder, vocabulary: Vocabulary) -> None:
        super().__init__(config, encoder, vocabulary)
        feature_width, things = encoder.feature_width, config.things
        self.project = nn.Linear(feature_width, _WIDTH)
        self.surroundings = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.norm = nn.LayerNorm(_WIDTH)
        self.locate = nn.Linear(_WIDTH, len(things))
        self.from_whole = nn.Linear(_WIDTH, len(things))
        # How often one caption names a thing that is there, as a logit. Only training uses it.
        self.mention_rate = nn.Parameter(torch.zeros(len(things)))
        self.register_buffer("centre", torch.zeros(feature_width))  # the average photo's mean feature
        self.feature_dropout, self.dropout = ChannelDropout(0.2), nn.Dropout(0.1)
        nn.init.constant_(self.locate.bias, _FIRST_BIAS)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """From [photos, regions, features], the logits for each photo [photos, things] and each of its regions."""
        regions = self.project(self.feature_dropout(features))
        hidden = torch.relu(self.norm(regions + self.surroundings(regions.mean(dim=1, keepdim=True))))
        maps = self.locate(hidden).float()  # [photos, regions, things]
        # One region is enough to show an object, while a place shows in all of them together.
        anywhere = maps.logsumexp(dim=1) - math.log(maps.shape[1]) / 2
        return anywhere + self.from_whole(self.dropout(hidden.mean(dim=1))), maps

    def detect(self, features: Tensor) -> dict[str, Tensor]:  # [regions, features]
        logits, maps = self(features[None])
        embedding = nn.functional.normalize(features.mean(dim=0) - self.centre, dim=0)
        return {"probabilities": logits[0].sigmoid(), "maps": maps[0].sigmoid(), "embedding": embedding}

    def graphs(self, features: Tensor) -> dict[str, Graph]:
        return {PRESENCE: Graph(self.detect, {"features": features}, int8=("project",), tolerance=0.15)}
