"""How well the alignment model finds a photo's sentences, and a sentence's photo."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgecap.data.caption_sets import CaptionedPhoto, CaptionSet
from edgecap.evaluation.correlation import spearman
from edgecap.evaluation.narration import Figures
from edgecap.progress import track, track_with
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.system.files import read_text

_MOST_PHOTOS = 5000


def retrieval_figures(scores: Floats, photo_of_sentence: NDArray[np.int64]) -> dict[str, float]:
    """`scores` is [photos, sentences]. A rank is that of the best true match, and ties count against it."""
    is_pair = photo_of_sentence == np.arange(len(scores))[:, None]
    true = np.where(is_pair, scores, -np.inf)
    figures: dict[str, float] = {}
    for direction, axis in (("photo_to_sentence", 1), ("sentence_to_photo", 0)):
        ranks = 1 + ((scores >= true.max(axis=axis, keepdims=True)) & ~is_pair).sum(axis=axis)
        figures |= {f"{direction}_R@{k}": 100 * float((ranks <= k).mean()) for k in (1, 5, 10)}
        figures[f"{direction}_median_rank"] = float(np.median(ranks))
    return figures


def _regions(captioner: Captioner, photos: Sequence[Path]) -> Floats:
    views = track_with(photos, captioner.map(captioner.look, photos), "Encoding")
    return np.stack([captioner.aligner.regions(view.features) for _, view in views])


def retrieval_report(captioner: Captioner, photos: Sequence[CaptionedPhoto]) -> Figures:
    if len(photos) > _MOST_PHOTOS:
        raise EdgecapError(f"Every photo is scored against every sentence, so the limit is {_MOST_PHOTOS} photos.")
    regions = _regions(captioner, [photo.path for photo in photos])
    owners, texts = zip(*((index, text) for index, photo in enumerate(photos) for text in photo.captions), strict=True)
    scores = np.stack(
        [captioner.aligner.scores(regions, captioner.aligner.sentence(text)) for text in track(texts, "Ranking")],
        axis=1,
    )
    return {"photos": len(photos), **retrieval_figures(scores, np.array(owners))}


def ratings_report(captioner: Captioner, file: Path, images: Path | None) -> Figures:
    """Flickr8k's ExpertAnnotations.txt: a photo, a caption's id, and three people's ratings of the pair."""
    tokens = next(iter(sorted(file.parent.glob("*[0-9]k.token.txt"))), None)
    if tokens is None:
        raise EdgecapError(f"{file} names its captions by id.", "Put Flickr8k.token.txt beside it.")
    photos = {photo.path.name: photo for photo in CaptionSet(tokens, images).photos("test")}
    pairs = []
    ratings = []
    for line in filter(str.strip, read_text(file).splitlines()):
        try:
            name, caption_id, *votes = re.split(r"[\s,;]+", line.replace('"', "").strip().rstrip(",;"))
            source, _, number = caption_id.partition("#")
            pairs.append((photos[name].path, photos[source].captions[int(number)]))
            ratings.append(statistics.mean(map(float, votes)))
        except (ValueError, LookupError):
            raise EdgecapError(
                f"{file} has the line {line[:80]!r}.", "Each must hold a test photo, a caption's id and its ratings."
            ) from None
    if not pairs:
        raise EdgecapError(f"{file} is empty.", "Name Flickr8k's ExpertAnnotations.txt.")
    paths = list(dict.fromkeys(path for path, _ in pairs))
    regions = dict(zip(paths, _regions(captioner, paths), strict=True))
    scores = [
        float(captioner.aligner.scores(regions[path][None], captioner.aligner.sentence(text))[0])
        for path, text in pairs
    ]
    return {"pairs": len(pairs), "spearman": 100 * spearman(scores, ratings)}
