"""How alike two sentences are in meaning: the cosine of their bags of word vectors."""

import os
import zlib
from pathlib import Path

import msgspec
import numpy as np

from edgecap.research.model_folder import SIMILARITY, read_model
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.vocabulary import tokenise

MAX_CHARACTERS = 10_000


class SimilaritySettings(msgspec.Struct, tag_field="task", tag="similarity"):
    unknown_length: float  # of the vector that stands in for a word that the model lacks
    validation: float = 0.0


class Similarity:
    def __init__(self, folder: str | os.PathLike[str] = SIMILARITY) -> None:
        settings, words, tensors = read_model(Path(folder), SimilaritySettings)
        self._rows = {word: row for row, word in enumerate(words)}
        self._vectors = tensors["vectors"]
        self._unknown_length = settings.unknown_length

    def knows_any(self, text: str) -> bool:
        return any(word in self._rows for word in tokenise(text))

    def score(self, one: str, other: str) -> float:
        """1 for the same meaning, and near 0 for unrelated ones. The order of the words plays no part."""
        return float(np.clip(self._embed(one, "first") @ self._embed(other, "second"), -1, 1))

    def _embed(self, text: str, which: str) -> Floats:
        if len(text) > MAX_CHARACTERS:
            raise EdgecapError(f"The {which} text is over the limit of {MAX_CHARACTERS} characters.", "Shorten it.")
        if not (words := tokenise(text)):
            raise EdgecapError(f"The {which} text has no words.", "Give two sentences.")
        if not (rows := [self._rows[word] for word in words if word in self._rows]):
            raise EdgecapError(f"The model knows no word of the {which} text.", "Check the spelling; it knows English.")
        total = self._vectors[rows].sum(axis=0, dtype=np.float32)
        for word in words:
            if word not in self._rows:  # a direction of its own, so that it matches itself and nothing else
                direction = np.random.default_rng(zlib.crc32(word.encode())).standard_normal(len(total), np.float32)
                total += direction * self._unknown_length / np.linalg.norm(direction)
        return total / np.linalg.norm(total)
