"""DINOv2's part of the encoder graph."""

import numpy as np

from edgecap.models.encoders.vit import NORM_EPSILON, PATCH, Dinov2, TransformerBlock
from edgecap_export.graph import Graph, ints, scalar
from edgecap_export.layers import FloatLayers


def add_dinov2(encoder: Dinov2, layers: FloatLayers, pixels: str) -> str:
    """Mirrors `Dinov2.forward`. Returns [49, 768]."""
    op, side, width = layers.graph.op, encoder.side, encoder.stem.out_channels
    # Patches do not overlap, so the stem is one matrix product over rows of [14, 14, 3].
    patches = op("Reshape", layers.normalised(pixels, side * PATCH), ints(side, PATCH, side, PATCH * 3))
    patches = op("Reshape", op("Transpose", patches, perm=[0, 2, 1, 3]), ints(side**2, -1))
    x = layers.part("stem").linear(patches, encoder.stem.weight.permute(0, 2, 3, 1).flatten(1), encoder.stem.bias)
    x = op("Concat", encoder.class_token, op("Add", x, encoder.position), axis=0)  # [197, 384]
    for name, block in encoder.named_blocks():
        x = _block(layers.part(name), x, block, side**2 + 1)
    x = op("LayerNormalization", x, encoder.norm.weight, encoder.norm.bias, epsilon=NORM_EPSILON)
    whole, patches = layers.graph.multi("Split", 2, x, ints(1, side**2), axis=0)
    regions = op("ReduceMean", op("Reshape", patches, ints(side // 2, 2, side // 2, 2, width)), ints(1, 3))
    shape = ints((side // 2) ** 2, width)
    return op("Concat", op("Reshape", regions, shape), op("Expand", whole, shape), axis=1)


def _block(layers: FloatLayers, x: str, block: TransformerBlock, tokens: int) -> str:
    graph, op, linear, width = layers.graph, layers.graph.op, layers.linear, block.mix_heads.in_features
    parts = linear(_normalise(graph, x, width), block.queries_keys_values.weight, block.queries_keys_values.bias)
    parts = op("Transpose", op("Reshape", parts, ints(tokens, 3 * block.heads, -1)), perm=[1, 0, 2])
    queries, keys, values = graph.multi("Split", 3, parts, axis=0, num_outputs=3)  # each [heads, tokens, 64]
    attention = op("Softmax", op("MatMul", queries, op("Transpose", keys, perm=[0, 2, 1])), axis=2)
    attended = op("Reshape", op("Transpose", op("MatMul", attention, values), perm=[1, 0, 2]), ints(tokens, width))
    x = op("Add", x, linear(attended, block.mix_heads.weight, block.mix_heads.bias))
    wide = linear(_normalise(graph, x, width), block.widen.weight, block.widen.bias)
    # GELU, in the one spelling that both runtimes fuse into a single kernel.
    gates = op("Add", op("Erf", op("Div", wide, scalar(2**0.5))), scalar(1))
    wide = op("Mul", op("Mul", wide, gates), scalar(0.5))
    return op("Add", x, linear(wide, block.narrow.weight, block.narrow.bias))


def _normalise(graph: Graph, x: str, width: int) -> str:
    return graph.op(
        "LayerNormalization", x, np.ones(width, np.float32), np.zeros(width, np.float32), epsilon=NORM_EPSILON
    )
