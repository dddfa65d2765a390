"""Multimodal word vectors (Yang 2018): a word's text vector, with what photos of it show added by attention."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec
import torch
from torch import Tensor, nn

from edgecap.research.model_folder import read_model
from edgecap.research.text.bert import Bert

Kind = Literal["text", "concatenated", "fused"]
_LAYERS, _TEMPERATURE = 2, 0.04
SIGHT_WEIGHT = 0.8  # the length of what is added to a text vector of length 1


class AttentionFusion(nn.Module):
    """u_0 = t;  alpha_p = softmax_i((Q_k u_k-1 + c_p) . r_pi);  u_k = u_k-1 + sum_p sum_i alpha_pi r_pi

    The word attends over the regions i of each of its photos p. c_p is what the layer before found in its other
    photos. The thesis has no such term, but a few thousand words are too few to teach Q alone what each looks like.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.queries = nn.ModuleList(nn.Linear(width, width) for _ in range(_LAYERS))
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, text: Tensor, regions: Tensor) -> Tensor:
        """`text` is [words, width], and `regions` is [words, photos, regions, width], with zeros for no photo."""
        fused, found = text, regions.mean(dim=2)
        for query in self.queries:
            elsewhere = nn.functional.normalize(found.sum(dim=1, keepdim=True) - found, dim=2)
            scores = regions @ (query(fused)[:, None] + elsewhere)[..., None]
            found = ((scores / _TEMPERATURE).softmax(dim=2).mT @ regions).squeeze(2)
            fused = fused + nn.functional.normalize(found.sum(dim=1), dim=1) * SIGHT_WEIGHT / _LAYERS
        return fused


class WordVectorSettings(msgspec.Struct, tag_field="task", tag="word-vectors"):
    text_model: str


class WordVectors:
    """A folder holds only what was seen of the words with photos. Text vectors come from the text model."""

    def __init__(self, folder: Path) -> None:
        settings, words, tensors = read_model(folder, WordVectorSettings)
        self.text_model = Bert(settings.text_model)
        self.with_photos = {word: row for row, word in enumerate(words)}
        self._tensors = {name: torch.from_numpy(tensor).float() for name, tensor in tensors.items()}

    def of(self, words: Sequence[str], kind: Kind = "fused") -> Tensor:
        return self.join(words, self.text(words), kind)

    def text(self, words: Sequence[str]) -> Tensor:
        """Centred, since all single words share a large part of their vectors."""
        return nn.functional.normalize(self.text_model.encode(words) - self._tensors["text_centre"], dim=1)

    def join(self, words: Sequence[str], text: Tensor, kind: Kind) -> Tensor:
        """Unit vectors. A word with no photos keeps its text vector."""
        if kind == "text":
            return text
        rows = torch.tensor([self.with_photos.get(word, -1) for word in words])
        seen = self._tensors["attended" if kind == "fused" else "averaged"][rows] * (rows >= 0)[:, None]
        return nn.functional.normalize(text + seen if kind == "fused" else torch.cat([text, seen], dim=1), dim=1)
