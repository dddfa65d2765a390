"""Tracing is most of an export's time, and the tests export the same weights again and again."""

import hashlib
import os

import onnx
import torch

from edgecap_export.trace import trace


def cached_trace(folder):
    """As `trace`, but only once for the same code, weights and shapes."""

    def cached(module, graph):
        path = folder / f"{_key(module, graph)}.onnx"
        if not path.exists():
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_bytes(trace(module, graph).SerializeToString())
            draft.replace(path)
        return onnx.load(path)

    folder.mkdir(exist_ok=True)
    return cached


@torch.no_grad()
def _key(module, graph):
    outputs = graph.function(*graph.inputs.values())
    shapes = [(name, each.shape, each.dtype) for name, each in (*graph.inputs.items(), *outputs.items())]
    digest = hashlib.sha256(repr((type(module), shapes, graph.variable_inputs, graph.variable_side)).encode())
    for name, tensor in (*module.named_parameters(), *module.named_buffers(), *outputs.items()):
        digest.update(name.encode() + tensor.cpu().numpy().tobytes())
    return digest.hexdigest()
