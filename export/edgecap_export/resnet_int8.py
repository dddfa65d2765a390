"""Writes the SE-ResNet's INT8 graph node by node, for the CPU and for TensorRT.

A stock quantiser would lose the guard against overflow, the bias correction and the uint8 stem.
"""

import itertools
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from edgecap.models.captioner import Calibration
from edgecap.models.encoders.se_resnet import Bottleneck, SEResNet
from edgecap_export.quantize import GraphBuilder, Operand, declare, pair_scales, quantise_rows, scalar, uint8_grid

_MID_GREY = 114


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


class FloatLayers:
    """For the parts that stay out of INT8."""

    is_int8 = False

    def __init__(
        self, graph: GraphBuilder, calibration: Calibration | None = None, float_parts: Collection[str] = ()
    ) -> None:
        self.graph = graph
        self._calibration = calibration or Calibration()
        self._float_parts = float_parts

    def part(self, name: str) -> "FloatLayers":
        """The layers to build the model's part `name` with."""
        return FloatLayers(self.graph) if name in self._float_parts else self

    def activation(self, value: str, name: str) -> Activation:
        """Mark `value` as the output of the encoder's module `name`."""
        return Activation(value)

    def operand(self, value: str, name: str) -> Activation:
        """As `activation`, for one that an INT8 convolution or a block's skip path reads."""
        return self.activation(value, name)

    def stem(self, pixels: str, size: int, conv: Convolution) -> str:
        """The ResNet's first convolution, on uint8 [1, size, size, 3]."""
        op = self.graph.op
        statistics = (SEResNet.pixel_mean, SEResNet.pixel_std)
        mean, std = (np.array([values] * size, np.float32) for values in statistics)
        x = op("Mul", op("Sub", self.graph.cast(pixels, self.graph.float_type), mean), 1 / std)
        return self.conv(Activation(op("Transpose", x, perm=[0, 3, 1, 2])), conv)

    def conv(self, x: Activation, conv: Convolution) -> str:
        weight, bias = self._conv_constants(x, conv)
        return self.graph.op("Conv", x.value, weight, bias, strides=[conv.stride] * 2, pads=[conv.padding] * 4)

    def _conv_constants(self, x: Activation, conv: Convolution) -> tuple[str | Tensor, str | Tensor]:
        return conv.weight, conv.bias

    def doubled_sigmoid(self, logits: Activation, name: str) -> str:
        return self.graph.op("Mul", self.graph.op("Sigmoid", logits.value), scalar(2))


class Int8Layers(FloatLayers):
    """Weights are int8 with a scale for each output channel, and activations are uint8.

    Calibrated ranges become Q/DQ pairs, which ONNX Runtime fuses into integer kernels.
    """

    is_int8 = True

    def activation(self, value: str, name: str) -> Activation:
        scale, zero_point = uint8_grid(*self._calibration.ranges[name])
        grid = scalar(scale), scalar(zero_point, np.uint8)
        return Activation(_round_trip(self.graph, value, *grid), scale, self._calibration.channel_means.get(name))

    def stem(self, pixels: str, size: int, conv: Convolution) -> str:
        """Pixels are 8-bit already, so the normalisation moves into the weights. A border of the mean colour pads."""
        op = self.graph.op
        mean = torch.tensor(SEResNet.pixel_mean)
        border = conv.padding
        for axis, shape in ((2, (1, size, border, 3)), (1, (1, border, size + 2 * border, 3))):
            margin = mean.round().to(torch.uint8).expand(shape).contiguous()
            pixels = op("Concat", margin, pixels, margin, axis=axis)
        # The quick kernel needs channels in fours, so each 2x2 block of pixels becomes one cell of 12 (space to depth).
        cells = size // 2 + border
        blocks = op("Transpose", op("Reshape", pixels, np.array([cells, 2, cells, 6])), perm=[0, 2, 1, 3])
        pixels = op("Reshape", blocks, np.array([1, cells, cells, 12]))
        planes = op("Transpose", pixels, perm=[0, 3, 1, 2])  # the runtime works in the pixels' order, and drops this
        weight = conv.weight / torch.tensor(SEResNet.pixel_std).view(3, 1, 1)
        bias = conv.bias + weight.sum(dim=(2, 3)) @ (_MID_GREY - mean)
        x = Activation(op("DequantizeLinear", planes, scalar(1), scalar(_MID_GREY, np.uint8)), 1.0)
        by_block = nn.functional.pad(weight, (0, 1, 0, 1)).unflatten(3, (-1, 2)).unflatten(2, (-1, 2))
        return self.conv(x, Convolution(by_block.permute(0, 3, 5, 1, 2, 4).flatten(1, 3), bias))  # [64, 12, 4, 4]

    def doubled_sigmoid(self, logits: Activation, name: str) -> str:
        """The doubling is free: the levels are read back at twice the scale."""
        op = self.graph.op
        (scale, _) = uint8_grid(*self._calibration.ranges[name])
        zero = scalar(0, np.uint8)
        levels = op("QuantizeLinear", op("Sigmoid", logits.value), scalar(scale / 2), zero)
        return op("DequantizeLinear", levels, scalar(scale), zero)

    def _conv_constants(self, x: Activation, conv: Convolution) -> tuple[str | Tensor, str | Tensor]:
        assert x.scale
        # A nearly dead channel has so fine a scale that its bias would overflow the 32-bit accumulator.
        smallest = conv.bias.abs() / (x.scale * 2**30)
        weight, scales = quantise_rows(conv.weight, smallest.maximum(pair_scales(conv.weight)).maximum)
        bias_scales = scales * x.scale
        bias = (_corrected_bias(x, conv, weight, scales) / bias_scales).round().to(torch.int32)
        zero_points = np.zeros(len(scales), np.int8)
        return (
            self.graph.op("DequantizeLinear", weight, scales, zero_points, axis=0),
            self.graph.op("DequantizeLinear", bias, bias_scales, axis=0),
        )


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
        weight, scales = quantise_rows(conv.weight, _fp16_scales)
        bias = _corrected_bias(x, conv, weight, scales)
        return self.graph.op("DequantizeLinear", weight, scales, np.zeros(len(scales), np.int8), axis=0), bias


def _corrected_bias(x: Activation, conv: Convolution, integers: Tensor, scales: Tensor) -> Tensor:
    """Put back what rounding the weights takes from the average output (Nagel et al. 2019)."""
    if x.channel_means is None:
        return conv.bias
    lost = conv.weight - integers * scales.view(-1, 1, 1, 1)
    return conv.bias + (lost.sum(dim=(2, 3)).double() @ torch.tensor(x.channel_means).double()).float()


def _fp16_scales(scales: Tensor) -> Tensor:
    """As the graph will store them, and never subnormal, which a GPU may flush to zero."""
    return scales.clamp(min=torch.finfo(torch.float16).smallest_normal).half().float()


def _round_trip(graph: GraphBuilder, value: str, scale: Operand, zero_point: Operand) -> str:
    return graph.op("DequantizeLinear", graph.op("QuantizeLinear", value, scale, zero_point), scale, zero_point)


def write_resnet(
    encoder: SEResNet, calibration: Calibration, float_parts: Collection[str], for_tensorrt: bool
) -> onnx.ModelProto:
    """From "pixels" to "features", [49, 2048]."""
    graph = GraphBuilder(float_type=np.float16 if for_tensorrt else np.float32)
    size = encoder.config.image_size
    layers = (TensorRtInt8Layers if for_tensorrt else Int8Layers)(graph, trim_ranges(encoder, calibration), float_parts)
    op = graph.op
    blocks = encoder.named_blocks()
    pixels = "pixels"
    graph.graph.input.append(declare(pixels, np.uint8, [1, size, size, 3]))
    graph.graph.output.append(declare("features", graph.float_type, [encoder.grid**2, encoder.feature_width]))
    part = layers.part("stem")
    source = "stem"
    stem = op("Relu", part.stem(pixels, size, Convolution.of(encoder.stem)))
    x = op("MaxPool", part.activation(stem, source).value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for name, block in blocks:
        reader = layers.part(name)
        between = reader.operand(x, source) if reader.is_int8 else part.activation(x, source)
        x = _bottleneck(reader, between, block, name)
        part = reader
        source = name
    x = part.activation(x, source).value
    op("Reshape", op("Transpose", x, perm=[0, 2, 3, 1]), np.array([-1, encoder.feature_width]))
    graph.name_last("features")
    return graph.finish()


def trim_ranges(encoder: SEResNet, calibration: Calibration) -> Calibration:
    """The calibrated ranges, less the values that cannot matter, so that the 8-bit steps are finer.

    A block ends in relu(residual + skip). Once either is below minus the other's peak, the result is 0 anyway.
    """
    ranges = dict(calibration.ranges)
    for (previous, _), (name, block) in itertools.pairwise([("stem", encoder.stem), *encoder.named_blocks()]):
        assert isinstance(block, Bottleneck)
        residual = f"{name}.conv3" if block.gate.is_identity else f"{name}.gate"
        skip = previous if block.shortcut is None else f"{name}.shortcut"
        for one, other in ((residual, skip), (skip, residual)):
            low, high = ranges[one]
            ranges[one] = max(low, -ranges[other][1]), high
    return Calibration(ranges, calibration.channel_means)


def _bottleneck(layers: FloatLayers, x: Activation, block: Bottleneck, name: str) -> str:
    op = layers.graph.op
    activation = layers.activation

    def conv(x: Activation, module: nn.Conv2d) -> str:
        return layers.conv(x, Convolution.of(module))

    inner = layers.operand(op("Relu", conv(x, block.conv1)), f"{name}.conv1")
    inner = layers.operand(op("Relu", conv(inner, block.conv2)), f"{name}.conv2")
    residual = activation(conv(inner, block.conv3), f"{name}.conv3")
    if not block.gate.is_identity:
        gains = _gate_gains(layers.part(f"{name}.gate"), inner, block, f"{name}.gate")
        residual = activation(op("Mul", residual.value, gains), f"{name}.gate")
    if block.shortcut is not None:
        x = layers.operand(conv(x, block.shortcut), f"{name}.shortcut")
    return op("Relu", op("Add", residual.value, x.value))


def _gate_gains(layers: FloatLayers, inner: Activation, block: Bottleneck, name: str) -> str:
    """A mean commutes with the 1x1 `conv3`, so we squeeze its input, which is a quarter of the size."""
    op = layers.graph.op
    gate = block.gate

    def pointwise(x: Activation, weight: Tensor, bias: Tensor) -> str:
        return layers.conv(x, Convolution(weight.detach().cpu()[:, :, None, None], bias.detach().cpu()))

    mean = layers.activation(op("GlobalAveragePool", inner.value), f"{name}.mean")
    reduced = pointwise(mean, gate.reduce.weight @ block.conv3.weight.flatten(1), gate.reduce(block.conv3.bias))
    logits = pointwise(layers.activation(op("Relu", reduced), f"{name}.reduce"), gate.expand.weight, gate.expand.bias)
    return layers.doubled_sigmoid(layers.activation(logits, f"{name}.expand"), f"{name}.gains")
