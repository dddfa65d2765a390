"""Rewrites a traced FP32 graph in INT8 for ONNX Runtime, or in FP16 for TensorRT."""

from collections.abc import Callable, Container, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor, nn

from edgecap_export.trace import IR_VERSION, OPSET

Operand = str | Tensor | NDArray[Any]  # a value's name, or a constant
EVERY_MODULE = ("",)  # as `per_token`
SMALLEST_SCALE = 1e-8  # a dead channel or activation has no range, and a scale must not be zero
# A GELU never falls below -0.17, so most of the 256 levels can go to its positive side.
_GELU_FLOOR = 0.17
_GELU_ZERO_POINT = 24
_ORT_DOMAIN = "com.microsoft"


def scalar(value: float, dtype: type = np.float32) -> NDArray[Any]:
    return np.array(value, dtype)


def declare(name: str, dtype: type, shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


class GraphBuilder:
    """Appends nodes to a graph, which starts with the inputs and outputs of `like`, if that is given."""

    def __init__(self, like: onnx.ModelProto | None = None, float_type: type = np.float32) -> None:
        self.float_type = float_type  # what FP32 constants are stored as
        self.graph = onnx.GraphProto(name="main")
        self._constants = dict[str, TensorProto]()
        self._inherited = {node.name for node in like.graph.node} if like else set()
        if like:
            self.graph.input.extend(like.graph.input)
            self.graph.output.extend(like.graph.output)
            self._constants = {each.name: each for each in like.graph.initializer}

    def value_of(self, name: str) -> Tensor | None:
        return torch.tensor(numpy_helper.to_array(self._constants[name])) if name in self._constants else None

    def constant(self, value: Operand) -> str:
        if isinstance(value, str):
            return value
        name = _unique(f"constant_{len(self._constants)}", self._constants)
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else value
        array = array.astype(self.float_type) if array.dtype == np.float32 else array
        self._constants[name] = numpy_helper.from_array(array, name)
        return name

    def multi(self, operator: str, output_count: int, *inputs: Operand, **attributes: Any) -> list[str]:
        name = _unique(f"{operator}_{len(self.graph.node)}", self._inherited)
        outputs = [f"{name}:{index}" for index in range(output_count)]
        self.graph.node.append(
            helper.make_node(operator, list(map(self.constant, inputs)), outputs, name, **attributes)
        )
        return outputs

    def op(self, operator: str, *inputs: Operand, **attributes: Any) -> str:
        return self.multi(operator, 1, *inputs, **attributes)[0]

    def cast(self, value: str, dtype: type) -> str:
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def name_last(self, name: str) -> None:
        self.graph.node[-1].output[0] = name

    def finish(self) -> onnx.ModelProto:
        used = {name for node in self.graph.node for name in node.input}
        self.graph.initializer.extend(each for name, each in self._constants.items() if name in used)
        opsets = {"": OPSET} | {node.domain: 1 for node in self.graph.node if node.domain}
        imports = [helper.make_opsetid(*each) for each in opsets.items()]
        return helper.make_model(self.graph, opset_imports=imports, ir_version=IR_VERSION)


def _unique(name: str, taken: Container[str]) -> str:
    """A graph that is rewritten twice holds names that an earlier builder chose."""
    while name in taken:
        name += "_"
    return name


def attribute(node: NodeProto, name: str, default: int) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def to_int8(
    model: onnx.ModelProto, is_chosen: Callable[[str], bool], per_token: tuple[str, ...] = ()
) -> onnx.ModelProto:
    """Quantises the linear layers and embedding tables whose modules `is_chosen` accepts.

    Weights are int8 with a scale for each output channel. Activations are uint8, with scales that are measured as
    the graph runs, so nothing is calibrated. A module whose name ends as one of `per_token` does gets a scale for
    each token, and the others one for the whole tensor, which is quicker.
    """
    builder = GraphBuilder(model)
    after_gelu = {node.output[0] for node in model.graph.node if node.op_type == "Gelu"}
    by_token = cache(lambda x: _quantise_tokens(builder, x, x in after_gelu))  # attention reads one input thrice
    for node in model.graph.node:
        position = {"MatMul": 1, "Gemm": 1, "Gather": 0}.get(node.op_type)
        module = node.name.partition("/")[0]
        chosen = position is not None and is_chosen(module)
        weight = builder.value_of(node.input[position or 0]) if chosen else None
        if weight is None or weight.ndim != 2 or min(weight.shape) == 1:
            builder.graph.node.append(node)
            continue
        if node.op_type == "Gather":
            integers, scales = quantise_rows(weight)
            rows = builder.cast(builder.op("Gather", integers, node.input[1]), np.float32)
            builder.op("Mul", rows, builder.op("Gather", scales[:, None], node.input[1]))
        else:
            weight = weight if attribute(node, "transB", 0) else weight.T
            x = node.input[0]
            integers, scales = quantise_rows(weight, pair_scales(weight).maximum)
            if module.endswith(per_token):
                product = _per_token(builder, *by_token(x), integers.T, scales)
            else:
                product = _per_tensor(builder, x, integers.T, scales)
            if len(node.input) > 2:
                builder.op("Add", product, node.input[2])
        builder.name_last(node.output[0])
    return builder.finish()


def _per_tensor(builder: GraphBuilder, x: str, integers: Tensor, scales: Tensor) -> str:
    """In the one spelling that ONNX Runtime fuses into a single kernel, with the bias after it."""
    levels, scale, zero_point = builder.multi("DynamicQuantizeLinear", 3, x)
    product = builder.op("MatMulInteger", levels, integers, zero_point, np.zeros(len(scales), np.int8))
    return builder.op("Mul", builder.cast(product, np.float32), builder.op("Mul", scale, scales))


def _quantise_tokens(builder: GraphBuilder, x: str, after_gelu: bool) -> tuple[str, str, NDArray[Any]]:
    """The levels, steps and zero point of [1, tokens, width]. With one step, a few huge tokens would zero the rest."""
    op = builder.op
    last = np.array([-1])
    zero = _GELU_ZERO_POINT if after_gelu else 128
    below = scalar(_GELU_FLOOR * (255 - zero) / zero) if after_gelu else op("Neg", op("ReduceMin", x, last))
    steps = op("Div", op("Max", op("ReduceMax", x, last), below, scalar(SMALLEST_SCALE)), scalar(255 - zero))
    by_token = op("Reshape", steps, last)
    zero_point = scalar(zero, np.uint8)
    levels = op("QuantizeLinear", x, by_token, op("Expand", zero_point, op("Shape", by_token)), axis=1)
    return levels, steps, zero_point


def _per_token(
    builder: GraphBuilder, levels: str, steps: str, zero_point: NDArray[Any], integers: Tensor, scales: Tensor
) -> str:
    product = builder.op("MatMulIntegerToFloat", levels, integers, scalar(1), scales, zero_point, domain=_ORT_DOMAIN)
    return builder.op("Mul", product, steps)


def to_fp16(model: onnx.ModelProto, fp32_inputs: tuple[str, ...] = ()) -> onnx.ModelProto:
    """All but `fp32_inputs`, a LogSoftmax and what follows from them: beam scores and their masks overflow FP16.

    Each LayerNorm is cast to FP32 and back, since its squares would overflow too.
    """
    types = onnx.shape_inference.infer_shapes(model).graph
    floats = {
        each.name for each in (*types.value_info, *types.output) if each.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    builder = GraphBuilder(model, np.float16)
    in_fp32 = set(fp32_inputs)
    for original in model.graph.node:
        node = NodeProto.FromString(original.SerializeToString())
        if node.op_type == "LogSoftmax":
            node.input[0] = builder.cast(node.input[0], np.float32)
        if node.op_type == "LogSoftmax" or in_fp32.intersection(node.input):
            in_fp32.update(floats.intersection(node.output))
        elif node.op_type == "LayerNormalization":
            node.input[0] = builder.cast(node.input[0], np.float32)
            node.output[0] += ".fp32"
            builder.graph.node.append(node)
            builder.cast(node.output[0], np.float16)
            builder.name_last(original.output[0])
            continue
        else:
            for index, value in enumerate(map(builder.value_of, node.input)):
                if value is not None and value.dtype == torch.float32:
                    node.input[index] = builder.constant(value)
            if node.op_type == "Cast" and attribute(node, "to", 0) == TensorProto.FLOAT:
                next(each for each in node.attribute if each.name == "to").i = TensorProto.FLOAT16
        builder.graph.node.append(node)
    for each in (*builder.graph.input, *builder.graph.output):
        if each.type.tensor_type.elem_type == TensorProto.FLOAT and each.name not in in_fp32:
            each.type.tensor_type.elem_type = TensorProto.FLOAT16
    return builder.finish()


def uint8_grid(low: float, high: float) -> tuple[float, int]:
    """The scale and zero point that cover a range and hold zero exactly."""
    low = min(low, 0.0)
    high = max(high, 0.0)
    scale = max((high - low) / 255, SMALLEST_SCALE)
    return scale, round(-low / scale)


def pair_scales(weight: Tensor) -> Tensor:
    """The finest scales at which no two neighbouring weights add up to more than 128.

    x86 processors without VNNI sum pairs of products in 16 bits, and silently clip there. The usual cures are
    7-bit weights or kernels of half the speed. This one costs about a third of a bit.
    """
    rows = weight.detach().cpu().movedim(1, -1).flatten(1)  # in the kernels' order, with input channels innermost
    pairs = nn.functional.pad(rows, (0, rows.shape[1] % 2)).unflatten(1, (-1, 2))
    return pairs.sum(dim=2).abs().amax(dim=1) / 127  # rounding adds less than 2


def quantise_rows(weight: Tensor, adjust: Callable[[Tensor], Tensor] = torch.detach) -> tuple[Tensor, Tensor]:
    rows = weight.detach().cpu().flatten(1).contiguous()
    scales = adjust(rows.abs().amax(dim=1) / 127).clamp(min=SMALLEST_SCALE)
    return round_without_drift(rows / scales[:, None]).to(torch.int8).view(weight.shape), scales


def round_without_drift(rows: Tensor) -> Tensor:
    """Round, then send the closest calls the other way until each row's errors cancel (Guo et al. 2022).

    Inputs that follow a ReLU are all positive, so errors that lean one way would shift the whole output.
    """
    rounded = rows.round()
    errors = rows - rounded
    drift = errors.sum(dim=1, keepdim=True).round()
    closest = (errors * drift.sign()).topk(int(drift.abs().max()), dim=1).indices
    nudges = drift.sign() * (torch.arange(closest.shape[1]) < drift.abs())
    return rounded.scatter_add(1, closest, nudges).clamp(-127, 127)
