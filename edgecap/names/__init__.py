"""The table of names that edgecap can say, and each one's vector in SigLIP 2's space. Needs no PyTorch."""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import safe_open

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en import names
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.lexicon import Lexicon, Thing

TABLE = names.TABLE
VECTORS = Path(__file__).with_name("vectors.safetensors")


@cache
def standard_lexicon() -> Lexicon:
    things = [
        Thing(name, names.phrases_of(name), each.box, each.shown_by, each.place, each.vague, broader=each.broader)
        for name, each in names.entries().items()
    ]
    return Lexicon(things)


def keys_checksum() -> str:
    return hashlib.sha256("\n".join(standard_lexicon().things).encode()).hexdigest()


@cache
def name_vectors() -> dict[str, Floats]:
    with safe_open(VECTORS, "np") as file:
        if file.metadata()["keys"] != keys_checksum():
            raise EdgecapError(f"{TABLE} has names that {VECTORS.name} lacks.", "Run recipes/wearer/name_vectors.py.")
        return dict(zip(standard_lexicon().things, file.get_tensor("vectors").astype(np.float32), strict=True))
