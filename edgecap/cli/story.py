"""`edgecap story`"""

import threading
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgecap.cli.options import Gendered, Json
from edgecap.cli.output import print_json
from edgecap.progress import note
from edgecap.weights import STORY, find_checkpoint
from edgecap_runtime import messages
from edgecap_runtime.errors import EdgecapError

_FEWEST_PHOTOS, _MOST_PHOTOS, _KEY_FRAMES = 2, 10, 5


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
        raise EdgecapError("Give either photos or --video.")
    photos = [photo for path in paths or [] for photo in (find_photos(path) if path.is_dir() else [path])]
    if video:
        Video(video)
    elif not _FEWEST_PHOTOS <= len(photos) <= _MOST_PHOTOS:
        cure = "For one photo, use `edgecap caption`." if len(photos) == 1 else "Name fewer."
        raise EdgecapError(f"A story needs {_FEWEST_PHOTOS} to {_MOST_PHOTOS} photos, not {len(photos)}.", cure)
    recording = Recording(audio_out) if audio_out else None
    sentences = _tell(find_checkpoint(model) if model else STORY, photos, video, gendered)
    print_json({"sentences": sentences}) if as_json else print("\n".join(sentences), flush=True)
    if recording:
        with closing(recording):
            recording.append(_rendered(sentences))
    elif speak:
        SoundCard("default").play(_rendered(sentences), threading.Event())


def _tell(folder: Path, photos: list[Path], video: Path | None, gendered: bool) -> list[str]:
    import numpy as np
    import torch

    from edgecap.cli.bundles import find_bundle
    from edgecap.research.stories.key_frames import key_frames
    from edgecap.research.stories.storyteller import Storyteller
    from edgecap_runtime.camera.photos import read_photo
    from edgecap_runtime.model.captioner import Captioner
    from edgecap_runtime.model.heads.alignment import Aligner
    from edgecap_runtime.scene.wording import without_gender, without_safety_claims

    teller = Storyteller.load(folder)
    bundle = find_bundle(teller.settings.captioner)
    captioner, aligner = Captioner.load(bundle), Aligner(bundle)
    views = [captioner.look(read_photo(photo)) for photo in photos]
    for photo, view in zip(photos, views, strict=True):
        if view.quality.flaw:
            raise EdgecapError(f"{photo} is unusable ({view.quality.flaw}).", "Leave it out.")
    if video:
        frames = key_frames(video, captioner, _KEY_FRAMES)
        if len(frames) < _FEWEST_PHOTOS:
            raise EdgecapError(
                f"{video} has fewer than two distinct, usable scenes.", "Use `edgecap run --video` for it."
            )
        note(f"Key frames at {', '.join(f'{each.second:.1f}' for each in frames)} s.")
        views = [each.view for each in frames]

    def worded(text: str) -> str:
        safe = without_safety_claims(text)
        return safe if gendered else without_gender(safe)

    told = teller.tell(torch.from_numpy(np.stack([aligner.regions(view.features) for view in views])), worded)
    return [
        messages.as_sentence(" ".join("I" if word == "i" else word for word in each.split())) for each in told if each
    ]


def _rendered(sentences: list[str]) -> bytes:
    from edgecap_runtime.settings import SpeechSettings
    from edgecap_runtime.speech.voice import Voice

    with closing(Voice(SpeechSettings())) as voice:
        return b"".join(map(voice.render, [messages.MADE_UP, *sentences]))
