"""Tells a story of some photos or of a video's key frames, and scores a run's storytellers."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from edgecap.evaluation.intervals import Scored
from edgecap.progress import note, track
from edgecap.research.model_folder import Row
from edgecap.research.stories.data import read_stories
from edgecap.research.stories.storyteller import Storyteller
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.sources import Video
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en import messages
from edgecap_runtime.language.en.spelling import spell
from edgecap_runtime.language.en.words import GENDERED_PRONOUNS
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.model.captioner import Captioner, View
from edgecap_runtime.safety import claims_safety

_KEY_FRAMES = 5
_EVERY_S = 0.5
_LONGEST_S = 3600
_ALIKE = 0.85  # in similarity of embeddings: the same scene, with the camera a little turned


class KeyFrame(NamedTuple):
    second: float
    view: View


def tell_story(teller: Storyteller, bundle: Bundle, source: Sequence[Path] | Path, gendered: bool) -> list[str]:
    """A sentence for each of some photos, or for each key frame of a video."""
    captioner = Captioner.load(bundle)
    views = _views_of_video(source, captioner) if isinstance(source, Path) else _views_of_photos(source, captioner)

    def reword(text: str) -> str:
        return "" if claims_safety(text.split()) else spell(text.split(), gendered)

    regions = torch.from_numpy(np.stack([captioner.aligner.regions(view.features) for view in views]))
    told = teller.tell(regions, reword, banned=() if gendered else GENDERED_PRONOUNS)
    return [messages.as_sentence(re.sub(r"\bi\b", "I", text)) for text in told if text]


def _views_of_photos(photos: Sequence[Path], captioner: Captioner) -> list[View]:
    views = [captioner.look(read_photo(photo)) for photo in photos]
    for photo, view in zip(photos, views, strict=True):
        if view.quality.flaw:
            raise EdgecapError(f"{photo} is unusable ({view.quality.flaw}).", "Leave it out.")
    return views


def _views_of_video(video: Path, captioner: Captioner) -> list[View]:
    frames = key_frames(video, captioner, _KEY_FRAMES)
    if len(frames) < 2:
        raise EdgecapError(f"{video} has fewer than two distinct, usable scenes.", "Use `edgecap run --video` for it.")
    note(f"Key frames at {', '.join(f'{each.second:.1f}' for each in frames)} s.")
    return [each.view for each in frames]


def key_frames(path: Path, captioner: Captioner, most: int) -> list[KeyFrame]:
    """In order. Memory stays flat: when there is one too many, the blurrier of the two most alike goes."""
    video = Video(path)
    due_s = -math.inf
    if (length_s := video.length_s()) > _LONGEST_S:
        raise EdgecapError(f"{path} lasts {length_s / 60:.0f} minutes, and the limit is {_LONGEST_S // 60}.", "Cut it.")
    kept: list[KeyFrame] = []
    for pixels, second in video.timed_frames():
        if second < due_s:
            continue
        due_s = second + _EVERY_S
        view = captioner.look(pixels)
        if view.quality.flaw:
            continue
        kept.append(KeyFrame(second, view))
        embeddings = np.stack([each.view.detections.embedding for each in kept])
        similarity = np.triu(embeddings @ embeddings.T + 1, k=1) - 1
        if len(kept) > most or similarity.max() >= _ALIKE:
            earlier, later = map(int, np.unravel_index(similarity.argmax(), similarity.shape))
            # The earlier one stays unless it is clearly worse, or a slow pan would drag it along and never add a scene.
            del kept[
                earlier if kept[later].view.quality.sharpness > 1.15 * kept[earlier].view.quality.sharpness else later
            ]
    if due_s < 0:
        raise EdgecapError(f"{path} has no picture.", "Name a video that plays.")
    return kept


def story_report(tellers: list[Storyteller], bundle: Bundle, file: Path) -> list[Row]:
    """A story is scored whole, against its one reference. Each further row is followed by the first one's lead."""
    stories = read_stories(file)
    captioner = Captioner.load(bundle)
    paths = list(dict.fromkeys(photo for story in stories for photo in story.photos))
    regions = {
        path: captioner.aligner.regions(captioner.look(read_photo(file.parent / path)).features)
        for path in track(paths, "Encoding")
    }
    own = [torch.from_numpy(np.stack([regions[path] for path in story.photos])) for story in stories]
    swapped = own[len(own) // 2 :] + own[: len(own) // 2]  # far off, since neighbours are often of one album
    trials = [
        *((teller.settings.kind, teller, own) for teller in tellers),
        (f"{tellers[0].settings.kind}, photos swapped", tellers[0], swapped),
    ]
    rows: list[Row] = []
    first = None
    for name, teller, shown in trials:
        told = [teller.tell(each) for each in track(shown, name)]
        scored = Scored.of([" ".join(each) for each in told], [[" ".join(story.sentences)] for story in stories])
        repeats = sum(len(set(each)) < len(each) for each in told)
        rows.append({"model": name, **_estimates(scored, None), "stories with a repeat": repeats})
        if first:
            rows.append({"model": "the first's lead", **_estimates(first, scored), "stories with a repeat": None})
        first = first or scored
    return rows


def _estimates(scored: Scored, minus: Scored | None) -> Row:
    return {
        "BLEU-1": str(scored.bleu(1, minus)),
        "BLEU-4": str(scored.bleu(4, minus)),
        "CIDEr": str(scored.cider(minus)),
    }
