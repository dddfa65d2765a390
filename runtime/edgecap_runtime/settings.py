"""The settings of `edgecap run`. docs/running.md explains each key."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from edgecap_runtime.files import overlay, read_toml, validate
from edgecap_runtime.search import DEFAULT_BEAM, MAX_BEAM

Name = Annotated[str, Meta(min_length=1)]


class CameraSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    source: Annotated[int, Meta(ge=0)] | Name = 0
    rotation: Literal[0, 90, 180, 270] = 0  # degrees clockwise


class ModelSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    bundle: Name | None = None
    beam: Annotated[int, Meta(ge=1, le=MAX_BEAM)] = DEFAULT_BEAM
    threads: Annotated[int, Meta(ge=1, le=256)] | None = None
    captions_per_s: Annotated[float, Meta(ge=1, le=1000)] = 5.0


class SpeechSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    voice: Name = "en"
    rate: Annotated[int, Meta(ge=80, le=450)] = 200  # words a minute; the limits are espeak's
    volume: Annotated[float, Meta(gt=0, le=1)] = 1.0
    device: Name = "default"


class NarratorSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    max_frame_age_s: Annotated[float, Meta(gt=0, le=10)] = 1.0
    repeat_after_s: Annotated[float, Meta(ge=0)] = 30.0


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    camera: CameraSettings = CameraSettings()
    model: ModelSettings = ModelSettings()
    speech: SpeechSettings = SpeechSettings()
    narrator: NarratorSettings = NarratorSettings()


def load_settings(file: Path | None, options: dict[str, Any]) -> Settings:
    """Options win over the file, and the file over the defaults."""
    return validate(overlay(read_toml(file) if file else {}, options), Settings, file)
