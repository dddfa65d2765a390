"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgecap.cli.private_arguments import original
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends import BackendName
from edgecap_runtime.settings import MAX_BEAM

Model = Annotated[
    str | None,
    Option(help="A bundle, siglip2-base, se-resnet50 or dinov2-small. Default: your last export, or siglip2-base."),
]
Beam = Annotated[int | None, Option(min=1, max=MAX_BEAM, help="Beam width. Default: 3.")]
Threads = Annotated[int | None, Option(min=1, max=256, help="Inference threads. Default: the cores, up to 4.")]
Backend = Annotated[
    BackendName, Option(help="tensorrt needs `edgecap build` first. tensorrt-on-cpu measures its graphs without a GPU.")
]
Gendered = Annotated[bool, Option("--gendered", help="Keep the model's guess of man or woman, in place of person.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Images = Annotated[Path | None, Option(help="The photos' folder, if not beside the captions.")]
SkipMissing = Annotated[bool, Option("--skip-missing", help="Leave out captions whose photos are missing.")]
Camera = Annotated[
    str | None, Option(callback=original, help="An index, a device path, usb, a stream URL or a GStreamer pipeline.")
]
AudioDevice = Annotated[str | None, Option(help="A name from `aplay -L`, or usb.")]
Microphone = Annotated[str | None, Option(help="A name from `arecord -L`, or usb. Default: as --audio-device.")]
Voice = Annotated[
    str | None,
    Option(help="An espeak-ng voice, such as en-us, or a Piper one, such as en_US-ljspeech-medium or its .onnx file."),
]
Rotation = Annotated[int | None, Option(help="Turn frames clockwise by 0, 90, 180 or 270 degrees.")]
Video = Annotated[Path | None, Option(help="A video file, played in real time in place of a camera.")]
Config = Annotated[Path | None, Option(help="A TOML settings file. Options override it.")]


def check_one_source(camera: str | None, video: Path | None) -> None:
    if video and camera is not None:
        raise EdgecapError("There are two sources of frames.", "Give --camera or --video, not both.")
