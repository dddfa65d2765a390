"""encoder.onnx: uint8 pixels in, and everything that is computed once for a photo out."""

import itertools

import numpy as np

from edgecap.models.captioner import ActivationRanges, CaptionModel
from edgecap.models.se_resnet import PIXEL_MEAN, PIXEL_STD, Bottleneck
from edgecap_export.graph import ints, scalar
from edgecap_export.layers import Activation, FloatLayers

PIXELS = "pixels"


def encoder_graph(model: CaptionModel, layers: FloatLayers, beams: int = 1) -> bytes:
    """Mirrors `SEResNet.forward`, then `Decoder.look`. The first state is repeated for each of `beams`."""
    graph, op, linear = layers.graph, layers.graph.op, layers.linear
    config, decoder = model.config, model.decoder
    features = add_features(model, layers)  # [49, 2048]
    mean = op("ReduceMean", features, ints(0))
    whole = linear(mean, decoder.project_whole.weight, decoder.project_whole.bias)
    regions = linear(features, decoder.project_region.weight, decoder.project_region.bias)
    regions = op("Add", op("Add", regions, whole), decoder.position)
    norm = decoder.region_norm
    regions = op("Relu", op("LayerNormalization", regions, norm.weight, norm.bias, epsilon=norm.eps))
    state = linear(op("ReduceMean", regions, ints(0)), decoder.first_state.weight, decoder.first_state.bias)
    state = op("Expand", op("Tanh", state), ints(beams, 2 * config.width))
    hidden, cell = graph.multi("Split", 2, state, axis=1, num_outputs=2)
    keys = linear(regions, decoder.attention.key.weight, decoder.attention.key.bias)
    return graph.finish(
        {
            "regions": (regions, graph.float_type, [config.region_count, config.width]),
            "keys": (keys, graph.float_type, [config.region_count, config.attention_width]),
            "hidden": (hidden, graph.float_type, [beams, config.width]),
            "cell": (cell, graph.float_type, [beams, config.width]),
        }
    )


def add_features(model: CaptionModel, layers: FloatLayers) -> str:
    """Add the SE-ResNet to the graph. Returns its output, [49, 2048]."""
    op, size = layers.graph.op, model.config.image_size
    pixels = layers.graph.cast(layers.graph.input(PIXELS, np.uint8, [1, size, size, 3]), layers.graph.float_type)
    # Whole rows at a time: broadcasting over three channels is several times slower.
    mean, std = (np.tile(np.array(values, np.float32), (size, 1)) for values in (PIXEL_MEAN, PIXEL_STD))
    pixels = op("Transpose", op("Mul", op("Sub", pixels, mean), 1 / std), perm=[0, 3, 1, 2])
    (first_name, first_block), *blocks, (last_name, last_block) = model.encoder.named_blocks()
    # The stem and the first block stay floats. They are a twelfth of the work, and would cause half of INT8's error.
    floats = FloatLayers(layers.graph)
    stem = op("Relu", floats.conv(Activation(pixels), model.encoder.stem))
    x = Activation(op("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
    x = layers.operand(_bottleneck(floats, x, first_block, first_name), first_name)
    for name, block in blocks:
        x = layers.operand(_bottleneck(layers, x, block, name), name)
    x = layers.activation(_bottleneck(layers, x, last_block, last_name), last_name)
    shape = ints(model.config.region_count, model.config.feature_width)
    return op("Reshape", op("Transpose", x.value, perm=[0, 2, 3, 1]), shape)


def useful_ranges(model: CaptionModel) -> ActivationRanges:
    """The calibrated ranges, less the values that cannot matter, so that the 8-bit steps are finer.

    A block ends in relu(residual + skip). Once either is below minus the other's peak, the result is 0 anyway.
    """
    ranges = dict(model.activation_ranges)
    for (previous, _), (name, block) in itertools.pairwise(model.encoder.named_blocks()):
        residual = f"{name}.conv3" if block.gate.is_identity else f"{name}.gate"
        skip = previous if block.shortcut is None else f"{name}.shortcut"
        for one, other in ((residual, skip), (skip, residual)):
            low, high = ranges[one]
            ranges[one] = max(low, -ranges[other][1]), high
    return ranges


def _bottleneck(layers: FloatLayers, x: Activation, block: Bottleneck, name: str) -> str:
    op, conv, activation = layers.graph.op, layers.conv, layers.activation
    narrow = layers.operand(op("Relu", conv(x, block.conv1)), f"{name}.conv1")
    narrow = layers.operand(op("Relu", conv(narrow, block.conv2)), f"{name}.conv2")
    residual = activation(conv(narrow, block.conv3), f"{name}.conv3")
    if not block.gate.is_identity:
        gains = activation(_gate_gains(layers, narrow, block, name), f"{name}.gate.gains")
        residual = activation(op("Mul", residual.value, gains.value), f"{name}.gate")
    if block.shortcut is not None:
        x = layers.operand(conv(x, block.shortcut), f"{name}.shortcut")
    return op("Relu", op("Add", residual.value, x.value))


def _gate_gains(layers: FloatLayers, narrow: Activation, block: Bottleneck, name: str) -> str:
    """A mean commutes with the 1x1 `conv3`, so we squeeze its input, which is a quarter of the size."""
    op, gate = layers.graph.op, block.gate
    weight = gate.reduce.weight @ block.conv3.weight.flatten(1)
    bias = gate.reduce(block.conv3.bias)
    mean = layers.activation(op("GlobalAveragePool", narrow.value), f"{name}.gate.mean")
    reduced = op("Relu", layers.linear(op("Reshape", mean.value, ints(1, -1)), weight, bias))
    gains = op("Mul", op("Sigmoid", layers.linear(reduced, gate.expand.weight, gate.expand.bias)), scalar(2))
    return op("Reshape", gains, ints(1, -1, 1, 1))
