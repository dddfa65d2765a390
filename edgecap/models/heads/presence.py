"""The presence head: which things a photo shows, and where.

Each common thing has a row of weights, learned from captions and boxes. With an open vocabulary, every name also has
its vector in SigLIP 2's space, which a row only corrects.
"""

import math
from typing import NamedTuple

import msgspec
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from edgecap.models.decoder import ChannelDropout
from edgecap.models.encoders import Encoder
from edgecap.models.graph import Graph
from edgecap.models.heads import Head
from edgecap.models.heads.added_names import AddedNames
from edgecap.models.heads.open_vocabulary import OpenVocabulary
from edgecap.names import standard_lexicon
from edgecap_runtime.model.bundle import NAME_VECTORS, PHRASES, PRESENCE, Presence
from edgecap_runtime.model.lexicon import HAND
from edgecap_runtime.model.vocabulary import Vocabulary

_FIRST_BIAS = -4.0  # most things are absent from most photos
_MOST_HELD = 5  # a cap on a count, chosen on validation photos
_PLACE_WITH_A_HAND = -3.0  # a log-prior, likewise


class Addition(msgspec.Struct, frozen=True):
    """What one fine-tuning taught: the things that its photos show, and those that they are of."""

    names: list[str]
    subjects: list[str]
    confused: list[str] = []  # the subjects that a photo of another was taken for


class PresenceConfig(Presence, frozen=True):
    additions: tuple[Addition, ...] = ()


class Scores(NamedTuple):
    logits: Tensor  # [photos, rows]
    maps: Tensor  # [photos, regions, rows], as logits
    hidden: Tensor  # [photos, regions, width]
    centred: Tensor  # [photos, any]: the embedding, less the average photo's
    similarities: Tensor | None  # [photos, things]


class PresenceHead(Head):
    name = "presence"
    config_type = PresenceConfig
    config: PresenceConfig
    centre: Tensor
    held_prior: Tensor

    def __init__(self, config: PresenceConfig, encoder: Encoder, vocabulary: Vocabulary) -> None:
        super().__init__(config, encoder, vocabulary)
        rows = len(config.things)
        width = config.width
        self.project = nn.Linear(encoder.feature_width, width)
        self.surroundings = nn.Linear(width, width, bias=False)
        self.norm = nn.LayerNorm(width)
        self.locate = nn.Linear(width, rows)
        self.from_whole = nn.Linear(width, rows)
        # How often one caption names a thing that is there, as a logit. Only training uses it.
        self.mention_rate = nn.Parameter(torch.zeros(rows))
        self.register_buffer("centre", torch.zeros(encoder.feature_width))  # the average photo's mean feature
        self.feature_dropout = ChannelDropout(0.2)
        self.dropout = nn.Dropout(0.1)
        nn.init.constant_(self.locate.bias, _FIRST_BIAS)
        self.things = config.things
        self.open = None
        if config.open_vocabulary:
            table = standard_lexicon().things
            own = {each.name: replace(table.get(each.name, each), located=each.located) for each in config.things}
            self.things = [*own.values(), *(thing for name, thing in table.items() if name not in own)]
            self.open = OpenVocabulary(self.things, encoder, width)
            self.similarity_gain = nn.Parameter(torch.ones(rows))
            # With the wearer's hand in view, the subject is likelier a thing that hands hold than the room around it.
            counts = torch.tensor([min(config.held.get(each.name, 0), _MOST_HELD) for each in self.things])
            places = torch.tensor([each.place for each in self.things])
            self.register_buffer("held_prior", (2 * counts).log1p() + _PLACE_WITH_A_HAND * places, persistent=False)
            self._hand = list(own).index(HAND) if HAND in own and config.held else None
        self.added = nn.ModuleList(
            AddedNames(each.names, each.subjects, self.things, encoder.feature_width, each.confused)
            for each in config.additions
        )

    @property
    def runtime_config(self) -> Presence:
        config = msgspec.convert(msgspec.structs.asdict(self.config), Presence)
        return replace(config, things=self.things, rows=len(config.things)) if self.open else config

    def hidden(self, features: Tensor) -> Tensor:
        regions = self.project(self.feature_dropout(features))
        return torch.relu(self.norm(regions + self.surroundings(regions.mean(dim=1, keepdim=True))))

    def forward(self, features: Tensor) -> Scores:  # [photos, regions, features]
        hidden = self.hidden(features)
        maps = self.locate(hidden).float()
        # One region is enough to show an object, while a place shows in all of them together.
        logits = maps.logsumexp(dim=1) - math.log(maps.shape[1]) / 2 + self.from_whole(self.dropout(hidden.mean(dim=1)))
        if not self.open:
            return Scores(logits, maps, hidden, features.mean(dim=1) - self.centre, None)
        centred = self.open.centred(features, hidden)
        with torch.autocast(features.device.type, enabled=False):  # names differ in the third decimal
            similarities = centred @ self.open.names.table.T
        similar = self.open.signals(similarities, similarities)[0][:, : logits.shape[1]]
        return Scores(logits + 2 * self.similarity_gain * similar, maps, hidden, centred, similarities)

    def detect(self, features: Tensor) -> dict[str, Tensor]:  # [regions, features]
        logits, maps, _, centred, similarities = self(features[None])
        outputs = {"maps": maps[0].sigmoid(), "embedding": nn.functional.normalize(centred[0], dim=0)}
        if self.open:
            subject = self.open.subject(similarities)
            logits = torch.cat([logits, self.open.presence_logits(similarities, subject)[:, logits.shape[1] :]], dim=1)
            if self._hand is not None:
                subject = self.open.subject(similarities, logits[0, self._hand].sigmoid() * self.held_prior)
            outputs["subject"] = subject[0]
        probabilities = logits[0].sigmoid()
        for added in self.added:
            present, own_subject, neither = added(features, [each for each in self.added if each is not added])
            probabilities = torch.maximum(probabilities, present)
            outputs["subject"] = own_subject + neither * outputs["subject"]
        return {"probabilities": probabilities, **outputs}

    def graphs(self, features: Tensor) -> dict[str, Graph]:
        graphs = {PRESENCE: Graph(self.detect, {"features": features}, int8=("project",), tolerance=0.15)}
        if vocabulary := self.open:

            def score(features: Tensor, vectors: Tensor) -> dict[str, Tensor]:
                return vocabulary.score_phrases(features[None], self.hidden(features[None]), vectors)

            columns = torch.arange(8, device=features.device)
            inputs = {"features": features, "vectors": vocabulary.names.table[-8:]}
            graphs[PHRASES] = Graph(score, inputs, ("vectors",), "phrases", ("project",), tolerance=0.15)
            graphs[NAME_VECTORS] = Graph(vocabulary.names, {"columns": columns}, ("columns",), "names", ("open.names",))
        return graphs
