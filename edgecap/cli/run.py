"""`edgecap run`"""

import math
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from edgecap.cli.options import Beam, Camera, Config, Gendered, Json, Model, Rotation, Threads, Video, choose_source
from edgecap.cli.output import print_json
from edgecap.cli.signals import on_stop_signal
from edgecap.progress import note
from edgecap_runtime.errors import EdgecapError, StuckError
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.settings import Settings, Talkativeness, load_settings

POWER_OFF_STATUS = 64  # device/edgecap.service powers the board off when it sees this
_RESTARTED = "EDGECAP_RESTARTED"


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
    voice: Annotated[str | None, Option(help="An espeak-ng voice, such as en-us or en+f3.")] = None,
    rate: Annotated[int | None, Option(help="Words a minute, from 80 to 450. Default: 200.")] = None,
    volume: Annotated[float | None, Option(help="Above 0, and up to 1, which is the default.")] = None,
    audio_device: Annotated[str | None, Option(help="A name from `aplay -L`, or usb.")] = None,
    rotation: Rotation = None,
    beam: Beam = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Speak what a camera or a video shows."""
    on_stop_signal(lambda _: sys.exit(0))
    from edgecap.cli.bundles import find_bundle
    from edgecap_runtime import messages
    from edgecap_runtime.live.app import LiveRun, say_event, say_last_words
    from edgecap_runtime.speech.outputs import Muted, Recording, SoundCard
    from edgecap_runtime.speech.speaker import Speaker
    from edgecap_runtime.speech.voice import Voice

    options = {
        "camera": {"source": camera, "rotation": rotation},
        "model": {"bundle": model, "backend": backend, "beam": beam, "threads": threads},
        "speech": {"voice": voice, "rate": rate, "volume": volume, "device": audio_device},
        "narrator": {"talkativeness": talkativeness, "gendered_words": gendered or None},
        "find": {"targets": find or None, "at_start": bool(find) or None},
    }
    if find and not all(map(tokenise, find)):
        raise EdgecapError("There is nothing to look for.", 'Give --find a phrase, such as "a bench".')
    if annotate:
        from edgecap_runtime.camera.recorder import check_destination

        check_destination(annotate, video)
    emit = print_json if as_json else _print_plainly
    with ExitStack() as stack:

        def prepare(file: Path | None) -> tuple[Settings, Voice]:
            settings = load_settings(file, options)
            voice = stack.enter_context(closing(Voice(settings.speech)))
            voice.render(messages.READY.text)  # an unknown voice is a mistake in the settings too
            return settings, voice

        notices = [messages.READY] if os.environ.pop(_RESTARTED, None) else []
        try:
            settings, spoken_by = prepare(config)
        except EdgecapError as error:
            if not fallback_config:
                raise
            note(f"{error} Using {fallback_config} instead.")
            settings, spoken_by = prepare(fallback_config)
            notices.append(messages.BAD_SETTINGS)
        source = choose_source(camera, video, settings)
        channels = 2 if settings.find.targets else 1  # only a find's tone is panned
        recording = stack.enter_context(closing(Recording(audio_out, channels))) if audio_out else None
        output = recording or (Muted() if mute else SoundCard(settings.speech.device, channels))
        speaker = stack.enter_context(Speaker(spoken_by, output, settings.speech.volume, settings.speech.wait))
        live = None
        try:
            live = LiveRun(source, find_bundle(settings.model.bundle), speaker, settings, emit, annotate)
            for notice in notices:
                live.post(notice)
            on_stop_signal(lambda _: live.request_stop())
            live.run(math.inf if seconds is None else seconds, recording.start if recording else None)
        except Exception as error:
            on_stop_signal(lambda _: sys.exit(1))
            # A fresh start would replay a video, overwrite a recording, or outlast --seconds.
            restarts = isinstance(error, StuckError) and not (video or audio_out or annotate or seconds)
            words = messages.RESTARTING if restarts else messages.STOPPED
            say_last_words(speaker, words, lambda: emit(say_event(words, live.elapsed_s if live else 0.0)))
            if not restarts:
                raise
            note(f"{error} Starting again.")
            stack.close()
            os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, _RESTARTED: "1"})
    if live.narrator.shutting_down and settings.controls.power_off:
        raise Exit(POWER_OFF_STATUS)


def _print_plainly(event: Mapping[str, object]) -> None:
    if event["event"] == "say":
        print(event["text"], flush=True)
    else:
        note("{seconds:.1f} s: {frames} frames, {captions} captioned, {utterances} spoken.".format_map(event))
