"""The geometry of boxes around text. A box is four corners, [4, 2]: x and y, clockwise from the top left."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from edgecap_runtime.model.backends import Floats

_PARALLEL_DEGREES = 12


def width_of(box: Floats) -> float:
    return math.dist(box[0], box[1])


def height_of(box: Floats) -> float:
    return math.dist(box[0], box[3])


def thickness_of(box: Floats) -> float:
    """The height of its line of text, whichever way that runs."""
    return min(width_of(box), height_of(box))


def axes_of(box: Floats) -> Floats:
    """[2, 2]: the unit vectors along the box and down it."""
    along = (box[1] - box[0]) / (width_of(box) or 1)
    return np.array([along, (-along[1], along[0])])


def are_parallel(box: Floats, other: Floats) -> bool:
    return float(axes_of(box)[0] @ axes_of(other)[0]) > math.cos(math.radians(_PARALLEL_DEGREES))


def gaps_between(box: Floats, other: Floats) -> tuple[float, float]:
    """Along the first box, and down it. A gap is negative where they overlap."""
    axes = axes_of(box)
    own = box @ axes.T
    theirs = other @ axes.T
    along, down = np.maximum(own.min(axis=0), theirs.min(axis=0)) - np.minimum(own.max(axis=0), theirs.max(axis=0))
    return float(along), float(down)


def offset_of(box: Floats, other: Floats) -> tuple[float, float]:
    """From the first box's middle to the other's: along the first, and down it."""
    along, down = axes_of(box) @ (other.mean(axis=0) - box.mean(axis=0))
    return float(along), float(down)


def share_inside(box: Floats, other: Floats) -> float:
    """How much of the first box the other covers."""
    area = cv2.intersectConvexConvex(box.astype(np.float32), other.astype(np.float32))[0]
    return float(area) / (width_of(box) * height_of(box) or 1)


def around(boxes: Sequence[Floats]) -> Floats:
    """The least box that holds them all, at the slant of the widest."""
    axes = axes_of(max(boxes, key=width_of))
    corners = np.concatenate(boxes) @ axes.T
    left, top = corners.min(axis=0)
    right, bottom = corners.max(axis=0)
    return (np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) @ axes).astype(np.float32)


def grown(box: Floats, along: float, across: float) -> Floats:
    """By these shares of its height, at each end and at each side."""
    lengthwise = (box[1] - box[0]) * along * height_of(box) / width_of(box)
    down = (box[3] - box[0]) * across
    return box + np.array([-lengthwise - down, lengthwise - down, lengthwise + down, -lengthwise + down])


def stretch_of(box: Floats, start: float, end: float) -> Floats:
    """The part between two shares of its width."""
    along = box[1] - box[0]
    return box[[0, 0, 3, 3]] + np.outer([start, end, end, start], along).astype(np.float32)


def touching_pairs(boxes: Sequence[Floats]) -> list[tuple[int, int]]:
    """The indices of the boxes that may overlap, which spares a page of 500 lines an exact test of each pair."""
    if not boxes:
        return []
    corners = np.array(boxes)
    starts_before_end = (corners.min(axis=1)[:, None] < corners.max(axis=1)[None]).all(axis=2)  # [boxes, boxes]
    return [(first, second) for first, second in np.argwhere(np.triu(starts_before_end & starts_before_end.T, 1))]


def straightened(pixels: np.ndarray, box: Floats) -> np.ndarray:
    width = max(1, round(width_of(box)))
    height = max(1, round(height_of(box)))
    corners = np.array([(0, 0), (width, 0), (width, height)], np.float32)
    transform = cv2.getAffineTransform(box[:3].astype(np.float32), corners)
    return cv2.warpAffine(pixels, transform, (width, height), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
