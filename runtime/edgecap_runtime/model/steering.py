"""Steers a search: a logit bias, and the rule against repeats.

The rule's two functions take NumPy's arrays or PyTorch's tensors. Export traces them into TensorRT's step, so that
the GPU need not wait for the host after each word. For every other backend they run here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgecap_runtime.model.backends import Backend, Floats, GraphBackend, Groups, Step, Stepper

BANNED_BIAS = -30.0


def ban_spent(bias: Any, groups: Any, spent: Any, where: Callable[..., Any] = np.where) -> Any:
    """The beams share one logit bias, so the words that the best beam has spent are banned for all of them."""
    return where(spent[0] & (groups > 0), BANNED_BIAS, bias)


def spend(groups: Any, inherited: Any, last_groups: Any) -> Any:
    """What each new beam has spent, [beams, vocabulary]: what its parent had, and the group of its last word."""
    return inherited | (last_groups[:, None] == groups)


class WithoutRepeats:
    def __init__(self, backend: Backend, bias: Floats, groups: Groups) -> None:
        self._backend = backend
        self._bias = bias
        self._groups = groups
        self._spent = np.zeros((1, len(groups)), bool)

    def step(self, width: int) -> Step:
        self._backend.set_logit_bias(ban_spent(self._bias, self._groups, self._spent))
        step = self._backend.step(width)
        self._spent = spend(self._groups, self._spent[step.parents], self._groups[step.words])
        return step


def steered(backend: Backend, bias: Floats, groups: Groups | None = None) -> Stepper:
    """For one search of a constant width, on a backend that has just been reset."""
    backend.set_logit_bias(bias)
    runs_ahead = isinstance(backend, GraphBackend) and backend.run_ahead(groups)
    return backend if runs_ahead or groups is None else WithoutRepeats(backend, bias, groups)
