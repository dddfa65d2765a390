"""Trains the presence head, then calibrates the confidence that rests on it."""

import math
from collections.abc import Collection
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from edgecap.data.boxes import Box, Boxes, boxes_of, confirmed
from edgecap.data.caption_sets import CaptionedPhoto, spread
from edgecap.data.things import things_to_learn
from edgecap.models.captioner import CaptionModel
from edgecap.models.heads.presence import PresenceHead
from edgecap.progress import note
from edgecap.training.confidence_fit import fit_confidence
from edgecap.training.context import TrainContext
from edgecap.training.loop import Loop
from edgecap.training.objective import Photos
from edgecap.training.recipe import Recipe
from edgecap.training.run_folder import RunFolder
from edgecap_export.graphs import Int8Features
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.bundle import Presence
from edgecap_runtime.model.heads.presence import Curve
from edgecap_runtime.model.lexicon import PEOPLE, Lexicon

_SMALLEST_AREA = 0.004  # a fifth of a region. Smaller things are neither demanded nor denied
_MAP_WEIGHT = 0.3


def coverage(box: Box, grid: int) -> Floats:
    """For each region, row by row: how much of it the box fills, or of the box it holds, whichever is more."""
    edges = np.linspace(0, 1, grid + 1)
    across, down = (
        np.diff(edges.clip(centre - size / 2, centre + size / 2)) / max(min(size, 1 / grid), 1e-6)
        for centre, size in ((box.x, box.width), (box.y, box.height))
    )
    return np.outer(down, across).ravel().clip(0, 1).astype(np.float32)


class PresenceLoss:
    """A caption leaves out much of what is there, so silence about a thing is only weak evidence against it.

    A thing that is there is named by at least one of n captions with chance 1 - (1 - rate)^n, and the head
    learns each thing's rate (after Misra et al. 2016). Boxes are taken to miss nothing of their classes.
    """

    def __init__(self, head: PresenceHead, taught: Collection[str], boxes: Boxes, grid: int) -> None:
        self._head, self._boxes, self._grid = head, boxes, grid
        self._lexicon = Lexicon(head.config.things)
        self._column = {thing.name: index for index, thing in enumerate(head.config.things)}
        self._taught = np.array([thing.name in taught for thing in head.config.things])
        labels = {box.label for each in boxes.values() for box in each}
        self._column_of_label = {
            thing.box: self._column[thing.name] for thing in head.config.things if thing.box in labels
        }
        self._located = np.array([thing.box in labels for thing in head.config.things])
        self._counted = self._located | [thing.name == PEOPLE and "person" in labels for thing in head.config.things]

    def __call__(self, features: Tensor, own: Photos) -> Tensor:
        """Summed over the photos."""
        logits, maps = self._head.train()(features)
        present, judged, complete, covered, mapped = (
            torch.from_numpy(np.stack(part)).to(features.device) for part in zip(*map(self._labels, own), strict=True)
        )
        captions = torch.tensor([len(photo.captions) for photo in own], device=features.device)[:, None]
        missed = (captions * nn.functional.logsigmoid(-self._head.mention_rate)).exp() * ~complete
        found = (logits.float().sigmoid() * (1 - missed)).clamp(1e-6, 1 - 1e-6)
        loss = -(torch.where(present, found, 1 - found).log() * judged).sum()
        by_region = nn.functional.binary_cross_entropy_with_logits(maps, covered, reduction="none")
        return loss + _MAP_WEIGHT * (by_region.sum(dim=1) * mapped).sum() / self._grid

    def _labels(self, photo: CaptionedPhoto) -> tuple[np.ndarray, ...]:
        boxes = self._boxes.get(photo.path, [])
        visible = [box for box in boxes if box.area >= _SMALLEST_AREA]
        present, at_all = (self._as_row(confirmed(self._lexicon, photo.captions, each)) for each in (visible, boxes))
        covered = np.zeros((self._grid**2, len(present)), np.float32)
        for box in boxes:
            if (column := self._column_of_label.get(box.label)) is not None:
                covered[:, column] = np.maximum(covered[:, column], coverage(box, self._grid))
        judged, has_boxes = self._taught & (present == at_all), photo.path in self._boxes
        mapped = self._located & judged & has_boxes & (present == covered.any(axis=0))
        return present, judged, self._counted & has_boxes, covered, mapped

    def _as_row(self, names: set[str]) -> np.ndarray:
        row = np.zeros(len(self._column), bool)
        row[[self._column[name] for name in names if name in self._column]] = True
        return row


_CENTRE_PHOTOS = 256
_FEWEST_STEPS = 150  # a small set is shown more often, since rare things need this many to leave their start
_FEWEST_BOXES = 10  # for a thing's side to be spoken


def train_presence(model: CaptionModel, recipe: Recipe, context: TrainContext, folder: RunFolder) -> None:
    corpus, stage, inherited = context.corpus, recipe.presence, model.head("presence")
    earlier = inherited.config if inherited else Presence([], Curve())
    photos = corpus.for_epoch(stage.photos, recipe.empty_room_weight)
    boxes = boxes_of([Path(name) for name in recipe.boxes], [*corpus.train, *corpus.val])
    labels = [box.label for photo in corpus.train for box in boxes.get(photo.path, [])]
    things = [
        replace(thing, located=thing.located or labels.count(thing.box or "") >= _FEWEST_BOXES)
        for thing in things_to_learn(corpus.train, earlier.things)
    ]
    if not things and not inherited:
        note("The captions name no thing often enough to check it, so this model will hedge all that it says.")
        return
    features = context.reader(context.cache(model, photos))
    torch.manual_seed(recipe.seed)
    merged = {thing.name: thing for thing in (*earlier.things, *things)}
    head = PresenceHead(replace(earlier, things=list(merged.values())), model.encoder, model.vocabulary)
    head.to(context.team.device)
    if inherited:  # only the rows of things in this data move, so that a few photos cannot erase the rest
        head.inherit(inherited)
        for layer in (head.project, head.surroundings, head.norm):
            layer.requires_grad_(False)
    else:
        head.centre.copy_(features(spread(photos, _CENTRE_PHOTOS)).float().mean(dim=(0, 1)))
    loss = PresenceLoss(head, {thing.name for thing in things}, boxes, model.encoder.grid)
    repeats = math.ceil(_FEWEST_STEPS * stage.batch_photos / (stage.epochs * len(photos)))
    identity = [recipe.for_captioner(), stage, recipe.boxes, things]
    loop = Loop(head, folder, context.team, identity, recipe.seed, 0.0 if inherited else recipe.weight_decay)
    loop.run_stage("presence", stage, photos * repeats, lambda own, batch: loss(features(own), own) / len(batch))
    model.heads["presence"] = head.half().float().eval()  # as a checkpoint stores it
    curve = context.team.from_leader(lambda: fit_confidence(model, Int8Features(model), corpus.val, boxes))
    head.config = replace(head.config, curve=curve)
