"""Everything that decides what a training run makes. docs/training.md explains each key."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from edgecap.models.config import ModelConfig, Size
from edgecap.models.trunk import is_local_trunk
from edgecap.weights import SHIPPED
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.files import overlay, read_toml, validate

Share = Annotated[float, Meta(ge=0, lt=1)]


class Source(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    captions: str
    images: str | None = None


class Stage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    epochs: Annotated[int, Meta(ge=0)]
    learning_rate: Annotated[float, Meta(gt=0, le=1)]
    batch_photos: Size
    photos: Size | None = None  # use only this many: those with the most captions


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    data: tuple[Source, ...] = ()
    val: tuple[Source, ...] = ()
    skip_missing: bool = False
    start_from: str | None = None
    seed: Annotated[int, Meta(ge=0)] = 0
    min_word_count: Size = 5
    dropout: Share = 0.3
    feature_dropout: Share = 0.2
    label_smoothing: Share = 0.1
    weight_decay: Annotated[float, Meta(ge=0)] = 0.1
    gate_stages: Annotated[tuple[Annotated[int, Meta(ge=1, le=4)], ...], Meta(min_length=1)] = (3, 4)
    model: ModelConfig = ModelConfig()
    warmup: Stage = Stage(epochs=2, learning_rate=1.5e-3, batch_photos=24, photos=7000)
    gates: Stage = Stage(epochs=1, learning_rate=2e-4, batch_photos=24, photos=12000)
    decoder: Stage = Stage(epochs=9, learning_rate=1.5e-3, batch_photos=96)


# A few hundred photos: leave the encoder alone, move gently, and learn words that are seen only twice.
_FINE_TUNING = {
    "min_word_count": 2,
    "warmup": {"epochs": 0},
    "gates": {"epochs": 0},
    "decoder": {"epochs": 12, "learning_rate": 4e-4, "batch_photos": 16},
}


def load_recipe(file: Path | None, options: dict[str, Any]) -> Recipe:
    """Options win over the file, and the file over the defaults. A file's paths are relative to the file."""
    from_file = read_toml(file) if file else {}
    given = overlay(from_file, options)
    defaults = msgspec.to_builtins(Recipe())
    if given.get("start_from"):
        if "model" in given:
            raise EdgecapError("A run that starts from a checkpoint keeps that model's sizes. Remove [model].")
        defaults = overlay(defaults, _FINE_TUNING)
    values = msgspec.to_builtins(validate(overlay(defaults, given), Recipe, file))

    def absolute(key: str, path: str) -> str:
        base = file.parent if file and options.get(key) is None else Path()
        return str((base / Path(path).expanduser()).resolve())

    for key in ("data", "val"):
        values[key] = [{name: path and absolute(key, path) for name, path in item.items()} for item in values[key]]
    if values["start_from"] and values["start_from"] not in SHIPPED:
        values["start_from"] = absolute("start_from", values["start_from"])
    if is_local_trunk(values["model"]["trunk"]):
        values["model"]["trunk"] = absolute("model", values["model"]["trunk"])
    recipe = msgspec.convert(values, Recipe)
    if not recipe.data:
        raise EdgecapError("There is nothing to train on. Pass --data with a caption file, or a recipe.")
    if recipe.decoder.epochs < 1:
        raise EdgecapError("The decoder needs at least 1 epoch.")
    return recipe
