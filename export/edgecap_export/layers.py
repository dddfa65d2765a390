"""The layers that differ by precision: in FP32, and in INT8 as ONNX Runtime's CPU kernels want it."""

from typing import NamedTuple

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn

from edgecap.models.captioner import ActivationRanges
from edgecap_export.graph import Graph, scalar

_SMALLEST_SCALE = 1e-8  # a dead channel or activation has no range, and a scale must not be zero


class Activation(NamedTuple):
    value: str
    scale: float = 1.0  # of its uint8 form, where it has one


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
        quantised = self.graph.op("QuantizeLinear", value, *grid)
        return Activation(self.graph.op("DequantizeLinear", quantised, *grid), scale)

    def _conv_constants(self, x: Activation, conv: nn.Conv2d) -> tuple[str | Tensor, str | Tensor]:
        # A nearly dead channel has so fine a scale that its bias would overflow the 32-bit accumulator.
        weight, scales = _quantise_rows(conv.weight, smallest=_bias(conv).abs() / (x.scale * 2**30))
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
        return op("Mul", op("Cast", product, to=TensorProto.FLOAT), op("Mul", scale, scales))

    def lookup(self, table: Tensor, rows: str) -> str:
        op = self.graph.op
        integers, scales = _quantise_rows(table)
        picked = op("Cast", op("Gather", integers, rows), to=TensorProto.FLOAT)
        return op("Mul", picked, op("Gather", scales[:, None], rows))


def _bias(conv: nn.Conv2d) -> Tensor:
    return conv.get_parameter("bias").detach().cpu()


def _quantise_rows(weight: Tensor, smallest: Tensor | None = None) -> tuple[Tensor, Tensor]:
    rows = weight.detach().cpu().flatten(1)
    scales = (rows.abs().amax(dim=1) / 127).clamp(min=smallest if smallest is not None else 0.0)
    scales = scales.clamp(min=_SMALLEST_SCALE)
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
