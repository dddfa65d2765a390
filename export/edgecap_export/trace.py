"""Traces PyTorch code to ONNX. A trace takes seconds, so each is made once and then rewritten for each precision."""

import ast
import logging
import sys
import warnings
from functools import cache

import onnx
import torch
from onnxscript import optimizer
from torch import Tensor, nn
from torch.onnx._internal.exporter._registration import ONNXRegistry

from edgecap.models.graph import Graph

# TensorRT 10.3 reads no later opset, and onnxruntime 1.23, the last for a Jetson's Python 3.10, no IR past 11.
OPSET = 20
IR_VERSION = 9

# PyTorch lists its operators anew for each trace, which takes longer than tracing a head.
ONNXRegistry.from_torchlib = staticmethod(cache(ONNXRegistry.from_torchlib))  # type: ignore[method-assign]


class _Traced(nn.Module):
    def __init__(self, module: nn.Module, graph: Graph) -> None:
        super().__init__()
        self.root = module
        self._graph = graph

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self._graph.function(*inputs).values())


def trace(module: nn.Module, graph: Graph) -> onnx.ModelProto:
    """`graph.function` may use the tensors of `module`. Each node is named "path.of.its.module/number"."""
    examples = tuple(graph.inputs.values())
    side = torch.export.Dim(graph.variable_side or "unused")
    shapes: tuple[object, ...] = tuple({0: side} if name in graph.variable_inputs else None for name in graph.inputs)
    if graph.free_sides:
        shapes = tuple(dict.fromkeys(sides, torch.export.Dim.DYNAMIC) for sides in graph.free_sides)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # they concern PyTorch's own internals
        program = torch.onnx.export(
            _Traced(module, graph).eval(),
            examples,
            input_names=list(graph.inputs),
            output_names=list(graph.function(*examples)),
            dynamic_shapes=(shapes,) if graph.variable_inputs or graph.free_sides else None,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    model = program.model_proto
    for number, node in enumerate(model.graph.node):
        notes = {note.key: note.value for note in node.metadata_props}
        scopes = [each for each in ast.literal_eval(notes.get("pkg.torch.onnx.name_scopes", "[]")) if "root." in each]
        node.name = f"{scopes[-1].removeprefix('root.') if scopes else ''}/{number}"
    inner = model.graph
    for each in (inner, *inner.node, *inner.input, *inner.output, *inner.initializer):
        each.ClearField("metadata_props")  # they hold stack traces, with the builder's paths
    inner.ClearField("value_info")
    if graph.variable_inputs:  # after a GRU, the trace declares its example's length
        for output, shorter in zip(inner.output, graph.run(*graph.examples(length=2)), strict=True):
            if output.type.tensor_type.shape.dim and output.type.tensor_type.shape.dim[0].dim_value != len(shorter):
                output.type.tensor_type.shape.dim[0].dim_param = graph.variable_side
    model.ir_version = IR_VERSION
    return model


def fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """A trace leaves large ones alone, such as a transposed table. Folding those at each load costs time and memory."""
    optimizer.fold_constants(model, input_size_limit=sys.maxsize, output_size_limit=sys.maxsize)
    optimizer.remove_unused_nodes(model)
    model.graph.ClearField("value_info")
    return model
