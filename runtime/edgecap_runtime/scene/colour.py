"""The colour of the thing in the middle of the view, in everyday words.

Two small networks look at a grid of cells. One weighs how likely each cell is to be part of the thing, and the other
names its colour, given the light. An open vocabulary adds what it knows of things, such as that pale denim is blue.
Each network is an ensemble of a few members. recipes/wearer/colours.py trains all of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from safetensors.numpy import load_file

from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.heads.presence import Coverage

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View

NAMES = ("black", "white", "grey", "red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "beige")
WEIGHTS = Path(__file__).with_name("colour.safetensors")
GRID = 28  # divides every shipped encoder's input
NAMING_FEATURES = 9  # the first of a cell's features, which are all that its name depends on
_RINGS = (0, 0.12, 0.3, 0.55, 0.85)  # radii, where an edge of the view is at 1
_ALIKE = np.array([14, 7, 7], np.float32)  # in CIELAB. Folds and shadows change lightness more than hue
_DISTILLED_TRUST = 0.3  # an embedding that was distilled from SigLIP 2's has kept little of the colours
_LARGE = 0.05 * GRID * GRID  # in cells. The embedding of a smaller thing is mostly that of its background
_SURE = 0.7
# Levels of the highlights' strongest channel.
_DARK = 32
_DIM = 64
_DIM_WHITE = 75  # a lightness
_SHADES_OF_A_SCENE = 64
_SECOND_SHARE = 0.18
_SECOND_DISTANCE = 50  # in CIELAB
# The lightness, from 0 to 100, under which a colour is called dark, and over which it is called light.
_SHADES = {
    "grey": (38, 68),
    "red": (28, 100),
    "green": (33, 72),
    "blue": (27, 65),
    "purple": (24, 62),
    "pink": (0, 80),
    "brown": (24, 55),
}
_VIVID = 55  # a colour of this chroma is never called light


@dataclass(frozen=True)
class Colour:
    names: tuple[str, ...]  # such as "dark blue". The main one, then perhaps a second; none when it is too dark to tell
    is_sure: bool


def colour_of(pixels: Pixels, view: "View") -> Colour:
    """`pixels` is the BGR frame that `view` was made from, at any size."""
    cells = Cells(pixels)
    # The view check's "dark" will not do, since it goes by grey levels, in which a strong blue is dark.
    if cells.highlights.max() < _DARK:
        return Colour((), is_sure=False)
    features = cells.features()
    of_thing = _softmax(_network("weigh", features)[..., 0])  # [members, cells]
    of_name = _softmax(_network("name", features[:, :NAMING_FEATURES]))  # [members, cells, names]
    votes = (of_thing[..., None] * of_name).mean(axis=0)
    shares = votes.sum(axis=0)
    area = 1 / np.square(votes.sum(axis=1)).sum()  # in cells
    probabilities = _softmax(share_logits(shares) + min(area / _LARGE, 1) * _embedding_logits(view))
    labs = votes.T @ cells.points / (shares[:, None] + 1e-12)  # [names, 3]

    main = int(probabilities.argmax())
    # A colour on the border of two names splits its votes as well, but then both stand for much the same pixels.
    is_second = (shares >= _SECOND_SHARE) & (np.linalg.norm(labs - labs[main], axis=1) >= _SECOND_DISTANCE)
    chosen = [main, int((shares * is_second).argmax())] if is_second.any() else [main]
    # With nothing else in view, auto-exposure makes black and white alike grey. A dim white may be a light grey.
    is_blank_grey = NAMES[main] == "grey" and view.quality.flaw == "covered"
    may_be_exposure = is_blank_grey or (NAMES[main] == "white" and labs[main, 0] < _DIM_WHITE)
    is_clear = cells.highlights.max() >= _DIM and not may_be_exposure and not cells.are_monochrome()
    names = tuple(_with_shade(NAMES[each], labs[each]) for each in chosen)
    return Colour(names, bool(is_clear and probabilities[chosen].sum() >= _SURE))


def share_logits(shares: Floats) -> Floats:
    """The floor limits how far an embedding can overrule the pixels."""
    return 1.2 * np.log(shares + 0.003)


def _embedding_logits(view: "View") -> Floats | float:
    embedding = view.detections.embedding
    vectors = _weights()["vectors"]
    is_in_siglip_space = view.detections.coverage is Coverage.OPEN and len(embedding) == vectors.shape[1]
    if not is_in_siglip_space:
        return 0.0
    is_distilled = view.features.shape[1] != len(embedding)
    return vectors @ embedding * (_DISTILLED_TRUST if is_distilled else 1)


def _with_shade(name: str, lab: Floats) -> str:
    dark_under, light_over = _SHADES.get(name, (0, 100))
    if lab[0] < dark_under:
        return f"dark {name}"
    return f"light {name}" if lab[0] > light_over and np.hypot(*lab[1:]) < _VIVID else name


class Cells:
    """A frame as a grid of cells, row by row."""

    def __init__(self, pixels: Pixels) -> None:
        self._means = preprocess(pixels, GRID).reshape(-1, 3)
        # One pixel of each cell keeps the colours of a fine pattern, which its mean blends.
        self.points = _lab(
            np.asarray(cv2.resize(pixels, (GRID, GRID), interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
        )
        # The white-patch estimate of the light: each channel's 99th percentile.
        self.highlights = np.sort(self._means, axis=0)[GRID * GRID * 99 // 100]

    def are_monochrome(self) -> bool:
        """A colour camera never gives a whole scene without a trace of colour."""
        return not np.ptp(self._means, axis=1).any() and len(np.unique(self._means)) > _SHADES_OF_A_SCENE

    def features(self) -> Floats:
        """[cells, 18]: its two colours and the light's, how common its colour is in each zone, and its radius."""
        radii, zones = layout()
        means = _lab(self._means)
        colours = np.stack(np.broadcast_arrays(self.points, means, _lab(self.highlights)), axis=1)  # [cells, 3, 3]
        scaled = means / _ALIKE
        squares = np.square(scaled).sum(axis=1)
        # Student's t kernel, between every two cells. It is built in place, since it is most of the work.
        kernel = -2 * scaled @ scaled.T
        kernel += squares
        kernel += 1 + squares[:, None]
        densities = np.reciprocal(np.square(kernel, out=kernel), out=kernel) @ zones
        densities[:, -4:].sort(axis=1)  # a background reaches most edges and an arm one, no matter which
        # Each is brought to about -2 to 2.
        parts = [((colours - (50, 0, 0)) / 25).reshape(-1, 9), np.log(densities + 0.01) / 2 + 1, 3 * radii[:, None] - 2]
        return np.hstack(parts, dtype=np.float32)


@cache
def layout() -> tuple[Floats, Floats]:
    """Each cell's distance from the middle, [cells], and its weight in four rings and four edges, [cells, 8]."""
    y, x = (np.indices((GRID, GRID), np.float32).reshape(2, -1) + 0.5) / GRID * 2 - 1
    radii = np.hypot(x, y)
    rings = [(inner <= radii) & (radii < outer) for inner, outer in pairwise(_RINGS)]
    zones = np.stack([*rings, x < -0.9, x > 0.9, y < -0.9, y > 0.9], axis=1).astype(np.float32)
    return radii, zones / zones.sum(axis=0)


def _lab(pixels: Pixels) -> Floats:
    """[pixels, 3]"""
    scaled = pixels.reshape(1, -1, 3).astype(np.float32) / 255
    return np.asarray(cv2.cvtColor(scaled, cv2.COLOR_BGR2Lab)[0], np.float32)


@cache
def _weights() -> Mapping[str, Floats]:
    return {key: tensor.astype(np.float32) for key, tensor in load_file(WEIGHTS).items()}


def _network(name: str, inputs: Floats) -> Floats:
    """Three linear layers with a ReLU between them, numbered as in torch.nn.Sequential, for each member."""
    weights = _weights()
    for layer in (0, 2, 4):
        outputs = inputs @ weights[f"{name}.{layer}.weight"].swapaxes(1, 2) + weights[f"{name}.{layer}.bias"][:, None]
        inputs = np.maximum(outputs, 0)
    return outputs


def _softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
