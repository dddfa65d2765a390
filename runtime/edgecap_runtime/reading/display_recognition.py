"""Reads seven-segment digits at the places where a text detector saw something, and passes over ordinary print."""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.boxes import grown, height_of, width_of
from edgecap_runtime.reading.display_strips import (
    CHARACTERS,
    STEP,
    STRIP_HEIGHT,
    box_at,
    cut_strip,
    normalised,
    open_network,
)

WEIGHTS = Path(__file__).with_name("display_recogniser.onnx")
_WIDEST_STRIP = 480  # in pixels
_SLACK = 2  # steps beyond the number's ends, in which a character still belongs to it
NEARBY = 8  # steps beyond them, in which a character casts doubt on it
_STEEPEST = 0.35  # the most that one look corrects a slope by


class Crop(NamedTuple):
    across: float  # the margin at each end, in heights of the box
    down: float  # above and below
    stretch: float = 1.0


class Look(NamedTuple):
    text: str
    box: Floats  # close around the digits
    sureness: float  # the probability that they are seven-segment digits
    log_probabilities: Floats  # [steps, characters], over the number and what is near it

    def probability_of(self, text: str) -> float:
        """CTC's forward algorithm. Unlike a character's own peak, it also weighs a point or a sign that is left out."""
        labels = np.zeros(2 * len(text) + 1, int)  # with a blank around each
        labels[1::2] = [CHARACTERS.index(each) for each in text]
        may_skip = labels[2:] != labels[:-2]
        paths = np.zeros(len(labels))
        paths[0] = 1
        for step in np.exp(self.log_probabilities[:, labels]):
            arriving = paths.copy()
            arriving[1:] += paths[:-1]
            arriving[2:] += np.where(may_skip, paths[:-2], 0)
            paths = arriving * step
        return float(paths[-2:].sum())


class DisplayRecogniser:
    """The network of recipes/displays. A look takes under a millisecond."""

    def __init__(self, weights: Path = WEIGHTS) -> None:
        self._session = open_network(weights)

    def look(self, pixels: Pixels, box: Floats, crop: Crop) -> list[Look]:
        """Each number in and around the box. The one nearest to its middle comes first."""
        region = grown(box, crop.across, crop.down).astype(np.float32)
        width = min(crop.stretch * STRIP_HEIGHT * width_of(region) / height_of(region), _WIDEST_STRIP)
        strip = cut_strip(pixels, region, STEP * round(width / STEP))
        (characters,), (extent,) = self._session.run(None, {"strips": normalised(strip)[None]})
        ends = np.flatnonzero(np.diff(extent[:, 0] > 0, prepend=False, append=False)).reshape(-1, 2).tolist()
        looks = []
        for start, end in sorted(ends, key=lambda run: abs(sum(run) - len(extent))):
            best = characters[max(0, start - _SLACK) : end + _SLACK].argmax(axis=1)
            text = "".join(CHARACTERS[index] for index, _ in itertools.groupby(best))
            if text and end - start > 1:
                nearby = characters[max(0, start - NEARBY) : end + NEARBY]
                sureness = 1 / (1 + math.exp(-np.median(extent[start:end, 0])))
                looks.append(Look(text, _digits_box(region, extent, start, end), sureness, nearby))
        return looks


def _digits_box(region: Floats, extent: Floats, start: int, end: int) -> Floats:
    """The rectangle in the photo that fits the top and the bottom which each step gave."""
    size = np.array([width_of(region), height_of(region)])
    tops, bottoms = extent[start:end, 1:].T * size[1]
    step = size[0] / len(extent)
    across = (np.arange(start, end) + 0.5) * step
    middles = (tops + bottoms) / 2
    slope = np.clip(np.polyfit(across, middles, 1)[0], -_STEEPEST, _STEEPEST)
    along = np.array([1, slope]) * (end - start) * step / 2
    below = np.array([-slope, 1]) * max(np.mean(bottoms - tops), size[1] / 8) / 2
    corners = box_at(np.array([across.mean(), middles.mean()]), along, below)
    axes = np.array([region[1] - region[0], region[3] - region[0]]) / size[:, None]
    return (region[0] + corners @ axes).astype(np.float32)
