"""Everything that decides what a training run makes. docs/training.md explains each key."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from edgecap.models.checkpoint import CHECKPOINT
from edgecap.models.config import DecoderSizes, ModelConfig, Size
from edgecap.models.encoders import is_local_trunk
from edgecap.models.registry import encoder_type, head_type
from edgecap.weights import SHIPPED, find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import overlay, read_toml, validate

Share = Annotated[float, Meta(ge=0, lt=1)]
Rate = Annotated[float, Meta(gt=0, le=1)]
_FOR_HEADS = (
    "boxes",
    "presence",
    "alignment",
    "regions",
    "phrase_affinity",
    "heads",
    "labels",
    "embedding_teacher",
    "inherit_presence",
)


class Source(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    captions: str
    images: str | None = None


class Stage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    epochs: Annotated[int, Meta(ge=0)]
    learning_rate: Rate
    batch_photos: Size
    photos: Size | None = None  # use only this many: those with the most captions


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    extends: str | None = None
    data: tuple[Source, ...] = ()
    val: tuple[Source, ...] = ()
    boxes: tuple[str, ...] = ()
    labels: tuple[Source, ...] = ()  # files like those of `data`, whose caption is only the name of the subject
    uncaptioned: tuple[str, ...] = ()
    skip_missing: bool = False
    start_from: str | None = None
    decoder_from: str | None = None
    new_decoder: DecoderSizes | None = None  # an untrained one, in place of that of `start_from`
    teacher: str | None = None
    embedding_teacher: str = "siglip2-base"  # empty for none
    inherit_presence: bool = True
    rehearse: bool = True
    seed: Annotated[int, Meta(ge=0)] = 0
    min_word_count: Size = 5
    dropout: Share = 0.3
    feature_dropout: Share = 0.2
    label_smoothing: Share = 0.1
    weight_decay: Annotated[float, Meta(ge=0)] = 0.1
    empty_room_weight: Annotated[int, Meta(ge=1, le=100)] = 1
    phrase_affinity: Annotated[float, Meta(ge=0)] = 0.006  # the paper's beta
    sweep: tuple[Rate, ...] = ()
    gate_stages: Annotated[tuple[Annotated[int, Meta(ge=1, le=4)], ...], Meta(min_length=1)] = (3, 4)
    model: ModelConfig = ModelConfig()
    warmup: Stage = Stage(epochs=2, learning_rate=1.5e-3, batch_photos=24, photos=7000)
    gates: Stage = Stage(epochs=1, learning_rate=2e-4, batch_photos=24, photos=12000)
    decoder: Stage = Stage(epochs=9, learning_rate=1.5e-3, batch_photos=96)
    distil: Stage = Stage(epochs=0, learning_rate=5e-4, batch_photos=96)
    self_critical: Stage = Stage(epochs=0, learning_rate=1e-4, batch_photos=32)
    presence: Stage = Stage(epochs=4, learning_rate=3e-3, batch_photos=64)
    alignment: Stage = Stage(epochs=5, learning_rate=3e-3, batch_photos=128)
    regions: Stage = Stage(epochs=3, learning_rate=4e-3, batch_photos=64)
    heads: dict[str, Stage] = {}  # for each other head, by its name

    @property
    def keeps_encoder(self) -> bool:
        """Whether the heads of `start_from` still fit the features."""
        return bool(self.start_from) and not self.gates.epochs

    def judged_epochs(self) -> list[str]:
        """The names of the captioner's epochs that are validated, in order."""
        stages = {"decoder": self.decoder, "distil": self.distil, "self_critical": self.self_critical}
        return [f"{name} epoch {number + 1}" for name, stage in stages.items() for number in range(stage.epochs)]

    def for_captioner(self) -> dict[str, Any]:
        """Without the heads' settings, so that a head can be added to a finished run."""
        # Whether a run rehearses also depends on its model, so its stages add that. Stored runs lack the last key.
        left_out = (*_FOR_HEADS, "rehearse", *["new_decoder"] * (not self.new_decoder))
        return {key: value for key, value in msgspec.to_builtins(self).items() if key not in left_out}


# A few hundred photos: leave the encoder alone, move gently, and learn words that are seen only twice.
_FINE_TUNING = {
    "min_word_count": 2,
    "warmup": {"epochs": 0},
    "gates": {"epochs": 0},
    "decoder": {"epochs": 12, "learning_rate": 4e-4, "batch_photos": 16},
    "alignment": {"epochs": 0},
    "regions": {"epochs": 0},
}
# A step of Adam moves a layer's output in proportion to its width, so a narrow decoder learns no new word at that rate.
_NARROW_BELOW = 256
_FOR_A_NARROW_DECODER = {"decoder": {"learning_rate": 2e-3}}


def _fine_tuning_defaults(start_from: str) -> dict[str, Any]:
    with suppress(EdgecapError):  # the run will say what is wrong with it
        if CHECKPOINT.open(find_checkpoint(start_from)).model.width < _NARROW_BELOW:
            return overlay(_FINE_TUNING, _FOR_A_NARROW_DECODER)
    return _FINE_TUNING


def given_values(file: Path | None, options: dict[str, Any], path_keys: Collection[str] = ()) -> dict[str, Any]:
    """Options win over the file, and the file over the one that it extends. `path_keys` are further keys for paths."""
    return overlay(
        _read(file, path_keys) if file else {}, _with_absolute_paths(overlay({}, options), Path(), path_keys)
    )


def load_recipe(file: Path | None, options: dict[str, Any]) -> Recipe:
    given = given_values(file, options)
    if given.get("start_from") and ("model" in given or "decoder_from" in given):
        raise EdgecapError(
            "A run that starts from a checkpoint keeps that model.",
            "Remove [model] and decoder_from, also from any recipe that this one extends.",
        )
    start = given.get("start_from")
    defaults = overlay(msgspec.to_builtins(Recipe()), _fine_tuning_defaults(str(start)) if start else {})
    del defaults["new_decoder"]  # a table cannot be laid over None
    if isinstance(model := given.get("model"), dict) and model.get("encoder", "se-resnet") != "se-resnet":
        no_gates = {"warmup": {"epochs": 0}, "gates": {"epochs": 0}}
        defaults = overlay(defaults, {"model": encoder_type(str(model["encoder"])).defaults, **no_gates})
    recipe = validate(overlay(defaults, given), Recipe, file)
    for name in recipe.heads:
        if head_type(name).name in _FOR_HEADS:
            raise EdgecapError(f"[heads.{name}] is not a stage.", f"Call it [{name}].")
    if not recipe.data:
        raise EdgecapError("There is nothing to train on.", "Pass --data with a caption file, or a recipe.")
    if not recipe.judged_epochs() and not (recipe.keeps_encoder and not recipe.warmup.epochs):
        raise EdgecapError("The decoder needs at least 1 epoch, in [decoder], [distil] or [self_critical].")
    if bool(recipe.teacher) != bool(recipe.distil.epochs):
        raise EdgecapError("A `teacher` and epochs in [distil] go together.")
    if recipe.new_decoder and not (recipe.start_from and recipe.judged_epochs()):
        raise EdgecapError("[new_decoder] needs `start_from`, and epochs in which to learn.")
    if recipe.sweep and not recipe.decoder.epochs:
        raise EdgecapError("A sweep varies the learning rate of [decoder].", "Give that stage at least 1 epoch.")
    return recipe


def _read(file: Path, path_keys: Collection[str], extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    if file.resolve() in extended_by:
        raise EdgecapError(f"{file} extends itself.", "Remove an `extends`.")
    values = _with_absolute_paths(read_toml(file), file.parent, path_keys)
    if not isinstance(values.get("extends"), str):
        return values
    return overlay(_read(Path(values.pop("extends")), path_keys, (*extended_by, file.resolve())), values)


def _with_absolute_paths(value: Any, base: Path, path_keys: Collection[str], key: str = "") -> Any:
    """A file's paths are relative to the file. Values of a wrong type pass through, for `validate` to name."""
    if isinstance(value, dict):
        return {name: _with_absolute_paths(item, base, path_keys, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_absolute_paths(item, base, path_keys, key) for item in value]
    is_path = isinstance(value, str) and (
        key in ("extends", "captions", "images", "boxes", "uncaptioned")
        or (key in ("start_from", "decoder_from", "teacher", "embedding_teacher", *path_keys) and value not in SHIPPED)
        or (key == "trunk" and is_local_trunk(value))
    )
    try:
        return str((base / Path(value).expanduser()).resolve()) if is_path and value else value
    except (ValueError, RuntimeError, OSError) as error:  # a null byte, the home of no user, or a loop of links
        raise EdgecapError(f"`{key}` is {value!r}, which is no path ({error}).", "Mend it.") from None
