"""Writes the fixed workload that `edgecap bench` divides latencies by. Changing it voids every saved baseline.

It has the INT8 convolutions of a ResNet-50's four stages, so it speeds up and slows down with a processor as our models
do. Its weights are constants that ONNX Runtime fills in, so the file is small and holds no tensors.
"""

import itertools

import numpy as np
from onnx import numpy_helper

from edgecap.evaluation.bench.worker_process import YARDSTICK
from edgecap_export.quantize import GraphBuilder, declare, scalar


def yardstick() -> bytes:
    graph = GraphBuilder()
    numbers = itertools.count(1)
    scale, zero, weight_zero = map(graph.constant, (scalar(1), scalar(0, np.uint8), scalar(0, np.int8)))

    def conv(x: str, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> str:
        fill = numpy_helper.from_array(np.array([next(numbers)], np.int8))  # equal weights would be stored once
        weight = graph.op("ConstantOfShape", np.array([outputs, inputs, kernel, kernel]), value=fill)
        operands = (x, scale, zero, weight, scale, weight_zero, scale, zero)
        return graph.op("QLinearConv", *operands, strides=[stride] * 2, pads=[kernel // 2] * 4)

    x = "x"
    channels = 64
    graph.graph.input.append(declare(x, np.uint8, [1, channels, 56, 56]))
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = 64 << stage
        for block in range(blocks):
            x = conv(conv(x, channels, width), width, width, 3, stride=2 if stage and not block else 1)
            x = conv(x, width, 4 * width)
            channels = 4 * width
    graph.graph.output.append(declare(x, np.uint8, [1, channels, 7, 7]))
    return graph.finish().SerializeToString()


if __name__ == "__main__":
    YARDSTICK.write_bytes(yardstick())
