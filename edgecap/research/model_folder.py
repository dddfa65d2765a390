"""The stored form of the research models: settings, words and half-precision tensors."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from edgecap import weights
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.storage import FolderFormat

T = TypeVar("T", bound=msgspec.Struct)
Row = dict[str, str | float | None]  # of a report
SIMILARITY, STORY = (Path(weights.__file__).parent / name for name in ("similarity", "story"))
_CONFIG = "config.json"
_WEIGHTS = "weights.safetensors"
_VOCABULARY = "vocabulary.json"


class _Config(msgspec.Struct):
    format_version: int
    checksums: dict[str, str]
    settings: dict[str, Any] = {}  # with the task that made it. A captioner's checkpoint has none


_MODEL = FolderFormat(_CONFIG, _Config, 1, "Copy the model again.", required=(_WEIGHTS, _VOCABULARY))


def write_model(
    folder: Path, settings: msgspec.Struct, words: Sequence[str], tensors: Mapping[str, NDArray[Any]]
) -> None:
    halves = {name: np.array(tensor, np.float16, order="C") for name, tensor in tensors.items()}
    files = {_WEIGHTS: save(halves), _VOCABULARY: msgspec.json.encode(words)}
    _MODEL.write(folder, files, settings=msgspec.to_builtins(settings))


def read_model(folder: Path, schema: type[T]) -> tuple[T, list[str], dict[str, NDArray[Any]]]:
    """`schema` is tagged with its task."""
    config = _MODEL.open(folder)
    task = schema.__struct_config__.tag
    if (found := config.settings.get("task", "captioning")) != task:
        raise EdgecapError(f"{folder} holds a {found} model.", f"Name one that was trained with task = {task!r}.")
    try:
        settings = msgspec.convert(config.settings, schema)
    except msgspec.ValidationError as error:
        raise EdgecapError(f"{folder / _CONFIG} is damaged ({error}).", _MODEL.fix) from None
    return settings, msgspec.json.decode((folder / _VOCABULARY).read_bytes()), load_file(folder / _WEIGHTS)


def validation_score(folder: Path) -> float:
    """Higher is better, and no model is worst. It is stored with the model, so a resumed run knows what to beat."""
    return _MODEL.open(folder).settings.get("validation", -math.inf) if folder.exists() else -math.inf
