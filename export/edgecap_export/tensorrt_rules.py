"""Refuses a graph that TensorRT for RTX would build, but that a Jetson's TensorRT would reject or run badly."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from edgecap_export.quantize import attribute
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends.onnxruntime import open_session

_OPSETS = range(9, 21)
_WEIGHTED = ("Conv", "Gemm", "MatMul")
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)
_INDICES = (TensorProto.INT32, TensorProto.INT64)
FP16_LIMIT = float(np.finfo(np.float16).max) / 2  # the other half is for photos that the check has not seen


def check_tensorrt_rules(serialised: bytes) -> None:
    if problem := next(_Rules(onnx.shape_inference.infer_shapes(serialised)).problems(), None):
        raise EdgecapError("No bundle was written: a graph breaks a TensorRT rule.", f"{problem}.")


def check_fp16_range(encoder: bytes, photos: Sequence[Pixels]) -> float:
    """Returns the largest magnitude of any FP16 value, on these preprocessed photos and on the harshest of views.

    The check against PyTorch cannot see an overflow, since ONNX Runtime does FP16 arithmetic in FP32.
    """
    probed, nodes = _with_peaks(encoder)
    if not nodes:
        return 0.0
    session = open_session(probed, for_tensorrt=True)
    black = np.zeros_like(photos[0])
    noise = np.random.default_rng(0).integers(0, 2, black.shape, np.uint8) * np.uint8(255)
    views = [*photos, black, ~black, noise]
    peaks = np.max([session.run(list(nodes), {"pixels": view[np.newaxis]}) for view in views], axis=0)
    for node, peak in zip(nodes.values(), peaks, strict=True):
        if not peak < FP16_LIMIT:
            raise EdgecapError(
                f"No bundle was written: node {node} reaches {peak:.0f}, which is too much for FP16.",
                "Use --fp32 for TensorRT, or --target cpu.",
            )
    return float(peaks.max())


def _with_peaks(serialised: bytes) -> tuple[bytes, dict[str, str]]:
    """The graph with a further output for the peak of each FP16 value, and the node behind each such output."""
    model = onnx.shape_inference.infer_shapes(serialised)
    nodes = {}
    graph = model.graph
    make = helper.make_node
    values = (*graph.value_info, *graph.output)
    halves = {each.name for each in values if each.type.tensor_type.elem_type == TensorProto.FLOAT16}
    makers = {name: node for node in graph.node for name in node.output if name in halves}
    for name, node in makers.items():
        wide = f"{name}.wide"
        size = f"{name}.size"
        peak = f"{name}.peak"
        graph.node.append(make("Cast", [name], [wide], to=TensorProto.FLOAT))
        # TensorRT holds a ReduceL2's sum of squares in FP16 too.
        graph.node.append(
            make("Mul", [wide, wide], [size]) if node.op_type == "ReduceL2" else make("Abs", [wide], [size])
        )
        graph.node.append(make("ReduceMax", [size], [peak], keepdims=0))
        graph.output.append(helper.make_tensor_value_info(peak, TensorProto.FLOAT, []))
        nodes[peak] = f"{node.name} ({node.op_type})"
    return model.SerializeToString(), nodes


class _Rules:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        graph = model.graph
        self._constants: dict[str, NDArray[Any]] = {
            each.name: numpy_helper.to_array(each) for each in graph.initializer
        }
        values = (*graph.input, *graph.value_info, *graph.output)
        self._types = {each.name: each.type.tensor_type.elem_type for each in values}
        self._types |= {each.name: each.data_type for each in graph.initializer}
        self._makers = {output: node for node in graph.node for output in node.output}

    def problems(self) -> Iterator[str]:
        for opset in self._model.opset_import:
            if opset.domain or opset.version not in _OPSETS:
                yield f"Opset {opset.domain}{opset.version} is outside {_OPSETS[0]} to {_OPSETS[-1]}"
        for node in self._model.graph.node:
            for rules in (self._general, self._quantisation, self._weighted, self._residual):
                yield from (f"Node {node.name} ({node.op_type}): {problem}" for problem in rules(node))

    def _general(self, node: NodeProto) -> Iterator[str]:
        casts_pixels = node.op_type == "Cast" and self._types.get(node.input[0]) == TensorProto.UINT8
        if casts_pixels and attribute(node, "to", 0) not in _FLOATS:
            yield "uint8 can be cast only to a float"
        casts_indices = node.op_type == "Cast" and self._types.get(node.input[0]) in _INDICES
        if casts_indices and attribute(node, "to", 0) == TensorProto.FLOAT16:
            yield "FP16 would round an index above 2,048"
        if node.op_type == "LayerNormalization" and self._types.get(node.input[0]) != TensorProto.FLOAT:
            yield "it must read FP32, since in FP16 a square overflows from 256"
        if node.op_type == "CumSum":
            yield "it would become a loop, with a turn for each element"
        if node.op_type == "TopK":
            if not attribute(node, "sorted", 1):
                yield "it must be sorted"
            if self._types.get(node.input[0]) != TensorProto.FLOAT:
                yield "beam scores must be FP32"
        if any(name in self._constants and not np.isfinite(self._constants[name]).all() for name in node.input):
            yield "a constant has overflowed"

    def _quantisation(self, node: NodeProto) -> Iterator[str]:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            return
        if len(node.input) < 3 or any(name not in self._constants for name in node.input[1:]):
            yield "the scale and the zero point must both be constants"
            return
        source = node.input[0]
        scale = self._constants[node.input[1]]
        zero_point = self._constants[node.input[2]]
        if zero_point.dtype != np.int8:
            yield "the zero point must be int8"
        if scale.min() < np.finfo(scale.dtype).smallest_normal:
            yield "scales must be positive, and not subnormal"
        if node.op_type == "QuantizeLinear" and self._types.get(source) != self._types[node.input[1]]:
            yield "the scale must have the type of the input"
        if scale.size > 1 and not self._is_constant(source):
            yield "an activation must have one scale, not one for each channel"

    def _weighted(self, node: NodeProto) -> Iterator[str]:
        if node.op_type not in _WEIGHTED:
            return
        data, weight = (self._maker(name, "DequantizeLinear") for name in node.input[:2])
        if bool(data) != bool(weight):
            yield "its input and its weights must be quantised together, or it will not run in INT8"
        output_axis = int(node.op_type == "MatMul" or (node.op_type == "Gemm" and not attribute(node, "transB", 0)))
        if weight and self._constants[weight.input[1]].size > 1 and attribute(weight, "axis", 1) != output_axis:
            yield f"its weights' scales must run along the output channels, axis {output_axis}"

    def _residual(self, node: NodeProto) -> Iterator[str]:
        if node.op_type == "Add" and any(map(self._is_int8_branch, node.input)):
            skips = [name for name in node.input if self._maker(name, "DequantizeLinear")]
            if not skips and not any(map(self._is_constant, node.input)):
                yield "the skip input must be quantised, or the convolution before it must write floats"

    def _is_int8_branch(self, name: str) -> bool:
        """An INT8 convolution's output, with or without a gate after it."""
        if gate := self._maker(name, "Mul"):
            return any(map(self._is_int8_branch, gate.input))
        conv = self._maker(name, "Conv")
        return bool(conv and self._maker(conv.input[0], "DequantizeLinear"))

    def _maker(self, name: str, operator: str) -> NodeProto | None:
        node = self._makers.get(name)
        return node if node is not None and node.op_type == operator else None

    def _is_constant(self, name: str) -> bool:
        quantiser = self._maker(name, "QuantizeLinear")
        return (quantiser.input[0] if quantiser else name) in self._constants
