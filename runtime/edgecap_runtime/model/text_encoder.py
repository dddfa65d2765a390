"""Puts a phrase in the space of the photos' embeddings, with SigLIP 2's text tower."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.backends.onnxruntime import open_graph
from edgecap_runtime.model.bundle import TEXT_GRAPH, TEXT_TOKENISER

TOKENS = 64  # it was trained on texts padded to this length
_CHARACTERS = "a-z0-9.,' "


def prompt(phrase: str) -> str:
    return f"a photo of {phrase}."


class Tokeniser:
    def __init__(self, file: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        self._pieces = SentencePieceProcessor(model_file=str(file))

    def __call__(self, text: str) -> list[int]:
        ids = self._pieces.encode(" ".join(re.sub(f"[^{_CHARACTERS}]", " ", text.lower()).split()))[: TOKENS - 1]
        return [*ids, self._pieces.eos_id(), *[self._pieces.pad_id()] * (TOKENS - 1 - len(ids))]

    def possible_ids(self) -> list[int]:
        pieces = self._pieces.id_to_piece(list(range(len(self._pieces))))
        plain = [index for index, piece in enumerate(pieces) if re.fullmatch(f"[{_CHARACTERS}\u2581]+", piece)]
        return [self._pieces.pad_id(), self._pieces.eos_id(), *plain]


def encode_phrases(folder: Path, phrases: Sequence[str]) -> Floats:
    """Unit vectors, [phrases, 768]. The tower is large and seldom needed, so it is not kept in memory."""
    tokeniser = Tokeniser(folder / TEXT_TOKENISER)
    tower = open_graph(folder / TEXT_GRAPH)
    return np.concatenate([tower(np.array([tokeniser(prompt(phrase))]))[0] for phrase in phrases])
