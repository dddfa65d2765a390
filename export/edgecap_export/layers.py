"""The layers that differ by precision: floating point, INT8 for the CPU, and INT8 for TensorRT."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from edgecap.models.captioner import ActivationRanges
from edgecap_export.graph import Graph, Operand, scalar

_SMALLEST_SCALE = 1e-8  # a dead channel or activation has no range, and a scale must not be zero


class Activation(NamedTuple):
    value: str
    scale: float | None = None  # of its 8-bit form, where it has one


def uint8_grid(low: float, high: float) -> tuple[float, int]:
    """The scale and zero point that cover a range and hold zero exactly."""
    low, high = min(low, 0.0), max(high, 0.0)
    scale = max((high - low) / 255, _SMALLEST_SCALE)
    return scale, round(-low / scale)


class FloatLayers:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def activation(self, value: str, name: str) -> Activation:
        """Mark `value` as the output of the encoder's module `name`."""
        return Activation(value)

    def operand(self, value: str, name: str) -> Activation:
        """As `activation`, for one that an INT8 convolution or a block's skip path reads."""
        return self.activation(value, name)

    def conv(self, x: Activation, conv: nn.Conv2d) -> str:
        weight, bias = self._conv_constants(x, conv)
        return self.graph.op("Conv", x.value, weight, bias, strides=conv.stride, pads=[*conv.padding] * 2)

    def _conv_constants(self, x: Activation, conv: nn.Conv2d) -> tuple[str | Tensor, str | Tensor]:
        return conv.weight, _bias(conv)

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

    def __init__(self, graph: Graph, ranges: ActivationRanges) -> None:
        super().__init__(graph)
        self._ranges = ranges

    def activation(self, value: str, name: str) -> Activation:
        scale, zero_point = uint8_grid(*self._ranges[name])
        grid = scalar(scale), scalar(zero_point, np.uint8)
        return Activation(_round_trip(self.graph, value, *grid), scale)

    def _conv_constants(self, x: Activation, conv: nn.Conv2d) -> tuple[str | Tensor, str | Tensor]:
        assert x.scale
        # A nearly dead channel has so fine a scale that its bias would overflow the 32-bit accumulator.
        smallest = _bias(conv).abs() / (x.scale * 2**30)
        weight, scales = _quantise_rows(conv.weight, lambda scales: scales.maximum(smallest))
        bias_scales = scales * x.scale
        bias = (_bias(conv) / bias_scales).round().to(torch.int32)
        zero_points = np.zeros(len(scales), np.int8)
        return (
            self.graph.op("DequantizeLinear", weight, scales, zero_points, axis=0),
            self.graph.op("DequantizeLinear", bias, bias_scales, axis=0),
        )

    def _product(self, x: str, weight: Tensor) -> str:
        op = self.graph.op
        integers, scales = _quantise_rows(weight)
        quantised, scale, zero_point = self.graph.multi("DynamicQuantizeLinear", 3, x)
        product = op("MatMulInteger", quantised, integers.T, zero_point, np.zeros(len(scales), np.int8))
        return op("Mul", self.graph.cast(product, np.float32), op("Mul", scale, scales))

    def lookup(self, table: Tensor, rows: str) -> str:
        op = self.graph.op
        integers, scales = _quantise_rows(table)
        picked = self.graph.cast(op("Gather", integers, rows), np.float32)
        return op("Mul", picked, op("Gather", scales[:, None], rows))


class TensorRtInt8Layers(FloatLayers):
    """Signed, symmetric Q/DQ pairs on the inputs of convolutions and on skip paths. Gates and decoder are FP16."""

    def __init__(self, graph: Graph, ranges: ActivationRanges) -> None:
        super().__init__(graph)
        self._ranges = ranges

    def operand(self, value: str, name: str) -> Activation:
        scale = float(_fp16_scales(torch.tensor(max(map(abs, self._ranges[name])) / 127)))
        return Activation(_round_trip(self.graph, value, scalar(scale), scalar(0, np.int8)), scale)

    def _conv_constants(self, x: Activation, conv: nn.Conv2d) -> tuple[str | Tensor, str | Tensor]:
        weight, scales = _quantise_rows(conv.weight, _fp16_scales)
        return self.graph.op("DequantizeLinear", weight, scales, np.zeros(len(scales), np.int8), axis=0), _bias(conv)


def _fp16_scales(scales: Tensor) -> Tensor:
    """As the graph will store them, and never subnormal, which a GPU may flush to zero."""
    return scales.clamp(min=torch.finfo(torch.float16).smallest_normal).half().float()


def _round_trip(graph: Graph, value: str, scale: Operand, zero_point: Operand) -> str:
    return graph.op("DequantizeLinear", graph.op("QuantizeLinear", value, scale, zero_point), scale, zero_point)


def _bias(conv: nn.Conv2d) -> Tensor:
    return conv.get_parameter("bias").detach().cpu()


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
