"""The inputs that make a graph with MAX_BEAM fixed lanes behave as a narrower beam."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgecap_runtime.backends import BANNED_SCORE, MAX_BEAM, Floats
from edgecap_runtime.vocabulary import START


def lane_mask(width: int) -> Floats:
    return np.where(np.arange(MAX_BEAM) < width, 0, BANNED_SCORE).astype(np.float32)


def first_lanes() -> dict[str, NDArray[Any]]:
    """One empty beam."""
    return {"words": np.full(MAX_BEAM, START, np.int32), "scores": lane_mask(1)}
