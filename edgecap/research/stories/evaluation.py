"""Scores a run's storytellers on its test stories, with their own photos and with others'."""

from pathlib import Path

import numpy as np
import torch

from edgecap.evaluation.intervals import Scored
from edgecap.progress import track
from edgecap.research.stories.data import read_stories
from edgecap.research.stories.storyteller import Storyteller
from edgecap.research.text.evaluation import Row
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.model.heads.alignment import Aligner


def story_report(tellers: list[Storyteller], bundle: Bundle, file: Path) -> list[Row]:
    """A story is scored whole, against its one reference. Each further row is followed by the first one's lead."""
    stories, captioner, aligner = read_stories(file), Captioner.load(bundle), Aligner(bundle)
    paths = list(dict.fromkeys(photo for story in stories for photo in story.photos))
    regions = {
        path: aligner.regions(captioner.look(read_photo(file.parent / path)).features)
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
