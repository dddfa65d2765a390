"""What the search needs from whatever executes the model."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from edgecap_runtime.preprocess import Pixels

Floats = NDArray[np.float32]
# Added to the scores of the special tokens, so that no beam is continued with one.
BANNED_SCORE = -1e9


class Step(NamedTuple):
    """One word's progress. A score is the sum of the log-probabilities of a beam's words."""

    words: list[int]  # the new beams' last words, best beam first
    parents: list[int]  # which old beam each new one continues
    scores: list[float]
    end_scores: list[float]  # each old beam's score, had it ended instead
    attention: Floats  # [old beams, regions]


class Stepper(Protocol):
    def step(self, width: int) -> Step:
        """Advance every beam by one word and keep the best `width`. The state stays in the backend."""


class Backend(Stepper, Protocol):
    def encode(self, pixels: Pixels) -> None:
        """Start a caption: look at preprocessed pixels, and reset to one empty beam."""
