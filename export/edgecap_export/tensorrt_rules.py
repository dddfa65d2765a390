"""Refuses a graph that TensorRT would reject, or would accept and run badly. Its own parser needs a GPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, numpy_helper

from edgecap_export.quantize import attribute
from edgecap_runtime.errors import EdgecapError

_OPSETS = range(9, 21)
# The operators of ours that onnx-tensorrt's table lists as supported. Look a new one up before adding it.
_OPERATORS = frozenset(
    """Add Cast Clip Concat Conv DequantizeLinear Div Erf Expand Gather Gelu Gemm GlobalAveragePool Identity
    LayerNormalization LogSoftmax MatMul MaxPool Mul QuantizeLinear ReduceL2 ReduceMean ReduceSum Relu Reshape Sigmoid
    Slice Softmax Split Squeeze Sub Tanh TopK Transpose Unsqueeze""".split()  # noqa: SIM905
)
_WEIGHTED = ("Conv", "Gemm", "MatMul")
_SECOND_INPUT_IS_CONSTANT = ("Expand", "ReduceMean", "Reshape", "TopK", "Unsqueeze")
_TOP_K_LIMIT = 3840
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)


def check_tensorrt_rules(serialised: bytes) -> None:
    model = onnx.load_from_string(serialised)
    try:
        # Lenient first, so that a broken rule is explained in our words and not as a clash of types.
        problem = next(_Rules(onnx.shape_inference.infer_shapes(model)).problems(), None)
        if problem is None:
            onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        problem = " ".join(str(error).split())
    if problem:
        raise EdgecapError("No bundle was written: a graph breaks a TensorRT rule.", f"{problem}.")


class _Rules:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model, graph = model, model.graph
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
        for value in (*self._model.graph.input, *self._model.graph.output):
            if not all(side.dim_value for side in value.type.tensor_type.shape.dim):
                yield f"Tensor {value.name}: its shape must be fixed"
        for node in self._model.graph.node:
            for rules in (self._general, self._quantisation, self._weighted, self._residual):
                yield from (f"Node {node.name} ({node.op_type}): {problem}" for problem in rules(node))

    def _general(self, node: NodeProto) -> Iterator[str]:
        if node.op_type not in _OPERATORS:
            yield "the operator is not known to be supported"
        casts_to_float = node.op_type == "Cast" and attribute(node, "to", 0) in _FLOATS
        if self._types.get(node.input[0]) == TensorProto.UINT8 and not casts_to_float:
            yield "uint8 must be cast to a float before anything else"
        if node.op_type in _SECOND_INPUT_IS_CONSTANT and any(name not in self._constants for name in node.input[1:]):
            yield "its second input must be a constant"
        elif node.op_type == "TopK":
            if self._constants[node.input[1]].max() >= _TOP_K_LIMIT or not attribute(node, "sorted", 1):
                yield f"it must be sorted, with K below {_TOP_K_LIMIT}"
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
        source, scale, zero_point = node.input[0], self._constants[node.input[1]], self._constants[node.input[2]]
        if zero_point.dtype != np.int8 or zero_point.any():
            yield "the zero point must be an int8 zero"
        if scale.min() < np.finfo(scale.dtype).smallest_normal:
            yield "scales must be positive, and not subnormal"
        if node.op_type == "QuantizeLinear" and self._types.get(source) != self._types[node.input[1]]:
            yield "the scale must have the type of the input"
        if scale.size > 1 and not self._is_constant(source):
            yield "an activation must have one scale, not one for each channel"

    def _weighted(self, node: NodeProto) -> Iterator[str]:
        if node.op_type not in _WEIGHTED:
            return
        data, weight, *bias = (self._maker(name, "DequantizeLinear") for name in node.input)
        if any(bias):
            yield "the bias must stay a float"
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
