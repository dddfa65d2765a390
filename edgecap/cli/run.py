"""`edgecap run`"""

import math
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Option

from edgecap.cli.options import Beam, Camera, Config, Json, Model, Rotation, Threads, Video, choose_source
from edgecap.cli.output import print_json
from edgecap.cli.signals import on_stop_signal
from edgecap.progress import note


def run(
    camera: Camera = None,
    video: Video = None,
    model: Model = None,
    config: Config = None,
    mute: Annotated[bool, Option("--mute", help="Play nothing, but keep the timing of speech.")] = False,
    audio_out: Annotated[Path | None, Option(help="Record speech to a WAV file instead of playing it.")] = None,
    seconds: Annotated[float | None, Option(min=0, help="Stop this long after the first frame.")] = None,
    voice: Annotated[str | None, Option(help="An espeak-ng voice, such as en-us or en+f3.")] = None,
    rate: Annotated[int | None, Option(help="Words a minute, from 80 to 450. Default: 200.")] = None,
    volume: Annotated[float | None, Option(help="Above 0, and up to 1, which is the default.")] = None,
    audio_device: Annotated[str | None, Option(help="A name from `aplay -L`.")] = None,
    rotation: Rotation = None,
    beam: Beam = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Speak what a camera or a video shows."""
    on_stop_signal(lambda _: sys.exit(0))
    from edgecap.cli.bundles import load_captioner
    from edgecap_runtime.live import Event, LiveRun
    from edgecap_runtime.narrator import FAULTS, STOPPED
    from edgecap_runtime.settings import load_settings
    from edgecap_runtime.speech.outputs import Muted, Recording, SoundCard
    from edgecap_runtime.speech.speaker import Speaker
    from edgecap_runtime.speech.voice import Voice

    def print_plainly(event: Event) -> None:
        if event["event"] == "say":
            print(event["text"], flush=True)
        else:
            note("{seconds:.1f} s: {frames} frames, {captions} captioned, {utterances} spoken.".format_map(event))

    options = {
        "camera": {"source": camera, "rotation": rotation},
        "model": {"bundle": model, "beam": beam, "threads": threads},
        "speech": {"voice": voice, "rate": rate, "volume": volume, "device": audio_device},
    }
    settings = load_settings(config, options)
    source = choose_source(camera, video, settings)
    with ExitStack() as stack:
        recording = stack.enter_context(closing(Recording(audio_out))) if audio_out else None
        output = recording or (Muted() if mute else SoundCard(settings.speech.device))
        speaker = Speaker(stack.enter_context(closing(Voice(settings.speech))), output, FAULTS, STOPPED)
        captioner = load_captioner(settings.model.bundle, settings.model.beam, settings.model.threads)
        live = LiveRun(source, captioner, speaker, settings, print_json if as_json else print_plainly)
        on_stop_signal(lambda _: live.request_stop())
        live.run(math.inf if seconds is None else seconds, recording.start if recording else None)
