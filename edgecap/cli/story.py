"""`edgecap story`"""

import threading
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgecap.bundles import find_bundle
from edgecap.cli.options import Gendered, Json
from edgecap.cli.output import print_json
from edgecap.weights import find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en import messages
from edgecap_runtime.settings import SpeechSettings

_MIN_PHOTOS = 2
_MAX_PHOTOS = 10


def story(
    paths: Annotated[list[Path] | None, Argument(metavar="PHOTO_OR_FOLDER...")] = None,
    video: Annotated[Path | None, Option(help="Tell of this video's distinct scenes instead.")] = None,
    model: Annotated[str | None, Option(help="A storyteller from `edgecap train`. Default: the shipped one.")] = None,
    speak: Annotated[bool, Option("--speak", help="Say it aloud too.")] = False,
    audio_out: Annotated[Path | None, Option(help="Record the speech to a WAV file instead.")] = None,
    gendered: Gendered = False,
    as_json: Json = False,
) -> None:
    """Make up a story from two to ten photos. It embellishes: for what is really there, use `caption`."""
    from edgecap_runtime.camera.photos import find_photos
    from edgecap_runtime.camera.sources import Video
    from edgecap_runtime.speech.outputs import Recording, SoundCard

    if bool(paths) == bool(video):
        raise EdgecapError("A story is told of photos or of a video.", "Give either photos or --video.")
    photos = [photo for path in paths or [] for photo in (find_photos(path) if path.is_dir() else [path])]
    if video:
        Video(video)
    elif not _MIN_PHOTOS <= len(photos) <= _MAX_PHOTOS:
        fix = "For one photo, use `edgecap caption`." if len(photos) == 1 else "Name fewer."
        raise EdgecapError(f"A story needs {_MIN_PHOTOS} to {_MAX_PHOTOS} photos, not {len(photos)}.", fix)
    recording = Recording(audio_out) if audio_out else None

    # These load PyTorch, so the arguments are checked first.
    from edgecap.research.stories.storyteller import Storyteller
    from edgecap.research.stories.tell import tell_story

    teller = Storyteller.load(find_checkpoint(model)) if model else Storyteller.load()
    sentences = tell_story(teller, find_bundle(teller.settings.captioner), video or photos, gendered)
    print_json({"sentences": sentences}) if as_json else print("\n".join(sentences), flush=True)
    if recording:
        with closing(recording):
            recording.append(_rendered(sentences))
    elif speak:
        SoundCard(SpeechSettings()).play(_rendered(sentences), threading.Event())


def _rendered(sentences: list[str]) -> bytes:
    from edgecap_runtime.speech.voice import Voice

    with closing(Voice(SpeechSettings())) as voice:
        return b"".join(map(voice.render, [messages.MADE_UP, *sentences]))
