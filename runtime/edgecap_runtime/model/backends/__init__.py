"""What the search needs from whatever executes the model."""

import itertools
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.vocabulary import START
from edgecap_runtime.settings import MAX_BEAM

BackendName = Literal["cpu", "tensorrt", "tensorrt-on-cpu"]
Floats = NDArray[np.float32]
GraphFunction = Callable[..., list[Floats]]  # from its inputs to its outputs, in order
# [vocabulary]: a word rules out its group for the rest of its sentence. The words of group 0 may be repeated.
Groups = NDArray[np.int32]
Encoding = dict[str, NDArray[Any]]  # the encoder graph's outputs for one photo, by name. Never written to
FIRST_STATE = ("regions", "keys", "hidden", "cell")  # the decoder's part of that
NO_FEATURES = np.zeros((0, 0), np.float32)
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

    def restart(self) -> None:
        """Reset to one empty beam, on the same pixels."""

    def features(self) -> Floats:
        """The encoder's own output, [regions, features], which the heads read. Empty if there are none."""

    def set_logit_bias(self, bias: Floats) -> None:
        """Add this to the words' log-probabilities, [vocabulary], until the next `encode`."""

    def regions(self) -> Floats:
        """The encoded photo, [regions, width]. For checks: a caption does not need it on the host."""

    def force(self, word: int) -> Floats:
        """Make a lone beam read `word`, and return the next word's log-probabilities. For checks."""

    def close(self) -> None:
        """Give back what the garbage collector cannot be trusted with."""


class GraphBackend(Backend):
    """Runs a bundle's graphs. It can return to a photo without running the encoder again."""

    encoding: Encoding  # of the photo that it is on

    @abstractmethod
    def resume(self, encoding: Encoding) -> None:
        """Reset to one empty beam, on an earlier photo."""

    def restart(self) -> None:
        self.resume(self.encoding)

    def features(self) -> Floats:
        return self.encoding.get("features", NO_FEATURES).astype(np.float32, copy=False)

    def regions(self) -> Floats:
        return self.encoding["regions"].astype(np.float32)

    def run_ahead(self, groups: Groups | None) -> bool:
        """Promises that the bias and the width stay as they are until the next reset.

        True if the backend will therefore compute steps before they are asked for, and rule out repeats itself.
        """
        return False


def head_output(path: str, index: int) -> str:
    """What the encoder calls an output of a head that it includes. `path` is the head's own graph in a bundle."""
    return f"{path}:{index}"


def head_outputs(encoding: Encoding, path: str) -> list[Floats]:
    """Empty if the encoder does not include that head."""
    names = (head_output(path, index) for index in itertools.count())
    return [encoding[name] for name in itertools.takewhile(encoding.__contains__, names)]


def beam_mask(width: int) -> Floats:
    return np.where(np.arange(MAX_BEAM) < width, 0, BANNED_SCORE).astype(np.float32)


def first_beam_slots() -> dict[str, NDArray[Any]]:
    """One empty beam."""
    return {"words": np.full(MAX_BEAM, START, np.int32), "scores": beam_mask(1)}
