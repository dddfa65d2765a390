"""How a model tells export what to trace."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from edgecap_runtime.model.backends import Floats


class Graph(NamedTuple):
    """A function for export to trace, quantise and compare with PyTorch."""

    function: Callable[..., dict[str, Tensor]]  # returns its outputs by name
    inputs: dict[str, Tensor]  # an example of each
    variable_inputs: tuple[str, ...] = ()  # whose first side may have any length. The examples' must be over 3
    variable_side: str = ""  # the name of that length
    int8: tuple[str, ...] = ()  # the modules to quantise
    tolerance: float = 0.05  # the largest error of an output
    # In place of `variable_inputs`, where the lengths differ: for each input, the sides that may have any length.
    free_sides: tuple[tuple[int, ...], ...] = ()

    def examples(self, length: int | None = None) -> list[NDArray[Any]]:
        """The inputs, with the variable ones cut to `length`."""
        return [each[: length if name in self.variable_inputs else None].numpy() for name, each in self.inputs.items()]

    @torch.inference_mode()
    def run(self, *inputs: NDArray[Any]) -> list[Floats]:
        """In PyTorch, as the runtime would run its export."""
        device = next(iter(self.inputs.values())).device
        outputs = self.function(*(torch.tensor(each, device=device) for each in inputs))
        return [each.cpu().numpy() for each in outputs.values()]
