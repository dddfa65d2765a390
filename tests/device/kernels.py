"""Prints how often ONNX Runtime runs each kind of product on this processor, for the main graphs of a bundle."""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime

GRAPHS = ("encoder.onnx", "decoder_step.onnx", "presence.onnx", "vlm/encoder.onnx", "vlm/decoder.onnx")
TYPES = {"float": "float32"}


def products(graph, scratch):
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(scratch / "profile")
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    inputs = {}
    for tensor in session.get_inputs():
        kind = tensor.type.removeprefix("tensor(").removesuffix(")")
        shape = [side if isinstance(side, int) else 1 for side in tensor.shape]
        inputs[tensor.name] = np.ones(shape, TYPES.get(kind, kind))
    session.run(None, inputs)
    events = json.loads(Path(session.end_profiling()).read_text())
    operators = [event["args"]["op_name"] for event in events if event["name"].endswith("_kernel_time")]
    return Counter(each for each in operators if any(part in each for part in ("MatMul", "Gemm", "Conv")))


def products_by_graph(bundle):
    with tempfile.TemporaryDirectory() as scratch:
        return {name: products(bundle / name, Path(scratch)) for name in GRAPHS if (bundle / name).exists()}


if __name__ == "__main__":
    print(json.dumps(products_by_graph(Path(sys.argv[1]))))
