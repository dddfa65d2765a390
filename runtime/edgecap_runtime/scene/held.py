"""Where the thing is that the wearer holds or shows, and a closer look at it.

A linear probe on the encoder's regions finds it. recipes/wearer/own_things.py fits one for each shipped encoder,
with the similarities from which a taught thing is named. They are stored by the encoder's id, so that every bundle and
every fine-tuning of that encoder has them.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from safetensors.numpy import load_file

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.heads.windows import WHOLE, Window
from edgecap_runtime.model.lexicon import HAND

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View

FITS = Path(__file__).with_name("held.safetensors")
# These were chosen on validation photos.
_HAND_FROM = 0.3  # a probability
_THING_FROM = 0.2  # the probability of its likeliest region
_BLOB_FROM = 0.5  # of that
_MARGIN = 0.05  # as a share of the view's side
_LEAST_WIDTH = 0.3  # a tighter crop loses what tells a thing's size
_LEAST_HEIGHT = 0.39
_SMALL_BELOW = 0.25  # the share of the view, under which the rest of it is mostly background
_NAMED_WHOLE_FROM = 0.5  # a closer look at so large a thing does not name it better
_LARGE_GROWTH = 1.15  # of a large thing's crop
_LIKENESS_WEIGHT = 0.7  # in logits, for each standard deviation of the regions' similarity with a sought thing
_LABEL_GROWTH = 1.5  # so that no word is cut in two


class Label(NamedTuple):
    """The part of a frame in which a thing's words are to be read."""

    pixels: Pixels
    thing: Window  # within those pixels. Words outside it are the shelf's


@dataclass(frozen=True, eq=False)
class Shown:
    """The thing that a view most seems to show."""

    view: "View"
    cells: Floats  # [regions]: the probability that each is part of it
    window: Window
    wider: "Shown | None" = None  # for a closer look: the same thing in the whole view

    @property
    def is_there(self) -> bool:
        return bool(self.cells.max() >= _THING_FROM)

    @property
    def is_small(self) -> bool:
        return self.window.area < _SMALL_BELOW

    @property
    def has_hand(self) -> bool:
        return (self.wider or self).view.detections.probability(HAND) >= _HAND_FROM

    @property
    def embedding(self) -> Floats:
        """From the encoder alone, which no fine-tuning or new head changes."""
        embedding = unit(self.cells @ self.view.features)
        return unit(embedding + self.wider.embedding) if self.wider and not self.wider.is_small else embedding

    @property
    def surroundings(self) -> Window:
        """A small thing in a hand with what is around it, or else the whole view."""
        is_held = self.has_hand and self.is_there
        return self.window.grown(_LABEL_GROWTH) if is_held and self.is_small else WHOLE

    @property
    def label(self) -> Label:
        if self.wider:
            return self.wider.label
        if not (self.has_hand and self.is_there):
            return Label(self.view.frame, WHOLE)
        outer = self.window.grown(_LABEL_GROWTH)
        origin = np.array([outer.left, outer.top] * 2)
        size = np.array([outer.right, outer.bottom] * 2) - origin
        return Label(outer.crop(self.view.frame), Window(*((self.window - origin) / size).tolist()))


def unit(vector: Floats) -> Floats:
    return vector / max(float(np.linalg.norm(vector)), 1e-9)


@cache
def fit_of(encoder_id: str) -> dict[str, Floats]:
    """Empty for an encoder that is not shipped."""
    prefix = f"{encoder_id}."
    tensors = load_file(FITS).items()
    return {key.removeprefix(prefix): each.astype(np.float32) for key, each in tensors if key.startswith(prefix)}


def locate(view: "View", fit: dict[str, Floats], like: Floats | None = None) -> Shown:
    """It prefers the regions that are `like` an embedding. With no probe that fits, the thing is the whole view."""
    regions, width = view.features.shape
    if not fit or (regions, width) != (fit["prior"].size, len(fit["probe"])):
        return Shown(view, np.ones(regions, np.float32), WHOLE)
    grid = math.isqrt(regions)
    # Each region votes for itself and its four neighbours, since a hand tells where its thing is.
    votes = (view.features @ fit["probe"] + fit["bias"]).reshape(grid, grid, -1)
    padded = np.pad(votes, ((1, 1), (1, 1), (0, 0)), mode="edge")
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1))  # [grid, grid, votes, 3, 3]
    logits = np.tensordot(patches, fit["kernel"], axes=3) + fit["prior"]
    if like is not None:
        similarities = (view.features @ like).reshape(grid, grid)
        logits += _LIKENESS_WEIGHT * (similarities - similarities.mean()) / max(similarities.std(), 1e-6)
    cells = (1 + np.tanh(logits / 2)) / 2 + 1e-6
    return Shown(view, cells.ravel(), _window_of(cells))


def closer_look(shown: Shown, fit: dict[str, Floats]) -> Shown:
    """The same thing in a crop around it, whose `view` is the crop's."""
    if shown.view.quality.flaw or shown.window == WHOLE:
        return shown
    closer = shown.view.closer(shown.window if shown.is_small else shown.window.grown(_LARGE_GROWTH))
    return shown if closer.quality.flaw else replace(locate(closer, fit), wider=shown)


def in_hand(view: "View", fit: dict[str, Floats]) -> Shown:
    """For its name or its colour. With no hand in view, the wearer may mean all that is there."""
    shown = locate(view, fit)
    return closer_look(shown, fit) if shown.has_hand and shown.window.area < _NAMED_WHOLE_FROM else shown


def _window_of(cells: Floats) -> Window:
    grid = len(cells)
    _, labels = cv2.connectedComponents((cells >= _BLOB_FROM * cells.max()).astype(np.uint8), connectivity=4)
    rows, columns = np.nonzero(labels == np.ravel(labels)[cells.argmax()])
    weights = cells[rows, columns]
    across = float(np.average(columns + 0.5, weights=weights)) / grid
    down = float(np.average(rows + 0.5, weights=weights)) / grid
    width = float(np.ptp(columns) + 1) / grid + _MARGIN
    height = float(np.ptp(rows) + 1) / grid + _MARGIN
    return Window.around((across, down), max(width, _LEAST_WIDTH), max(height, _LEAST_HEIGHT))
