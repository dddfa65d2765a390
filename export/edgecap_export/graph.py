"""A small builder of ONNX graphs.

The graphs are written node by node, not traced: that takes a second, needs no exporter's dependencies, and
leaves every quantisation point where we put it. The parity check holds them to the PyTorch model.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor

# The newest that onnxruntime 1.23, the last for a Jetson's Python 3.10, is sure to read.
_OPSET, _IR_VERSION = 19, 9
Operand = str | Tensor | NDArray[Any]  # a value's name, or a constant
Shape = Sequence[int | str]
Outputs = dict[str, tuple[str, type, Shape]]  # for each name: the value, its type and its shape


def ints(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def scalar(value: float, dtype: type = np.float32) -> NDArray[Any]:
    return np.array(value, dtype)


class Graph:
    def __init__(self, name: str, float_type: type = np.float32) -> None:
        self.float_type = float_type  # what FP32 constants are stored as, from now on
        self._graph = onnx.GraphProto(name=name)

    def input(self, name: str, dtype: type, shape: Shape) -> str:
        self._graph.input.append(_declare(name, dtype, shape))
        return name

    def constant(self, value: Operand) -> str:
        if isinstance(value, str):
            return value
        name = f"constant_{len(self._graph.initializer)}"
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else value
        if array.dtype == np.float32:
            array = array.astype(self.float_type)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def multi(self, operator: str, output_count: int, *inputs: Operand, **attributes: Any) -> list[str]:
        name = f"{operator}_{len(self._graph.node)}"
        outputs = [f"{name}:{index}" for index in range(output_count)]
        operands = [self.constant(operand) for operand in inputs]
        self._graph.node.append(helper.make_node(operator, operands, outputs, name, **attributes))
        return outputs

    def op(self, operator: str, *inputs: Operand, **attributes: Any) -> str:
        return self.multi(operator, 1, *inputs, **attributes)[0]

    def cast(self, value: str, dtype: type) -> str:
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def finish(self, outputs: Outputs) -> bytes:
        for name, (value, dtype, shape) in outputs.items():
            self._graph.node.append(helper.make_node("Identity", [value], [name], f"output_{name}"))
            self._graph.output.append(_declare(name, dtype, shape))
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="edgecap")
        return model.SerializeToString()


def _declare(name: str, dtype: type, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
