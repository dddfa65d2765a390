"""The layers that differ by precision: floating point, INT8 for the CPU, and INT8 for TensorRT."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from edgecap.models.captioner import Calibration
from edgecap.models.encoders.se_resnet import PIXEL_MEAN, PIXEL_STD
from edgecap_export.graph import Graph, Operand, scalar

_MID_GREY = 114
_SMALLEST_SCALE = 1e-8  # a dead channel or activation has no range, and a scale must not be zero


class Activation(NamedTuple):
    value: str
    scale: float | None = None  # of its 8-bit form, where it has one
    channel_means: list[float] | None = None


class Convolution(NamedTuple):
    weight: Tensor  # [outputs, inputs, height, width]
    bias: Tensor
    stride: int = 1
    padding: int = 0

    @classmethod
    def of(cls, module: nn.Conv2d) -> "Convolution":
        weight, bias = (module.get_parameter(name).detach().cpu() for name in ("weight", "bias"))
        return cls(weight, bias, module.stride[0], int(module.padding[0]))


def uint8_grid(low: float, high: float) -> tuple[float, int]:
    """The scale and zero point that cover a range and hold zero exactly."""
    low, high = min(low, 0.0), max(high, 0.0)
    scale = max((high - low) / 255, _SMALLEST_SCALE)
    return scale, round(-low / scale)


class FloatLayers:
    is_int8 = False

    def __init__(self, graph: Graph, calibration: Calibration | None = None, float_parts: Collection[str] = ()) -> None:
        self.graph, self._calibration, self._float_parts = graph, calibration or Calibration(), float_parts

    def part(self, name: str) -> "FloatLayers":
        """The layers to build the model's part `name` with."""
        return FloatLayers(self.graph) if name in self._float_parts else self

    def normalised(self, pixels: str, size: int) -> str:
        """uint8 [1, size, size, 3] to floats of the same shape."""
        # Whole rows at a time: broadcasting over three channels is several times slower.
        mean, std = (np.tile(np.array(values, np.float32), (size, 1)) for values in (PIXEL_MEAN, PIXEL_STD))
        return self.graph.op("Mul", self.graph.op("Sub", self.graph.cast(pixels, self.graph.float_type), mean), 1 / std)

    def activation(self, value: str, name: str) -> Activation:
        """Mark `value` as the output of the encoder's module `name`."""
        return Activation(value)

    def operand(self, value: str, name: str) -> Activation:
        """As `activation`, for one that an INT8 convolution or a block's skip path reads."""
        return self.activation(value, name)

    def stem(self, pixels: str, size: int, conv: Convolution) -> str:
        """The ResNet's first convolution, on uint8 [1, size, size, 3]."""
        planes = self.graph.op("Transpose", self.normalised(pixels, size), perm=[0, 3, 1, 2])
        return self.conv(Activation(planes), conv)

    def conv(self, x: Activation, conv: Convolution) -> str:
        weight, bias = self._conv_constants(x, conv)
        return self.graph.op("Conv", x.value, weight, bias, strides=[conv.stride] * 2, pads=[conv.padding] * 4)

    def _conv_constants(self, x: Activation, conv: Convolution) -> tuple[str | Tensor, str | Tensor]:
        return conv.weight, conv.bias

    def doubled_sigmoid(self, logits: Activation, name: str) -> str:
        return self.graph.op("Mul", self.graph.op("Sigmoid", logits.value), scalar(2))

    def linear(self, x: str, weight: Tensor, bias: Tensor | None = None) -> str:
        product = self._product(x, weight)
        return product if bias is None else self.graph.op("Add", product, bias)

    def _product(self, x: str, weight: Tensor) -> str:
        return self.graph.op("MatMul", x, weight.T)

    def lookup(self, table: Tensor, rows: str) -> str:
        return self.graph.op("Gather", table, rows)


class Int8Layers(FloatLayers):
    """Weights are int8 with a scale for each output channel, and activations are uint8.

    Convolutions use calibrated ranges, as Q/DQ pairs that ONNX Runtime fuses into integer kernels. Matrix
    products measure their input as they run, so the decoder needs no calibration.
    """

    is_int8 = True

    def activation(self, value: str, name: str) -> Activation:
        scale, zero_point = uint8_grid(*self._calibration.ranges[name])
        grid = scalar(scale), scalar(zero_point, np.uint8)
        return Activation(_round_trip(self.graph, value, *grid), scale, self._calibration.channel_means.get(name))

    def stem(self, pixels: str, size: int, conv: Convolution) -> str:
        """Pixels are 8-bit already, so the normalisation moves into the weights. A border of the mean colour pads."""
        op, mean, border = self.graph.op, torch.tensor(PIXEL_MEAN), conv.padding
        for axis, shape in ((2, (1, size, border, 3)), (1, (1, border, size + 2 * border, 3))):
            margin = mean.round().to(torch.uint8).expand(shape).contiguous()
            pixels = op("Concat", margin, pixels, margin, axis=axis)
        planes = op("Transpose", pixels, perm=[0, 3, 1, 2])  # the runtime works in the pixels' order, and drops this
        weight = conv.weight / torch.tensor(PIXEL_STD).view(3, 1, 1)
        bias = conv.bias + weight.sum(dim=(2, 3)) @ (_MID_GREY - mean)
        x = Activation(op("DequantizeLinear", planes, scalar(1), scalar(_MID_GREY, np.uint8)), 1.0)
        return self.conv(x, Convolution(weight, bias, conv.stride))

    def doubled_sigmoid(self, logits: Activation, name: str) -> str:
        """The doubling is free: the levels are read back at twice the scale."""
        op, (scale, _), zero = self.graph.op, uint8_grid(*self._calibration.ranges[name]), scalar(0, np.uint8)
        levels = op("QuantizeLinear", op("Sigmoid", logits.value), scalar(scale / 2), zero)
        return op("DequantizeLinear", levels, scalar(scale), zero)

    def _conv_constants(self, x: Activation, conv: Convolution) -> tuple[str | Tensor, str | Tensor]:
        assert x.scale
        # A nearly dead channel has so fine a scale that its bias would overflow the 32-bit accumulator.
        smallest = conv.bias.abs() / (x.scale * 2**30)
        weight, scales = _quantise_rows(conv.weight, smallest.maximum(_pair_scales(conv.weight)).maximum)
        bias_scales = scales * x.scale
        bias = (_corrected_bias(x, conv, weight, scales) / bias_scales).round().to(torch.int32)
        zero_points = np.zeros(len(scales), np.int8)
        return (
            self.graph.op("DequantizeLinear", weight, scales, zero_points, axis=0),
            self.graph.op("DequantizeLinear", bias, bias_scales, axis=0),
        )

    def _product(self, x: str, weight: Tensor) -> str:
        op = self.graph.op
        integers, scales = _quantise_rows(weight, _pair_scales(weight).maximum)
        quantised, scale, zero_point = self.graph.multi("DynamicQuantizeLinear", 3, x)
        product = op("MatMulInteger", quantised, integers.T, zero_point, np.zeros(len(scales), np.int8))
        return op("Mul", self.graph.cast(product, np.float32), op("Mul", scale, scales))

    def lookup(self, table: Tensor, rows: str) -> str:
        op = self.graph.op
        integers, scales = _quantise_rows(table)
        picked = self.graph.cast(op("Gather", integers, rows), np.float32)
        return op("Mul", picked, op("Gather", scales[:, None], rows))


class TensorRtInt8Layers(FloatLayers):
    """Signed, symmetric Q/DQ pairs on the inputs of convolutions and on skip paths. The rest is FP16."""

    is_int8 = True

    @staticmethod
    def stays_float(part: str) -> bool:
        """Symmetric levels waste half their range after a ReLU, which the stem and the first block cannot bear."""
        return part in ("stem", "stages.0.0") or part.endswith(".gate")

    def part(self, name: str) -> FloatLayers:
        return FloatLayers(self.graph) if self.stays_float(name) else super().part(name)

    def operand(self, value: str, name: str) -> Activation:
        scale = float(_fp16_scales(torch.tensor(max(map(abs, self._calibration.ranges[name])) / 127)))
        rounded = _round_trip(self.graph, value, scalar(scale), scalar(0, np.int8))
        return Activation(rounded, scale, self._calibration.channel_means.get(name))

    def _conv_constants(self, x: Activation, conv: Convolution) -> tuple[str | Tensor, str | Tensor]:
        weight, scales = _quantise_rows(conv.weight, _fp16_scales)
        bias = _corrected_bias(x, conv, weight, scales)
        return self.graph.op("DequantizeLinear", weight, scales, np.zeros(len(scales), np.int8), axis=0), bias


def _corrected_bias(x: Activation, conv: Convolution, integers: Tensor, scales: Tensor) -> Tensor:
    """Put back what rounding the weights takes from the average output (Nagel et al. 2019)."""
    if x.channel_means is None:
        return conv.bias
    lost = conv.weight - integers * scales.view(-1, 1, 1, 1)
    return conv.bias + (lost.sum(dim=(2, 3)).double() @ torch.tensor(x.channel_means).double()).float()


def _pair_scales(weight: Tensor) -> Tensor:
    """The finest scales at which no two neighbouring weights add up to more than 128.

    x86 processors without VNNI sum pairs of products in 16 bits, and silently clip there. The usual cures are
    7-bit weights or kernels of half the speed. This one costs about a third of a bit.
    """
    rows = weight.detach().cpu().movedim(1, -1).flatten(1)  # in the kernels' order, with input channels innermost
    pairs = nn.functional.pad(rows, (0, rows.shape[1] % 2)).unflatten(1, (-1, 2))
    return pairs.sum(dim=2).abs().amax(dim=1) / 127  # rounding adds less than 2


def _fp16_scales(scales: Tensor) -> Tensor:
    """As the graph will store them, and never subnormal, which a GPU may flush to zero."""
    return scales.clamp(min=torch.finfo(torch.float16).smallest_normal).half().float()


def _round_trip(graph: Graph, value: str, scale: Operand, zero_point: Operand) -> str:
    return graph.op("DequantizeLinear", graph.op("QuantizeLinear", value, scale, zero_point), scale, zero_point)


def _quantise_rows(weight: Tensor, adjust: Callable[[Tensor], Tensor] = torch.detach) -> tuple[Tensor, Tensor]:
    rows = weight.detach().cpu().flatten(1)
    scales = adjust(rows.abs().amax(dim=1) / 127).clamp(min=_SMALLEST_SCALE)
    return _round_without_drift(rows / scales[:, None]).to(torch.int8).view(weight.shape), scales


def _round_without_drift(rows: Tensor) -> Tensor:
    """Round, then send the closest calls the other way until each row's errors cancel (Guo et al. 2022).

    Inputs that follow a ReLU are all positive, so errors that lean one way would shift the whole output.
    """
    rounded = rows.round()
    errors = rows - rounded
    drift = errors.sum(dim=1, keepdim=True).round()
    closest = (errors * drift.sign()).topk(int(drift.abs().max()), dim=1).indices
    nudges = drift.sign() * (torch.arange(closest.shape[1]) < drift.abs())
    return rounded.scatter_add(1, closest, nudges).clamp(-127, 127)
