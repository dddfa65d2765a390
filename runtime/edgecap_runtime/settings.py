"""The settings of `edgecap run`. docs/running.md explains each key."""

import logging
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from edgecap_runtime.system.files import overlay, read_toml, validate

_log = logging.getLogger(__name__)

Name = Annotated[str, Meta(min_length=1)]
Side = Annotated[int, Meta(ge=16, le=8192)]
Share = Annotated[float, Meta(ge=0.1, le=1)]
# Not tuple[Share, Share]: msgspec 0.23 corrupts memory on that in a union with a bounded number.
Shares = Annotated[tuple[Share, ...], Meta(min_length=2, max_length=2)]
CameraName = Annotated[int, Meta(ge=0)] | Name
Command = Literal[
    "describe", "read", "find", "repeat", "recap", "pause", "talk", "faster", "slower", "louder", "quieter", "shutdown",
    "listen", "help",
]  # fmt: skip
Talkativeness = Literal["normal", "chatty", "on-request"]
SLOWEST_RATE = 80  # this and the next are espeak's limits, in words a minute
FASTEST_RATE = 450
Rate = Annotated[int, Meta(ge=SLOWEST_RATE, le=FASTEST_RATE)]
QUIETEST = 1 / 16  # of the volumes that the wearer can reach, who could not hear their way back from silence
_INAUDIBLE = 0.01  # 40 dB down
HOLD_S = 0.8
DEFAULT_BEAM = 3
# TensorRT's graphs have fixed shapes: they always carry this many beams, and mask those that are not wanted.
MAX_BEAM = 8


class CameraSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    source: CameraName | Annotated[list[CameraName], Meta(min_length=1)] = 0  # a list is tried in order
    wait: bool = False
    rotation: Literal[0, 90, 180, 270] = 0  # degrees clockwise
    size: tuple[Side, Side] = (1920, 1080)  # asked of a USB camera, which gives its nearest. Small print needs this
    crop: Share | Shares = 1.0  # the middle share of the width and the height that is kept

    @property
    def names(self) -> list[int | str]:
        return self.source if isinstance(self.source, list) else [self.source]


class ModelSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    bundle: Name | None = None
    backend: Literal["auto", "cpu"] = "auto"
    beam: Annotated[int, Meta(ge=1, le=MAX_BEAM)] = DEFAULT_BEAM
    threads: Annotated[int, Meta(ge=1, le=256)] | None = None
    captions_per_s: Annotated[float, Meta(ge=1, le=1000)] = 5.0


class SpeechSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    voice: Name = "en"
    rate: Rate = 200
    volume: Annotated[float, Meta(gt=0, le=1)] = 1.0
    device: Name = "default"
    mixer_percent: Annotated[int, Meta(ge=0, le=100)] = 80  # of a card that `device` names. 0 leaves its mixer alone
    lead_in_ms: Annotated[int, Meta(ge=0, le=1000)] = 150  # of silence before each sound on such a card
    wait: bool = False
    microphone: Name | None = None  # None for the same as `device`
    microphone_percent: Annotated[int, Meta(ge=0, le=100)] = 80  # as `mixer_percent`, for capture

    @property
    def is_natural(self) -> bool:
        """Whether `voice` is one of Piper's, by its name or its file."""
        return bool(re.fullmatch(r"[a-z]+_[A-Z]+-\w+-\w+|.+\.onnx", self.voice))


class NarratorSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    talkativeness: Talkativeness = "normal"
    gendered_words: bool = False
    tick_after_s: Annotated[float, Meta(ge=0)] = 60.0  # 0 for never
    max_frame_age_s: Annotated[float, Meta(gt=0, le=10)] = 1.0
    repeat_after_s: Annotated[float, Meta(ge=0)] = 30.0


class FindSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    targets: tuple[Annotated[str, Meta(pattern=r"\w")], ...] = ()
    at_start: bool = False


class Binding(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tap: Command | None = None
    hold: Command | None = None
    double: Command | None = None
    triple: Command | None = None
    quadruple: Command | None = None


class ControlSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    keys: dict[str, Binding] = {}  # by evdev's name, such as KEY_PLAYPAUSE
    gpio: dict[str, Binding] = {}  # by gpiozero's name, such as GPIO17
    power_off: bool = False


class BoardSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    hot_celsius: Annotated[float, Meta(ge=40)] = 90.0


class ServerSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A larger model for open questions. With no `url`, no picture leaves the device."""

    # With no room for a password or a query, where a key could be written and then printed.
    url: Annotated[str, Meta(pattern=r"^https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./-]*)?$")] | None = None
    model: Name = "default"
    key_file: Name | None = None
    timeout_s: Annotated[float, Meta(gt=0, le=60)] = 10.0


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    camera: CameraSettings = CameraSettings()
    model: ModelSettings = ModelSettings()
    speech: SpeechSettings = SpeechSettings()
    narrator: NarratorSettings = NarratorSettings()
    find: FindSettings = FindSettings()
    controls: ControlSettings = msgspec.field(default_factory=ControlSettings)
    board: BoardSettings = BoardSettings()
    server: ServerSettings = ServerSettings()


def load_settings(file: Path | None, options: dict[str, Any]) -> Settings:
    """Options win over the file, and the file over the defaults."""
    settings = validate(overlay(read_toml(file) if file else {}, options), Settings, file)
    if settings.model.bundle:
        bundle = os.path.expanduser(settings.model.bundle)  # noqa: PTH111 - Path raises for an unknown user
        settings = replace(settings, model=replace(settings.model, bundle=bundle))
    if settings.speech.volume < _INAUDIBLE:
        _log.warning("A volume of %g cannot be heard. Using %g.", settings.speech.volume, QUIETEST)
        settings = replace(settings, speech=replace(settings.speech, volume=QUIETEST))
    return settings
