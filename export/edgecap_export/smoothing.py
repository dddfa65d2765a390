"""SmoothQuant (Xiao et al. 2023): evens out the channels that a transformer's linear layers read.

Each channel is centred and scaled by the layer that writes it, and the layers that read it undo that. The model's
function is the same, but one INT8 step then suits a whole tensor, and ONNX Runtime has one kernel for such a layer.
"""

import copy
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from edgecap.models.encoders.vit import VisionTransformer
from edgecap_export.parity import sample_frames
from edgecap_runtime.camera.preprocess import preprocess

T = TypeVar("T", bound=VisionTransformer)
NOT_SMOOTHED = ("fc2",)  # no scale passes through a GELU, so the layer after one needs a step for each token
_MIGRATION = 0.75  # how much of the channels' spread moves into the weights. Chosen on validation photos
_SMALLEST_RANGE = 1e-4


@torch.no_grad()
def smoothed(encoder: T) -> T:
    """A copy, fitted to the sample photos. So few will do, since no range is fixed and nothing is clipped."""
    encoder = copy.deepcopy(encoder)
    pixels = torch.from_numpy(np.stack([preprocess(frame, encoder.config.image_size) for frame in sample_frames()]))
    inputs: dict[nn.Module, Tensor] = {}
    x = encoder.embed_patches(pixels.to(encoder.position.device))
    block: Any
    for block in encoder.blocks:
        block.original_norm = copy.deepcopy(block.norm)
        groups = [
            (block.norm, [block.query, block.key, block.value]),
            (block.value, [block.proj]),  # attention only takes means of the values
            (block.mlp.norm, [block.mlp.fc1]),
        ]
        hooks = [
            readers[0].register_forward_pre_hook(lambda reader, given: inputs.update({reader: given[0]}))
            for _, readers in groups
        ]
        x = block(x)
        for hook in hooks:
            hook.remove()
        for writer, readers in groups:
            _smooth(writer, readers, inputs.pop(readers[0]).flatten(0, 1))
    return encoder


def _smooth(writer: nn.LayerNorm | nn.Linear, readers: Sequence[nn.Linear], values: Tensor) -> None:
    """`values` is [tokens, channels], as the readers get them."""
    means = values.mean(dim=0)
    ranges = (values - means).abs().amax(dim=0).clamp(min=_SMALLEST_RANGE)
    weight_ranges = torch.stack([each.weight.abs().amax(dim=0) / each.weight.std() for each in readers]).amax(dim=0)
    scales = ranges**_MIGRATION / weight_ranges.clamp(min=_SMALLEST_RANGE) ** (1 - _MIGRATION)
    for reader in readers:
        _add_bias(reader, reader.weight @ means)
        reader.weight.mul_(scales)
    _add_bias(writer, -means)
    writer.bias.div_(scales)
    writer.weight.movedim(0, -1).div_(scales)


def _add_bias(layer: nn.LayerNorm | nn.Linear, shift: Tensor) -> None:
    layer.bias = nn.Parameter(shift if layer.bias is None else layer.bias + shift, requires_grad=False)
