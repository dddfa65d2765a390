"""Scores any name against a photo, in the space that SigLIP 2 shares between photos and text.

SigLIP 2's own encoder gives the photo's embedding. For any other encoder it is distilled from SigLIP 2's.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from edgecap.models.encoders import Encoder
from edgecap.names import name_vectors
from edgecap_runtime.model.lexicon import OWN_BODY, Lexicon, Thing

WIDTH = 768
TEMPERATURE = 0.01  # SigLIP 2's own, near enough
_GAIN = 20  # brings similarities near 1
MEAN_SHARE = 0.5  # of the average photo's similarity with a name, which the subject's logits keep


class NameVectors(nn.Module):
    """Not stored in a checkpoint, so that every model gains when the table does."""

    table: Tensor

    def __init__(self, things: Sequence[Thing]) -> None:
        super().__init__()
        vectors = name_vectors()
        absent = np.zeros(WIDTH, np.float32)
        rows = np.stack([vectors.get(thing.name, absent) for thing in things])
        self.register_buffer("table", torch.from_numpy(rows), persistent=False)

    def forward(self, columns: Tensor) -> dict[str, Tensor]:
        return {"vectors": nn.functional.embedding(columns, self.table)}


class OpenVocabulary(nn.Module):
    mean: Tensor
    temperature: Tensor
    curve: Tensor
    not_subject: Tensor
    order: Tensor
    starts: Tensor
    ends: Tensor

    def __init__(self, things: Sequence[Thing], encoder: Encoder, hidden_width: int) -> None:
        super().__init__()
        self.names = NameVectors(things)
        self.embed = nn.Linear(hidden_width, WIDTH)
        self.embed.weight.data *= 0.1
        self.map_curve = nn.Parameter(torch.tensor([-4.0, 1.0]))
        self.register_buffer("mean", torch.zeros(WIDTH))  # the average photo's embedding
        # These two are fitted on validation photos. The curve's weights are an intercept and one for each signal.
        self.register_buffer("temperature", torch.tensor([TEMPERATURE]))
        self.register_buffer("curve", torch.tensor([0.0, 2.0, 0.5]))
        self._own_embedding = encoder.embedding_of if encoder.embedding_width == WIDTH else None

        lexicon = Lexicon(things)
        columns = {thing.name: column for column, thing in enumerate(things)}
        # People have a check of their own, and what a hand holds matters more than the hand.
        excluded = [
            name not in name_vectors() or name in OWN_BODY or lexicon.names_a_person([name]) for name in columns
        ]
        # In this order a name's narrower ones follow it, so a running sum gives the total of every branch.
        paths = sorted(lexicon.lineage(name)[::-1] for name in columns)
        starts = [0] * len(things)
        ends = [0] * len(things)
        for position, path in enumerate(paths):
            starts[columns[path[-1]]] = position
            for name in path:
                ends[columns[name]] = position + 1
        order = [columns[path[-1]] for path in paths]
        for key, values in {"order": order, "starts": starts, "ends": ends, "not_subject": excluded}.items():
            self.register_buffer(key, torch.tensor(values), persistent=False)

    def distilled(self, hidden: Tensor) -> Tensor:
        """From [photos, regions, width] to the embedding less `mean`. It is shorter where the encoder is unsure."""
        return self.embed(hidden.mean(dim=1)).float() / _GAIN

    def centred(self, features: Tensor, hidden: Tensor) -> Tensor:
        return self._own_embedding(features) - self.mean if self._own_embedding else self.distilled(hidden)

    def subject_logits(self, similarities: Tensor, vectors: Tensor) -> Tensor:
        """`similarities` are of centred embeddings with `vectors`, [photos, names]."""
        return (similarities + MEAN_SHARE * (vectors * self.mean).sum(dim=1)) / self.temperature

    def table_logits(self, similarities: Tensor) -> Tensor:
        return self.subject_logits(similarities, self.names.table) - 1e4 * self.not_subject

    def subject(self, similarities: Tensor, log_prior: Tensor | float = 0.0) -> Tensor:
        """The probability that each name, or a narrower one, is the subject: [photos, names]."""
        shares = (self.table_logits(similarities) + log_prior).softmax(dim=1)
        totals = nn.functional.pad(shares.index_select(1, self.order).cumsum(dim=1), (1, 0))
        return totals.index_select(1, self.ends) - totals.index_select(1, self.starts)

    def signals(self, similarities: Tensor, subject: Tensor) -> list[Tensor]:
        return [_GAIN * similarities, subject.clamp(min=1e-4).log()]

    def presence_logits(self, similarities: Tensor, subject: Tensor) -> Tensor:
        similar, chosen = self.signals(similarities, subject)
        return self.curve[0] + self.curve[1] * similar + self.curve[2] * chosen

    def map_logits(self, hidden: Tensor, vectors: Tensor) -> Tensor:
        """A class activation map for each vector, [photos, regions, vectors]. Boxes sharpen it for every name."""
        maps = (hidden @ (vectors @ self.embed.weight).T).float()
        return self.map_curve[0] + self.map_curve[1] * maps

    def score_phrases(self, features: Tensor, hidden: Tensor, vectors: Tensor) -> dict[str, Tensor]:
        """For one photo. Each phrase competes with the table's names to be the subject."""
        centred = self.centred(features, hidden)
        similarities = centred @ vectors.T
        logits = self.subject_logits(similarities, vectors)
        others = self.table_logits(centred @ self.names.table.T)
        subject = (logits - others.logsumexp(dim=1, keepdim=True) + math.log(2)).sigmoid()
        return {
            "probabilities": self.presence_logits(similarities, subject)[0].sigmoid(),
            "similarities": similarities[0],
            "maps": self.map_logits(hidden, vectors)[0].sigmoid().T,
        }
