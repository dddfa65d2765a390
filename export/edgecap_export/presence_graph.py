"""presence.onnx: the encoder's features in; each thing's chance, its map and the view's gist out."""

import math
from collections.abc import Sequence

import numpy as np

from edgecap.models.heads.presence import PresenceHead
from edgecap_export.graph import Graph, ints, scalar
from edgecap_export.layers import FloatLayers, Int8Layers
from edgecap_export.parity import check_close
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.backends.onnxruntime import open_graph
from edgecap_runtime.model.bundle import Precision

_LARGEST_ERROR = 0.15  # in a chance. INT8 gives a few hundredths


def presence_graph(head: PresenceHead, regions: int, precision: Precision) -> bytes:
    """Mirrors `PresenceHead.inspect`. It is so small that it runs on the CPU beside either backend."""
    graph = Graph("presence")
    op, linear, things, width = graph.op, FloatLayers(graph).linear, len(head.things), len(head.centre)
    features = graph.input("features", np.float32, [regions, width])
    widest = Int8Layers(graph).linear if precision == "int8" else linear
    projected = widest(features, head.project.weight, head.project.bias)
    hidden = op("Add", projected, linear(op("ReduceMean", projected, ints(0)), head.surroundings.weight))
    hidden = op("Relu", op("LayerNormalization", hidden, head.norm.weight, head.norm.bias, epsilon=head.norm.eps))
    maps = linear(hidden, head.locate.weight, head.locate.bias)
    anywhere = op("Sub", op("ReduceLogSumExp", maps, ints(0), keepdims=0), scalar(math.log(regions) / 2))
    whole = linear(op("ReduceMean", hidden, ints(0), keepdims=0), head.from_whole.weight, head.from_whole.bias)
    embedding = op("Sub", op("ReduceMean", features, ints(0), keepdims=0), head.centre)
    return graph.finish(
        {
            "chances": (op("Sigmoid", op("Add", anywhere, whole)), np.float32, [things]),
            "maps": (op("Sigmoid", maps), np.float32, [regions, things]),
            "gist": (op("LpNormalization", embedding, axis=0), np.float32, [width]),
        }
    )


def check_presence(head: PresenceHead, graph: bytes, samples: Sequence[Floats]) -> None:
    run = open_graph(graph)
    for features in samples:
        for found, expected in zip(run(features), head.inspect(features), strict=True):
            check_close("presence head", found, expected, _LARGEST_ERROR)
