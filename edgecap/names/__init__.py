"""The table of names that edgecap can say, and each one's vector in SigLIP 2's space. Needs no PyTorch."""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import safe_open

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.lexicon import WORDS_FOR_PEOPLE, Lexicon, Thing
from edgecap_runtime.system.files import read_toml

TABLE, VECTORS = Path(__file__).with_name("names.toml"), Path(__file__).with_name("vectors.safetensors")


@cache
def standard_lexicon() -> Lexicon:
    things = []
    for name, entry in read_toml(TABLE).items():
        written = [*entry.pop("words").split(", "), *sorted(WORDS_FOR_PEOPLE.get(name, ()))]
        phrases = dict.fromkeys(form for each in written for form in (each.rstrip("+"), each.replace("+", "s")))
        entry.pop("looks", None)
        things.append(Thing(name, tuple(phrases), shown_by=tuple(entry.pop("shown_by", ())), **entry))
    return Lexicon(things)


def keys_checksum() -> str:
    return hashlib.sha256("\n".join(standard_lexicon().things).encode()).hexdigest()


@cache
def name_vectors() -> dict[str, Floats]:
    with safe_open(VECTORS, "np") as file:
        if file.metadata()["keys"] != keys_checksum():
            raise EdgecapError(f"{TABLE} has names that {VECTORS.name} lacks.", "Run recipes/wearer/name_vectors.py.")
        return dict(zip(standard_lexicon().things, file.get_tensor("vectors").astype(np.float32), strict=True))
