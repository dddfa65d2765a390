"""Adam, its schedule, and its state as plain tensors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_PREFIX = "optimiser."
_RAMP_SHARE = 0.05


def make_optimiser(parameters: Sequence[nn.Parameter], weight_decay: float) -> torch.optim.AdamW:
    groups = [
        {"params": [each for each in parameters if each.ndim > 1], "weight_decay": weight_decay},
        {"params": [each for each in parameters if each.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def learning_rate(peak: float, step: int, steps: int) -> float:
    """A short linear ramp, then half a cosine down to zero."""
    ramp = min(1.0, (step + 1) / max(1.0, steps * _RAMP_SHARE))
    return peak * ramp * (1 + math.cos(math.pi * step / steps)) / 2


def optimiser_tensors(optimiser: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimiser.state_dict()["state"]
    return {f"{_PREFIX}{index}.{name}": tensor for index in state for name, tensor in state[index].items()}


def restore_optimiser(optimiser: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        if key.startswith(_PREFIX):
            _, index, name = key.split(".")
            state.setdefault(int(index), {})[name] = tensor
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
