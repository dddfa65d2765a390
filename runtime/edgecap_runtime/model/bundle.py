"""The bundle: ONNX graphs and a manifest, which is all that the wearable needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.heads.presence import Curve
from edgecap_runtime.model.lexicon import Thing
from edgecap_runtime.model.parity import Parity, Tolerance
from edgecap_runtime.model.vlm_folder import BUNDLED_FILES
from edgecap_runtime.system.storage import FolderFormat

# Earlier versions are read as they are. Version 1 has no open vocabulary. Before version 3, TensorRT's encoder has
# no heads, and its step does not rule out repeats.
FORMAT_VERSION = 3
MANIFEST = "manifest.json"
ENCODER = "encoder.onnx"
DECODER_STEP = "decoder_step.onnx"
TENSORRT_ENCODER = f"tensorrt/{ENCODER}"
TENSORRT_DECODER_STEP = f"tensorrt/{DECODER_STEP}"
TENSORRT_REFERENCE = "tensorrt/reference.npz"
PRESENCE = "presence.onnx"
ALIGN_REGIONS = "alignment/regions.onnx"
ALIGN_WORDS = "alignment/words.onnx"
REGION_ENCODER = f"alignment/{ENCODER}"
REGION_STEP = f"alignment/{DECODER_STEP}"
PHRASES = "phrases.onnx"
NAME_VECTORS = "names.onnx"
TEXT_GRAPH, TEXT_TOKENISER = TEXT_FILES = "text/encoder.onnx", "text/tokenizer.model"
_CPU_FILES = (ENCODER, DECODER_STEP)
HEAD_FILES = (PRESENCE, ALIGN_REGIONS, ALIGN_WORDS, REGION_ENCODER, REGION_STEP)
ENGINE_HEADS = (PRESENCE, ALIGN_REGIONS)  # which TensorRT's encoder includes
_TENSORRT_FILES = (TENSORRT_ENCODER, TENSORRT_DECODER_STEP, TENSORRT_REFERENCE)
BUNDLE_FILES = (MANIFEST, *_CPU_FILES, *HEAD_FILES, *_TENSORRT_FILES)
Precision = Literal["int8", "fp16", "fp32"]


class Preprocessing(msgspec.Struct, frozen=True):
    size: int
    channels: Literal["bgr"] = "bgr"
    resize: Literal["squash-area"] = "squash-area"


class TensorRtGraphs(msgspec.Struct, frozen=True):
    precision: Precision
    parity: Parity  # on the CPU
    tolerance: Tolerance  # for engines built from them


class Presence(msgspec.Struct, frozen=True):
    things: list[Thing]
    curve: Curve
    width: int = 256  # of its hidden layer
    open_vocabulary: bool = False
    rows: int = 0  # how many of `things`, from the first, have weights of their own. 0 in an early model, for all
    unrelated: float = 0.45  # the similarity of embeddings that 99% of pairs of different photos stay under
    held: dict[str, int] = {}  # how many training photos show a hand with each thing


class Alignment(msgspec.Struct, frozen=True):
    grid: int  # of the encoder's cells, along each side
    words: int  # it knows this many of the captioner's words, from the first: fine-tuning may have added more
    region_vocabulary: list[str]  # empty if it cannot describe regions


class ModelInfo(msgspec.Struct, frozen=True):
    """What the manifest says about the graphs."""

    preprocessing: Preprocessing
    vocabulary: list[str]
    name: str = ""
    precision: Precision = "fp32"  # of the CPU's graphs
    parity: Parity | None = None
    tensorrt: TensorRtGraphs | None = None
    float_parts: dict[str, list[str]] = {}  # by target: what an accuracy budget kept out of INT8
    presence: Presence | None = None
    alignment: Alignment | None = None
    encoder_id: str = ""  # the same for all exports whose features can be compared. Empty in an early bundle
    heads: dict[str, Any] = {}  # the config of each other head


class _Manifest(msgspec.Struct):
    format_version: int
    checksums: dict[str, str]
    model: ModelInfo


BUNDLE = FolderFormat(
    MANIFEST,
    _Manifest,
    FORMAT_VERSION,
    fix="Copy the bundle again, or make it again with `edgecap export` from its checkpoint.",
    required=_CPU_FILES,
    optional=HEAD_FILES,
    deferred=(*_TENSORRT_FILES, *TEXT_FILES, *BUNDLED_FILES),
    checksummed_fields=("model",),
)


class _TextIndex(msgspec.Struct):
    format_version: int
    checksums: dict[str, str]


TEXT_ENCODER = FolderFormat("index.json", _TextIndex, 1, "Delete the folder.", TEXT_FILES)  # in the user's cache


@dataclass(frozen=True)
class Bundle:
    folder: Path
    model: ModelInfo
    checksums: dict[str, str]

    @property
    def tensorrt(self) -> TensorRtGraphs:
        if self.model.tensorrt is None:
            raise EdgecapError(f"{self.folder} has no TensorRT graphs.", "Export it with --target tensorrt.")
        return self.model.tensorrt


def is_bundle(folder: Path) -> bool:
    return any((folder / name).exists() for name in BUNDLE_FILES)


def open_bundle(folder: Path) -> Bundle:
    """Check every byte before use: a damaged graph or a shifted vocabulary would still make sentences."""
    if not is_bundle(folder):
        raise EdgecapError(f"There is no bundle at {folder}.", "Make one with `edgecap export --int8 -o FOLDER`.")
    manifest = BUNDLE.open(folder)
    return Bundle(folder, manifest.model, manifest.checksums)


def verify_tensorrt_files(bundle: Bundle) -> TensorRtGraphs:
    """Checked apart from the rest, so that damage here still leaves captions from the CPU."""
    graphs = bundle.tensorrt
    BUNDLE.verify(bundle.folder, _TENSORRT_FILES, bundle.checksums)
    return graphs
