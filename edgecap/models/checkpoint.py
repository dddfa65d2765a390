"""The checkpoint: a folder with what we trained, and the name and hash of the trunk that we did not."""

from pathlib import Path

import msgspec
from safetensors import SafetensorError
from safetensors.torch import load_file

from edgecap.models.captioner import Calibration, CaptionModel
from edgecap.models.config import ModelConfig
from edgecap.models.stored_heads import HEAD_FILES, head_files, in_half_precision, load_heads
from edgecap.weights import CHECKPOINT_CONFIG, CHECKPOINT_WEIGHTS
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import Vocabulary
from edgecap_runtime.system.storage import checksums_of, read_versioned, to_json, verify_files, write_folder

FORMAT_VERSION = 1
_VOCABULARY, _CALIBRATION = "vocabulary.json", "calibration.json"
_CAPTIONER_FILES = (CHECKPOINT_WEIGHTS, _VOCABULARY, _CALIBRATION)
CHECKPOINT_FILES = (CHECKPOINT_CONFIG, *_CAPTIONER_FILES, *HEAD_FILES)
_CURE = "Copy the checkpoint again."


class _Config(msgspec.Struct):
    format_version: int
    model: ModelConfig
    trunk_sha256: str
    checksums: dict[str, str]


def save_checkpoint(model: CaptionModel, folder: Path) -> None:
    files = {
        CHECKPOINT_WEIGHTS: in_half_precision(model.own_tensors()),
        _VOCABULARY: to_json(model.vocabulary.words),
        _CALIBRATION: msgspec.json.encode(model.calibration),
        **head_files(model),
    }
    config = _Config(FORMAT_VERSION, model.config, model.trunk_sha256, checksums_of(files))
    write_folder(folder, {**files, CHECKPOINT_CONFIG: to_json(config)}, CHECKPOINT_FILES)


def load_checkpoint(folder: Path) -> CaptionModel:
    config = read_versioned(folder / CHECKPOINT_CONFIG, _Config, FORMAT_VERSION, _CURE)
    names = [name for name in CHECKPOINT_FILES if name in _CAPTIONER_FILES or name in config.checksums]
    verify_files(folder, names, config.checksums, _CURE)
    words = msgspec.json.decode((folder / _VOCABULARY).read_bytes(), type=list[str])
    model = CaptionModel(config.model, Vocabulary(words), config.trunk_sha256)
    model.calibration = msgspec.json.decode((folder / _CALIBRATION).read_bytes(), type=Calibration)
    try:
        model.load_own_tensors(load_file(folder / CHECKPOINT_WEIGHTS))
        load_heads(model, folder, names)
    except (SafetensorError, KeyError, RuntimeError):
        raise EdgecapError(f"The weights in {folder} do not fit its {CHECKPOINT_CONFIG}.", _CURE) from None
    return model.eval()
