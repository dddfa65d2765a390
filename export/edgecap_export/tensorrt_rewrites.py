"""Respells traced graphs in the forms that TensorRT is known to compile well. None changes what a graph computes."""

import math
from collections import defaultdict

import numpy as np
import onnx
import torch
from onnx import NodeProto
from onnxscript import optimizer

from edgecap_export.quantize import GraphBuilder, attribute

_FIRST_AXIS = np.array([0])


def with_joined_products(model: onnx.ModelProto) -> onnx.ModelProto:
    """Layers that read one input, as attention's query, key and value do, become one product and a split.

    TensorRT would join them itself, and has done so wrongly on Thor (github.com/NVIDIA/TensorRT-Edge-LLM/issues/151).
    """
    builder = GraphBuilder(model)
    matrices = {each.name for each in model.graph.initializer if len(each.dims) == 2}
    readers: defaultdict[str, list[NodeProto]] = defaultdict(list)
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.input[1] in matrices:
            readers[node.input[0]].append(node)
    for node in model.graph.node:
        siblings = readers[node.input[0]] if node.op_type == "MatMul" and node.input[1] in matrices else []
        if len(siblings) < 2:
            builder.graph.node.append(node)
        elif node.name == siblings[0].name:
            weights = [weight for each in siblings if (weight := builder.value_of(each.input[1])) is not None]
            product = builder.op("MatMul", node.input[0], torch.cat(weights, dim=1))
            builder.multi("Split", len(siblings), product, np.array([each.shape[1] for each in weights]), axis=-1)
            builder.graph.node[-1].output[:] = [each.output[0] for each in siblings]
    return builder.finish()


def with_4d_attention(model: onnx.ModelProto) -> onnx.ModelProto:
    """Ours is [heads, tokens, width]. TensorRT's fused attention is documented only with a batch axis before those."""
    builder = GraphBuilder(model)
    makers = _makers(model)
    inferred = onnx.shape_inference.infer_shapes(model).graph
    ranks = {each.name: len(each.type.tensor_type.shape.dim) for each in inferred.value_info}
    for node in model.graph.node:
        softmax = _maker(makers, node, "Softmax") if node.op_type == "MatMul" else None
        logits = softmax and _maker(makers, softmax, "MatMul")
        operands = [*logits.input, node.input[1]] if logits else []
        if not softmax or [ranks.get(name) for name in operands] != [3] * 3 or attribute(softmax, "axis", -1) % 3 != 2:
            builder.graph.node.append(node)
            continue
        queries, keys, values = (builder.op("Unsqueeze", name, _FIRST_AXIS) for name in operands)
        weights = builder.op("Softmax", builder.op("MatMul", queries, keys), axis=-1)
        builder.op("Squeeze", builder.op("MatMul", weights, values), _FIRST_AXIS)
        builder.name_last(node.output[0])
    return _without_unused(builder.finish())


def with_plain_division(step: onnx.ModelProto) -> onnx.ModelProto:
    """A trace of // is a Div, less a correction for negative numbers. A step divides only an index, for its beam."""
    builder = GraphBuilder(step)
    makers = _makers(step)
    for node in step.graph.node:
        quotient = _maker(makers, node, "Div") if node.op_type == "Sub" else None
        correction = quotient and _maker(makers, node, "Cast", position=1)
        if quotient and correction and _maker(makers, correction, "And"):
            builder.op("Div", *quotient.input)
            builder.name_last(node.output[0])
        else:
            builder.graph.node.append(node)
    return _without_unused(builder.finish())


def without_running_sums(model: onnx.ModelProto) -> onnx.ModelProto:
    """TensorRT 10.3 makes a CumSum into a loop with a turn for each element. This takes two small products instead.

    The row, [1, length], is folded into a square. Each line gets its own running sum, and the totals of those above.
    """
    inferred = onnx.shape_inference.infer_shapes(model).graph
    builder = GraphBuilder(model)
    shapes = {each.name: each.type.tensor_type.shape.dim for each in (*inferred.input, *inferred.value_info)}
    for node in model.graph.node:
        if node.op_type != "CumSum":
            builder.graph.node.append(node)
            continue
        op = builder.op
        (_, length) = (each.dim_value for each in shapes[node.input[0]])
        side = math.isqrt(length) + 1
        padded = op("Pad", node.input[0], np.array([0, 0, 0, side**2 - length]))
        ones = np.ones((side, side), np.float32)
        square = op("Reshape", padded, np.array([side, side]))
        above = op("MatMul", np.tril(ones, -1), op("ReduceSum", square, np.array([1])))
        row = op("Reshape", op("Add", op("MatMul", square, np.triu(ones)), above), np.array([1, -1]))
        op("Slice", row, np.array([0]), np.array([length]), np.array([1]))
        builder.name_last(node.output[0])
    return builder.finish()


def _makers(model: onnx.ModelProto) -> dict[str, NodeProto]:
    return {output: node for node in model.graph.node for output in node.output}


def _maker(makers: dict[str, NodeProto], node: NodeProto, operator: str, position: int = 0) -> NodeProto | None:
    """The node that makes an input of `node`, if it has that operator."""
    maker = makers.get(node.input[position])
    return maker if maker and maker.op_type == operator else None


def _without_unused(model: onnx.ModelProto) -> onnx.ModelProto:
    optimizer.remove_unused_nodes(model)
    model.graph.ClearField("value_info")
    return model
