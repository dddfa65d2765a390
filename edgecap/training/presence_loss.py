"""Teaches the presence head from caption words and, where there are any, boxes."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn

from edgecap.data.boxes import Box, Boxes, confirmed
from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.models.presence import PresenceHead
from edgecap.training.objective import Photos
from edgecap_runtime.backends import Floats
from edgecap_runtime.judgement.things import PEOPLE, Lexicon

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
        self._lexicon = Lexicon(head.things)
        self._column = {thing.name: index for index, thing in enumerate(head.things)}
        self._taught = np.array([thing.name in taught for thing in head.things])
        labels = {box.label for each in boxes.values() for box in each}
        self._column_of_label = {thing.box: self._column[thing.name] for thing in head.things if thing.box in labels}
        self._located = np.array([thing.box in labels for thing in head.things])
        self._counted = self._located | [thing.name == PEOPLE and "person" in labels for thing in head.things]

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
