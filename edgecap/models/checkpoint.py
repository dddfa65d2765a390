"""The checkpoint: a folder with what we trained, and the name and hash of the trunk that we did not."""

from pathlib import Path

import msgspec
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from edgecap.models.captioner import Calibration, CaptionModel
from edgecap.models.config import ModelConfig
from edgecap.models.presence import PresenceHead
from edgecap.weights import CHECKPOINT_CONFIG, CHECKPOINT_WEIGHTS
from edgecap_runtime.bundle import Presence
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.storage import checksums_of, read_versioned, to_json, verify_files, write_folder
from edgecap_runtime.vocabulary import Vocabulary

FORMAT_VERSION = 1
_VOCABULARY, _CALIBRATION = "vocabulary.json", "calibration.json"
_PRESENCE, _PRESENCE_WEIGHTS = "presence.json", "presence.safetensors"
_CAPTIONER_FILES = (CHECKPOINT_WEIGHTS, _VOCABULARY, _CALIBRATION)
CHECKPOINT_FILES = (CHECKPOINT_CONFIG, *_CAPTIONER_FILES, _PRESENCE, _PRESENCE_WEIGHTS)
_CURE = "Copy the checkpoint again."


class _Config(msgspec.Struct):
    format_version: int
    model: ModelConfig
    trunk_sha256: str
    checksums: dict[str, str]


def in_half_precision(tensors: dict[str, Tensor]) -> bytes:
    return save({name: tensor.half().cpu() for name, tensor in tensors.items()})


def save_checkpoint(model: CaptionModel, folder: Path) -> None:
    files = {
        CHECKPOINT_WEIGHTS: in_half_precision(model.own_tensors()),
        _VOCABULARY: to_json(model.vocabulary.words),
        _CALIBRATION: msgspec.json.encode(model.calibration),
    }
    if head := model.presence:
        files[_PRESENCE] = msgspec.json.encode(Presence(head.things, head.curve))
        files[_PRESENCE_WEIGHTS] = in_half_precision(head.state_dict())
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
        if _PRESENCE in names:
            presence = msgspec.json.decode((folder / _PRESENCE).read_bytes(), type=Presence)
            model.presence = PresenceHead(config.model.feature_width, presence.things)
            model.presence.curve = presence.curve
            model.presence.load_state_dict(load_file(folder / _PRESENCE_WEIGHTS))
    except (SafetensorError, KeyError, RuntimeError):
        raise EdgecapError(f"The weights in {folder} do not fit its {CHECKPOINT_CONFIG}. {_CURE}") from None
    return model.eval()
