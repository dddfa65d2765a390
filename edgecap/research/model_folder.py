"""The stored form of the models that stand apart from the captioner: settings, words and half-precision tensors."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.storage import checksums_of, read_versioned, to_json, verify_files, write_folder

T = TypeVar("T", bound=msgspec.Struct)
Tensors = dict[str, NDArray[Any]]
FORMAT_VERSION = 1
_CONFIG, _WEIGHTS, _VOCABULARY = "config.json", "weights.safetensors", "vocabulary.json"
_CURE = "Copy the model again."


class _Config(msgspec.Struct):
    format_version: int
    checksums: dict[str, str]
    settings: dict[str, Any] = {}  # with the task that made it. A captioner's checkpoint has none


def write_model(
    folder: Path, settings: msgspec.Struct, words: Sequence[str], tensors: Mapping[str, NDArray[Any]]
) -> None:
    halves = {name: np.array(tensor, np.float16, order="C") for name, tensor in tensors.items()}
    files = {_WEIGHTS: save(halves), _VOCABULARY: msgspec.json.encode(words)}
    config = _Config(FORMAT_VERSION, checksums_of(files), msgspec.to_builtins(settings))
    write_folder(folder, {**files, _CONFIG: to_json(config)})


def read_model(folder: Path, schema: type[T]) -> tuple[T, list[str], Tensors]:
    """`schema` is tagged with its task."""
    config, task = read_versioned(folder / _CONFIG, _Config, FORMAT_VERSION, _CURE), schema.__struct_config__.tag
    if (found := config.settings.get("task", "captioning")) != task:
        raise EdgecapError(f"{folder} holds a {found} model.", f"Name one that was trained with task = {task!r}.")
    verify_files(folder, (_WEIGHTS, _VOCABULARY), config.checksums, _CURE)
    try:
        settings = msgspec.convert(config.settings, schema)
    except msgspec.ValidationError as error:
        raise EdgecapError(f"{folder / _CONFIG} is damaged ({error}).", _CURE) from None
    return settings, msgspec.json.decode((folder / _VOCABULARY).read_bytes()), load_file(folder / _WEIGHTS)
