"""The checkpoint: a folder with what we trained, and the name and hash of the trunk that we did not."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from edgecap.models.captioner import Calibration, CaptionModel
from edgecap.models.config import ModelConfig
from edgecap.models.heads import Head
from edgecap.models.registry import head_type
from edgecap.weights import CHECKPOINT_CONFIG, CHECKPOINT_WEIGHTS
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import Vocabulary
from edgecap_runtime.system.storage import FolderFormat, to_json

FORMAT_VERSION = 3  # version 1 has no open vocabulary, and version 2 no added names. Both are read as they are
_VOCABULARY = "vocabulary.json"
_CALIBRATION = "calibration.json"
_CAPTIONER_FILES = (CHECKPOINT_WEIGHTS, _VOCABULARY, _CALIBRATION)


class Retention(msgspec.Struct, frozen=True):
    """How well a fine-tuned model still describes ordinary scenes."""

    model: str  # the shipped one that it descends from
    share: float  # of that model's score


class _Config(msgspec.Struct, omit_defaults=True):
    format_version: int
    model: ModelConfig
    trunk_sha256: str
    checksums: dict[str, str]
    retention: Retention | None = None
    new_names: list[str] = []  # that `find` gained in the run that made it


CHECKPOINT = FolderFormat(CHECKPOINT_CONFIG, _Config, FORMAT_VERSION, "Copy the checkpoint again.", _CAPTIONER_FILES)


def save_checkpoint(
    model: CaptionModel, folder: Path, retention: Retention | None = None, new_names: Sequence[str] = ()
) -> None:
    files = {
        CHECKPOINT_WEIGHTS: _in_half_precision(model.own_tensors()),
        _VOCABULARY: to_json(model.vocabulary.words),
        _CALIBRATION: msgspec.json.encode(model.calibration),
    }
    for name, head in sorted(model.heads.items()):  # so that the same model gives the same bytes
        files[f"{name}.json"] = msgspec.json.encode(head.config)
        files[f"{name}.safetensors"] = _in_half_precision(head.state_dict())
    record = {"retention": retention, "new_names": list(new_names)}
    CHECKPOINT.write(folder, files, model=model.config, trunk_sha256=model.trunk_sha256, **record)


def read_words(folder: Path) -> list[str]:
    return msgspec.json.decode((folder / _VOCABULARY).read_bytes(), type=list[str])


def load_checkpoint(folder: Path) -> CaptionModel:
    config = CHECKPOINT.open(folder)
    model = CaptionModel(config.model, Vocabulary(read_words(folder)), config.trunk_sha256)
    model.calibration = msgspec.json.decode((folder / _CALIBRATION).read_bytes(), type=Calibration)
    try:
        model.load_own_tensors(load_file(folder / CHECKPOINT_WEIGHTS))
        model.heads.update(_read_heads(folder, config, model))
    except (SafetensorError, KeyError, RuntimeError):
        raise EdgecapError(f"The weights in {folder} do not fit its {CHECKPOINT_CONFIG}.", CHECKPOINT.fix) from None
    return model.eval()


def load_heads(folder: Path, model: CaptionModel) -> dict[str, Head]:
    """For a model that descends from this checkpoint, which spares loading the trunk again."""
    return _read_heads(folder, CHECKPOINT.open(folder), model)


def _read_heads(folder: Path, config: _Config, model: CaptionModel) -> dict[str, Head]:
    heads = {}
    for file in sorted(config.checksums.keys() - _CAPTIONER_FILES):
        if file.endswith(".json"):
            kind = head_type(file.removesuffix(".json"))
            head_config = msgspec.json.decode((folder / file).read_bytes(), type=kind.config_type)
            heads[kind.name] = kind(head_config, model.encoder, model.vocabulary).eval()
            tensors = load_file(folder / f"{kind.name}.safetensors")
            tensors.pop("word_curves", None)  # early alignment models have them, for a `find` that is gone
            heads[kind.name].load_state_dict(tensors)
    return heads


def _in_half_precision(tensors: dict[str, Tensor]) -> bytes:
    return save({name: tensor.half().cpu() for name, tensor in tensors.items()})
