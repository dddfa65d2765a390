"""`edgecap run`"""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from edgecap.cli.options import (
    AudioDevice,
    Beam,
    Camera,
    Config,
    Gendered,
    Json,
    Microphone,
    Model,
    Rotation,
    Threads,
    Video,
    Voice,
    check_one_source,
)
from edgecap.cli.output import print_json
from edgecap.progress import note
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.settings import Talkativeness
from edgecap_runtime.system.board import require_linux
from edgecap_runtime.system.signals import on_stop_signal


def run(
    camera: Camera = None,
    video: Video = None,
    model: Model = None,
    config: Config = None,
    fallback_config: Annotated[Path | None, Option(help="Settings to use if --config has a mistake.")] = None,
    backend: Annotated[
        Literal["auto", "cpu"] | None, Option(help="auto, the default, moves to TensorRT where that works.")
    ] = None,
    mute: Annotated[bool, Option("--mute", help="Play nothing, but keep the timing of speech.")] = False,
    audio_out: Annotated[Path | None, Option(help="Record speech to a WAV file instead of playing it.")] = None,
    annotate: Annotated[Path | None, Option(help="Record the view, with what was said, to an MP4 file.")] = None,
    find: Annotated[
        list[str] | None, Option(help='Say when this comes into view, such as "a bench". Repeat it for the button.')
    ] = None,
    talkativeness: Annotated[Talkativeness | None, Option(help="How much is said unasked. Default: normal.")] = None,
    gendered: Gendered = False,
    seconds: Annotated[float | None, Option(min=0, help="Stop this long after the first frame.")] = None,
    voice: Voice = None,
    rate: Annotated[int | None, Option(help="Words a minute, from 80 to 450. Default: 200.")] = None,
    volume: Annotated[float | None, Option(help="Above 0, and up to 1, which is the default.")] = None,
    audio_device: AudioDevice = None,
    microphone: Microphone = None,
    rotation: Rotation = None,
    beam: Beam = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Speak what a camera or a video shows."""
    require_linux("edgecap run")
    on_stop_signal(lambda _: sys.exit(0))
    from edgecap.bundles import find_bundle
    from edgecap.speech_models import find_speech_model
    from edgecap_runtime.camera.recorder import check_destination
    from edgecap_runtime.live import startup

    overrides = {
        "camera": {"source": camera, "rotation": rotation},
        "model": {"bundle": model, "backend": backend, "beam": beam, "threads": threads},
        "speech": {"voice": voice, "rate": rate, "volume": volume, "device": audio_device, "microphone": microphone},
        "narrator": {"talkativeness": talkativeness, "gendered_words": gendered or None},
        "find": {"targets": find or None, "at_start": bool(find) or None},
    }
    if find and not all(map(tokenise, find)):
        raise EdgecapError("There is nothing to look for.", 'Give --find a phrase, such as "a bench".')
    check_one_source(camera, video)
    if annotate:
        check_destination(annotate)
    options = startup.RunOptions(overrides, config, fallback_config, video, mute, audio_out, annotate, seconds)
    raise Exit(startup.run(options, find_bundle, find_speech_model, print_json if as_json else _print_plainly))


def _print_plainly(event: Mapping[str, object]) -> None:
    if event["event"] == "say":
        print(event["text"], flush=True)
    else:
        note("{seconds:.1f} s: {frames} frames, {captions} captioned, {utterances} spoken.".format_map(event))
