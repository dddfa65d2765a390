"""The presence head: which things a photo shows, and where. It reads the encoder's features, beside the decoder."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.heads.presence import Curve
from edgecap_runtime.model.lexicon import Thing

_WIDTH = 256
_FIRST_BIAS = -4.0  # most things are absent from most photos


class PresenceHead(nn.Module):
    centre: Tensor

    def __init__(self, feature_width: int, things: Sequence[Thing]) -> None:
        super().__init__()
        self.things = list(things)
        self.curve = Curve()
        self.project = nn.Linear(feature_width, _WIDTH)
        self.surroundings = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.norm = nn.LayerNorm(_WIDTH)
        self.locate = nn.Linear(_WIDTH, len(things))
        self.from_whole = nn.Linear(_WIDTH, len(things))
        # How often one caption names a thing that is there, as a logit. Only training uses it.
        self.mention_rate = nn.Parameter(torch.zeros(len(things)))
        self.register_buffer("centre", torch.zeros(feature_width))  # the average photo's mean feature
        self.feature_dropout, self.dropout = nn.Dropout(0.2), nn.Dropout(0.1)
        nn.init.constant_(self.locate.bias, _FIRST_BIAS)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """From [photos, regions, features], the logits for each photo [photos, things] and each of its regions."""
        if self.training:
            features = features * self.feature_dropout(torch.ones_like(features[:, :1]))
        regions = self.project(features)
        hidden = torch.relu(self.norm(regions + self.surroundings(regions.mean(dim=1, keepdim=True))))
        maps = self.locate(hidden).float()  # [photos, regions, things]
        # One region is enough to show an object, while a place shows in all of them together.
        anywhere = maps.logsumexp(dim=1) - math.log(maps.shape[1]) / 2
        return anywhere + self.from_whole(self.dropout(hidden.mean(dim=1))), maps

    @torch.inference_mode()
    def inspect(self, features: Floats) -> list[Floats]:
        """What presence.onnx gives for one photo: chances, maps and the gist."""
        regions = torch.from_numpy(features).to(self.centre.device)
        logits, maps = self(regions[None])
        embedding = nn.functional.normalize(regions.mean(dim=0) - self.centre, dim=0)
        return [each.cpu().numpy() for each in (logits[0].sigmoid(), maps[0].sigmoid(), embedding)]

    @torch.no_grad()
    def with_things(self, things: Sequence[Thing]) -> "PresenceHead":
        """A copy that also has rows for those of `things` that are new."""
        merged = {thing.name: thing for thing in (*self.things, *things)}
        grown = PresenceHead(len(self.centre), list(merged.values())).to(self.centre.device)
        for old, new in zip(self.state_dict().values(), grown.state_dict().values(), strict=True):
            new[: len(old)] = old
        return grown
