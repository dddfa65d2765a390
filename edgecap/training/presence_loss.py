"""Teaches the presence head from caption words, class labels, boxes, and SigLIP 2's embeddings."""

from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from edgecap.data.boxes import Box, Boxes, confirmed
from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.data.things import mentioned
from edgecap.models.heads.presence import PresenceHead, Scores
from edgecap.training.objective import Photos
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.lexicon import OWN_BODY, PEOPLE, PERSON, Lexicon
from edgecap_runtime.model.vocabulary import tokenise

_SMALLEST_AREA = 0.004  # a fifth of a region. Smaller things are neither demanded nor denied
_MAP_WEIGHT = 0.3
_OPEN_MAP_WEIGHT = 0.15
_EMBEDDING_WEIGHT = 40.0
_SUBJECT_WEIGHT = 2.0
_LABEL_WEIGHT = 2.0
_PERSON_WEIGHT = 4.0  # an invented person, or a missed one, is the mistake that a wearer minds most
# Further, for hands with nobody else in view: few photos show that, and a wearer's nearly all do.
_OWN_BODY_WEIGHT = 6.0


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

    def __init__(
        self, head: PresenceHead, taught: Collection[str], boxes: Boxes, subjects: Mapping[Path, str], grid: int
    ) -> None:
        self._head = head
        self._boxes = boxes
        self._subjects = subjects
        self._grid = grid
        self._lexicon = Lexicon(head.things)
        rows = head.things[: len(head.config.things)]
        self._column = {thing.name: index for index, thing in enumerate(head.things)}
        self._taught = np.array([thing.name in taught for thing in rows], np.float32)
        self._taught *= [_PERSON_WEIGHT if thing.name == PERSON else 1 for thing in rows]
        self._own_body = [index for index, thing in enumerate(rows) if thing.name in OWN_BODY]
        self._person = [index for index, thing in enumerate(rows) if thing.name == PERSON]
        labels = {box.label for each in boxes.values() for box in each}
        self._column_of_label = {thing.box: self._column[thing.name] for thing in rows if thing.box in labels}
        self._located = np.array([thing.box in labels for thing in rows])
        self._counted = self._located | [thing.name == PEOPLE and "person" in labels for thing in rows]
        self._truths = cache(self._find_truths)

    def __call__(self, features: Tensor, own: Photos, teacher: Tensor | None) -> Tensor:
        """Summed over the photos. `teacher` is their embeddings, [photos, 768]."""
        scores = self._head.train()(features)
        located = torch.from_numpy(self._located).to(features.device)
        present, weights, complete, covered, mapped, subjects = (
            torch.from_numpy(np.stack(part)).to(features.device) for part in zip(*map(self._labels, own), strict=True)
        )
        captions = torch.tensor([len(photo.captions) for photo in own], device=features.device)[:, None]
        missed = (captions * nn.functional.logsigmoid(-self._head.mention_rate)).exp() * ~complete
        found = (scores.logits.float().sigmoid() * (1 - missed)).clamp(1e-6, 1 - 1e-6)
        loss = -(torch.where(present, found, 1 - found).log() * weights).sum()

        def map_loss(maps: Tensor) -> Tensor:
            by_region = nn.functional.binary_cross_entropy_with_logits(maps, covered, reduction="none")
            return (by_region.sum(dim=1) * mapped).sum() / self._grid

        loss = loss + _MAP_WEIGHT * map_loss(scores.maps[:, :, located])
        if teacher is None or not (vocabulary := self._head.open):
            return loss
        open_maps = vocabulary.map_logits(scores.hidden, vocabulary.names.table[: len(located)][located])
        with torch.autocast(features.device.type, enabled=False):
            return loss + _OPEN_MAP_WEIGHT * map_loss(open_maps) + self._distillation(scores, teacher, subjects)

    def _distillation(self, scores: Scores, teacher: Tensor, subjects: Tensor) -> Tensor:
        """Towards the teacher's embedding and its choice of subject, and towards any labels that people gave."""
        vocabulary = self._head.open
        assert vocabulary
        student = vocabulary.distilled(scores.hidden.float())
        teacher = teacher - vocabulary.mean
        own, wanted = (each @ vocabulary.names.table.T for each in (student, teacher))
        targets = vocabulary.table_logits(wanted).softmax(dim=1)
        loss = _EMBEDDING_WEIGHT * (student - teacher).square().sum()
        loss = loss + _SUBJECT_WEIGHT * nn.functional.cross_entropy(
            vocabulary.table_logits(own), targets, reduction="sum"
        )
        shares = vocabulary.subject(own).gather(1, subjects.clamp(min=0)[:, None])[:, 0]
        return loss - _LABEL_WEIGHT * ((shares + 1e-3).log() * (subjects >= 0)).sum()

    def _labels(self, photo: CaptionedPhoto) -> tuple[np.ndarray, ...]:
        plainly_there, there, subject = self._truths(photo)
        present = self._as_row(plainly_there)
        at_all = self._as_row(there)
        covered = np.zeros((self._grid**2, len(present)), np.float32)
        for box in self._boxes.get(photo.path, []):
            if (column := self._column_of_label.get(box.label)) is not None:
                covered[:, column] = np.maximum(covered[:, column], coverage(box, self._grid))
        weights = self._taught * (present == at_all)
        has_boxes = photo.path in self._boxes
        if present[self._own_body].any() and not present[self._person].any():
            weights[self._person] *= _OWN_BODY_WEIGHT
        mapped = (weights > 0) & has_boxes & (present == covered.any(axis=0))
        complete = self._counted & has_boxes | present & (not photo.captions)
        return present, weights, complete, covered[:, self._located], mapped[self._located], np.array(subject)

    def _find_truths(self, photo: CaptionedPhoto) -> tuple[list[int], list[int], int]:
        """The rows of what is plainly there and of what is there at all, and the column of its label or -1."""
        lexicon = self._lexicon
        boxes = self._boxes.get(photo.path, [])
        subject = lexicon.named_in(tokenise(self._subjects.get(photo.path, "")))[:1]
        visible = [box for box in boxes if box.area >= _SMALLEST_AREA]
        named = mentioned(lexicon, photo.captions)
        if named & OWN_BODY and PERSON not in named:  # COCO boxes a lone hand as a person
            visible = boxes = [box for box in boxes if box.label != "person"]
        present, at_all = (
            [
                self._column[name]
                for name in confirmed(lexicon, (*photo.captions, *subject), each)
                if name in self._column
            ]
            for each in (visible, boxes)
        )
        return present, at_all, self._column[subject[0]] if subject else -1

    def _as_row(self, columns: list[int]) -> np.ndarray:
        row = np.zeros(len(self._column), bool)
        row[columns] = True
        return row[: len(self._taught)]
