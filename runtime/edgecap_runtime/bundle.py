"""The bundle: two ONNX graphs and a manifest, which is all that the wearable needs."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.storage import read_versioned, sha256_of, to_json, write_folder

FORMAT_VERSION = 1
MANIFEST, ENCODER, DECODER_STEP = "manifest.json", "encoder.onnx", "decoder_step.onnx"
BUNDLE_FILES = (MANIFEST, ENCODER, DECODER_STEP)
Precision = Literal["int8", "fp32"]
_CURE = "Copy the bundle again, or make a new one with `edgecap export --int8`."


class Preprocessing(msgspec.Struct, frozen=True):
    size: int
    channels: Literal["bgr"] = "bgr"
    resize: Literal["squash-area"] = "squash-area"


class Parity(msgspec.Struct, frozen=True):
    """How closely the graphs followed PyTorch when they were exported."""

    photos: int
    region_similarity: float  # cosine, on the worst photo
    word_divergence: float  # Kullback-Leibler divergence of the next word, in nats, averaged over steps
    same_captions: int


class Description(msgspec.Struct, frozen=True):
    """What the manifest says about the graphs."""

    name: str
    precision: Precision
    preprocessing: Preprocessing
    parity: Parity
    vocabulary: list[str]


class _Manifest(msgspec.Struct):
    format_version: int
    checksums: dict[str, str]
    model: Description


@dataclass(frozen=True)
class Bundle:
    folder: Path
    model: Description


def is_bundle(folder: Path) -> bool:
    return any((folder / name).exists() for name in BUNDLE_FILES)


def write_bundle(folder: Path, model: Description, encoder: bytes, decoder_step: bytes) -> None:
    graphs = {ENCODER: encoder, DECODER_STEP: decoder_step}
    checksums = {name: hashlib.sha256(graph).hexdigest() for name, graph in graphs.items()}
    checksums["model"] = _checksum(msgspec.to_builtins(model))
    write_folder(folder, {**graphs, MANIFEST: to_json(_Manifest(FORMAT_VERSION, checksums, model))})


def open_bundle(folder: Path) -> Bundle:
    """Check every byte before use: a damaged graph or a shifted vocabulary would still make sentences."""
    for name in BUNDLE_FILES:
        if not (folder / name).is_file():
            raise EdgecapError(f"{folder} is not a whole bundle: it has no {name}. {_CURE}")
    manifest = read_versioned(folder / MANIFEST, _Manifest, FORMAT_VERSION, _CURE)
    found = {name: sha256_of(folder / name) for name in (ENCODER, DECODER_STEP)}
    # Hashed as stored, not as parsed, so that a field added in a later release leaves old checksums true.
    found["model"] = _checksum(msgspec.json.decode((folder / MANIFEST).read_bytes())["model"])
    for part, checksum in found.items():
        if manifest.checksums.get(part) != checksum:
            damaged = folder / (MANIFEST if part == "model" else part)
            raise EdgecapError(f"{damaged} is truncated or altered: its checksum is wrong. {_CURE}")
    return Bundle(folder, manifest.model)


def _checksum(description: object) -> str:
    return hashlib.sha256(msgspec.json.encode(description, order="sorted")).hexdigest()
