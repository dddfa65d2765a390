"""The checkpoint: a folder with what we trained, and the name and hash of the trunk that we did not."""

from pathlib import Path

import msgspec
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from edgecap.models.captioner import Calibration, CaptionModel
from edgecap.models.config import ModelConfig
from edgecap.models.registry import head_type
from edgecap.weights import CHECKPOINT_CONFIG, CHECKPOINT_WEIGHTS
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import Vocabulary
from edgecap_runtime.system.storage import FolderFormat, to_json

FORMAT_VERSION = 2  # version 1 has no open vocabulary, and is read as it is
_VOCABULARY, _CALIBRATION = "vocabulary.json", "calibration.json"
_CAPTIONER_FILES = (CHECKPOINT_WEIGHTS, _VOCABULARY, _CALIBRATION)


class _Config(msgspec.Struct):
    format_version: int
    model: ModelConfig
    trunk_sha256: str
    checksums: dict[str, str]


CHECKPOINT = FolderFormat(CHECKPOINT_CONFIG, _Config, FORMAT_VERSION, "Copy the checkpoint again.", _CAPTIONER_FILES)


def save_checkpoint(model: CaptionModel, folder: Path) -> None:
    files = {
        CHECKPOINT_WEIGHTS: _in_half_precision(model.own_tensors()),
        _VOCABULARY: to_json(model.vocabulary.words),
        _CALIBRATION: msgspec.json.encode(model.calibration),
    }
    for name, head in sorted(model.heads.items()):  # so that the same model gives the same bytes
        files[f"{name}.json"] = msgspec.json.encode(head.config)
        files[f"{name}.safetensors"] = _in_half_precision(head.state_dict())
    CHECKPOINT.write(folder, files, model=model.config, trunk_sha256=model.trunk_sha256)


def load_checkpoint(folder: Path) -> CaptionModel:
    config = CHECKPOINT.open(folder)
    words = msgspec.json.decode((folder / _VOCABULARY).read_bytes(), type=list[str])
    model = CaptionModel(config.model, Vocabulary(words), config.trunk_sha256)
    model.calibration = msgspec.json.decode((folder / _CALIBRATION).read_bytes(), type=Calibration)
    try:
        model.load_own_tensors(load_file(folder / CHECKPOINT_WEIGHTS))
        for file in sorted(config.checksums.keys() - _CAPTIONER_FILES):
            if file.endswith(".json"):
                kind = head_type(file.removesuffix(".json"))
                head_config = msgspec.json.decode((folder / file).read_bytes(), type=kind.config_type)
                model.heads[kind.name] = kind(head_config, model.encoder, model.vocabulary)
                tensors = load_file(folder / f"{kind.name}.safetensors")
                tensors.pop("word_curves", None)  # early alignment models have them, for a `find` that is gone
                model.heads[kind.name].load_state_dict(tensors)
    except (SafetensorError, KeyError, RuntimeError):
        raise EdgecapError(f"The weights in {folder} do not fit its {CHECKPOINT_CONFIG}.", CHECKPOINT.fix) from None
    return model.eval()


def _in_half_precision(tensors: dict[str, Tensor]) -> bytes:
    return save({name: tensor.half().cpu() for name, tensor in tensors.items()})
