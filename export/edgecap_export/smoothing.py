"""SmoothQuant (Xiao et al. 2023): evens out the channels that a transformer's linear layers read.

Each channel is centred and scaled by the layer that writes it, and the layers that read it undo that. The model's
function is the same, but one INT8 step then suits a whole tensor, and ONNX Runtime has one kernel for such a layer.
"""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from edgecap.models.encoders.vit import VisionTransformer
from edgecap_export.parity import sample_frames
from edgecap_runtime.camera.preprocess import preprocess

T = TypeVar("T", bound=VisionTransformer)
NOT_SMOOTHED = ("fc2",)  # no scale passes through a GELU, so the layer after one needs a step for each token
_MIGRATION = 0.75  # how much of the channels' spread moves into the weights. Chosen on validation photos
_SMALLEST_RANGE = 1e-4

Ranges = dict[str, list[Tensor]]  # by layer, for each photo: the mean, least and most of each channel that it read


@contextmanager
def measuring(encoder: VisionTransformer) -> Iterator[Ranges]:
    """The ranges fill as the encoder runs."""
    ranges: Ranges = defaultdict(list)

    def measure(name: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        values = inputs[0].flatten(0, -2)  # [tokens, channels]
        ranges[name].append(torch.stack([values.mean(dim=0), values.amin(dim=0), values.amax(dim=0)]))

    with ExitStack() as hooks:
        for _, (name, *_) in _groups(encoder):
            hooks.enter_context(encoder.get_submodule(name).register_forward_pre_hook(partial(measure, name)))
        yield ranges


@torch.no_grad()
def smoothed(encoder: T, ranges: Ranges | None = None) -> T:
    """A copy. By default it is fitted to the sample photos: so few will do, since nothing is clipped."""
    if not ranges:
        with measuring(encoder) as ranges:
            for frame in sample_frames():
                pixels = torch.from_numpy(preprocess(frame, encoder.config.image_size))
                encoder(pixels[None].to(encoder.position.device))
    shared = {id(each): each for name, each in encoder.named_parameters() if name.endswith("fc2.weight")}
    encoder = copy.deepcopy(encoder, shared)
    block: Any
    for block in encoder.blocks:
        block.original_norm = copy.deepcopy(block.norm)
    for writer, readers in _groups(encoder):
        layers: list[Any] = [encoder.get_submodule(name) for name in (writer, *readers)]
        _smooth(layers[0], layers[1:], torch.stack(ranges[readers[0]]))
    return encoder


def _groups(encoder: VisionTransformer) -> Iterator[tuple[str, list[str]]]:
    """The name of a layer, and those of the layers that read its output."""
    for index in range(len(encoder.blocks)):
        block = f"blocks.{index}"
        yield f"{block}.norm", [f"{block}.query", f"{block}.key", f"{block}.value"]
        yield f"{block}.value", [f"{block}.proj"]  # attention only takes means of the values
        yield f"{block}.mlp.norm", [f"{block}.mlp.fc1"]


def _smooth(writer: nn.LayerNorm | nn.Linear, readers: Sequence[nn.Linear], measured: Tensor) -> None:
    """`measured` is [photos, 3, channels]."""
    means = measured[:, 0].mean(dim=0)
    ranges = (measured[:, 1:] - means).abs().amax(dim=(0, 1)).clamp(min=_SMALLEST_RANGE)
    weights = [each.weight / each.weight.std().clamp(min=_SMALLEST_RANGE) for each in readers]  # a layer may be zeros
    weight_ranges = torch.stack([each.abs().amax(dim=0) for each in weights]).amax(dim=0)
    scales = ranges**_MIGRATION / weight_ranges.clamp(min=_SMALLEST_RANGE) ** (1 - _MIGRATION)
    for reader in readers:
        _add_bias(reader, reader.weight @ means)
        reader.weight.mul_(scales)
    _add_bias(writer, -means)
    writer.bias.div_(scales)
    writer.weight.movedim(0, -1).div_(scales)


def _add_bias(layer: nn.LayerNorm | nn.Linear, shift: Tensor) -> None:
    layer.bias = nn.Parameter(shift if layer.bias is None else layer.bias + shift, requires_grad=False)
