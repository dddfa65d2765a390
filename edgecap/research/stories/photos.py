"""Gives stories their photos: their own where the builder has them, or else model-labelled matches from another set."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.models.captioner import CaptionModel
from edgecap.models.heads.alignment import AlignmentModel
from edgecap.progress import in_chunks, note, track
from edgecap.research.stories.data import SPLITS, Story
from edgecap.training.context import TrainContext
from edgecap.training.objective import Photos
from edgecap_runtime.camera.photos import find_photos
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import UNKNOWN

Stories = dict[str, list[Story]]  # by split
_SHORTLIST = 40  # by the whole view, before every region is scored
_DRAWN_FROM = 3  # best matches, or a stock sentence would get the same photo every time


def aligner_of(model: CaptionModel) -> AlignmentModel:
    if model.alignment is None:
        raise EdgecapError("Stories need a captioner with an alignment model.", "Name a shipped one.")
    return model.alignment


@torch.no_grad()
def regions_of(model: CaptionModel, paths: Sequence[Path], context: TrainContext) -> Tensor:
    """The alignment's regions, [photos, windows, width], in half precision."""
    photos = [CaptionedPhoto(path.name, path, ()) for path in paths]
    features, aligner = context.reader(context.cache(model, photos)), aligner_of(model).to(context.team.device)
    return torch.cat(
        [aligner.regions(features(chunk).float()).half() for chunk in track(in_chunks(photos), "Reading regions")]
    )


def with_own_photos(stories: Stories, folder: Path) -> Stories:
    by_id = {path.stem: str(path.resolve()) for path in find_photos(folder)}
    kept = {
        split: [
            replace(story, photos=tuple(map(by_id.__getitem__, story.photos)))
            for story in each
            if by_id.keys() >= set(story.photos)
        ]
        for split, each in stories.items()
    }
    if not all(kept.values()):
        raise EdgecapError(
            f"{folder} has the photos of too few stories.", "Each must be named by its id, as in 1741642.jpg."
        )
    if missing := sum(map(len, stories.values())) - sum(map(len, kept.values())):
        note(f"{missing} stories lack a photo, and are left out.")
    return kept


@torch.no_grad()
def with_matched_photos(stories: Stories, pool: Photos, matcher: CaptionModel, context: TrainContext) -> Stories:
    """Each split draws on photos of its own, and no story shows one twice."""
    matched: Stories = {}
    end, draw = 0, random.Random(0)
    for split, tenths in SPLITS.items():
        start, end = end, end + len(pool) * tenths // 10
        paths = [photo.path for photo in pool[start:end]]
        if len(paths) < max(len(story.sentences) for story in stories[split]):
            raise EdgecapError(
                f"{len(pool)} photos are too few to match with stories.", "Add photos to `data`, or name `images`."
            )
        rank = _ranker(aligner_of(matcher), regions_of(matcher, paths, context))
        matched[split] = []
        for chunk in track(in_chunks(stories[split], 20), f"Matching {split} stories"):
            rankings = iter(rank([sentence for story in chunk for sentence in story.sentences]))
            for story in chunk:
                rows: list[int] = []
                for _ in story.sentences:
                    rows.append(draw.choice([row for row in next(rankings) if row not in rows][:_DRAWN_FROM]))
                matched[split].append(replace(story, photos=tuple(str(paths[row]) for row in rows)))
    return matched


def _ranker(aligner: AlignmentModel, regions: Tensor) -> Callable[[list[str]], list[list[int]]]:
    wholes = regions[:, -1].float()

    def rank(sentences: list[str]) -> list[list[int]]:
        words = aligner.words([aligner.vocabulary.ids(text) or [UNKNOWN] for text in sentences])
        shortlist = (words.sum(dim=1) @ wholes.T).topk(min(_SHORTLIST, len(wholes))).indices  # [sentences, photos]
        dots = regions[shortlist].float().flatten(1, 2) @ words.mT
        scores = dots.unflatten(1, (shortlist.shape[1], -1)).amax(dim=2).sum(dim=2)
        return shortlist.gather(1, scores.argsort(dim=1, descending=True)).tolist()

    return rank
