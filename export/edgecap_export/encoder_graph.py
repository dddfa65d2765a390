"""encoder.onnx: uint8 pixels in, and everything that is computed once for a photo out."""

import numpy as np
from onnx import TensorProto

from edgecap.models.captioner import CaptionModel
from edgecap.models.se_resnet import PIXEL_MEAN, PIXEL_STD, Bottleneck
from edgecap_export.graph import ints, scalar
from edgecap_export.layers import Activation, FloatLayers

PIXELS = "pixels"  # also the name of the normalised input's range


def encoder_graph(model: CaptionModel, layers: FloatLayers) -> bytes:
    """Mirrors `SEResNet.forward`, then `Decoder.look`."""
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
    hidden, cell = graph.multi("Split", 2, op("Tanh", state), axis=1, num_outputs=2)
    keys = linear(regions, decoder.attention.key.weight, decoder.attention.key.bias)
    return graph.finish(
        {
            "regions": (regions, np.float32, [config.region_count, config.width]),
            "keys": (keys, np.float32, [config.region_count, config.attention_width]),
            "hidden": (hidden, np.float32, [1, config.width]),
            "cell": (cell, np.float32, [1, config.width]),
        }
    )


def add_features(model: CaptionModel, layers: FloatLayers) -> str:
    """Add the SE-ResNet to the graph. Returns its output, [49, 2048]."""
    op, size = layers.graph.op, model.config.image_size
    pixels = op("Cast", layers.graph.input(PIXELS, np.uint8, [1, size, size, 3]), to=TensorProto.FLOAT)
    # Whole rows at a time: broadcasting over three channels is several times slower.
    mean, std = (np.tile(np.array(values, np.float32), (size, 1)) for values in (PIXEL_MEAN, PIXEL_STD))
    pixels = op("Transpose", op("Mul", op("Sub", pixels, mean), 1 / std), perm=[0, 3, 1, 2])
    x = layers.activation(op("Relu", layers.conv(layers.activation(pixels, PIXELS), model.encoder.stem)), "stem")
    x = layers.activation(op("MaxPool", x.value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), "stem")
    for name, block in model.encoder.named_blocks():
        x = _bottleneck(layers, x, block, name)
    shape = ints(model.config.region_count, model.config.feature_width)
    return op("Reshape", op("Transpose", x.value, perm=[0, 2, 3, 1]), shape)


def _bottleneck(layers: FloatLayers, x: Activation, block: Bottleneck, name: str) -> Activation:
    op, conv, activation = layers.graph.op, layers.conv, layers.activation
    narrow = activation(op("Relu", conv(x, block.conv1)), f"{name}.conv1")
    narrow = activation(op("Relu", conv(narrow, block.conv2)), f"{name}.conv2")
    residual = activation(conv(narrow, block.conv3), f"{name}.conv3")
    if not block.gate.is_identity:
        gains = activation(_gate_gains(layers, narrow, block, name), f"{name}.gate.gains")
        residual = activation(op("Mul", residual.value, gains.value), f"{name}.gate")
    if block.shortcut is not None:
        x = activation(conv(x, block.shortcut), f"{name}.shortcut")
    return activation(op("Relu", op("Add", residual.value, x.value)), name)


def _gate_gains(layers: FloatLayers, narrow: Activation, block: Bottleneck, name: str) -> str:
    """A mean commutes with the 1x1 `conv3`, so we squeeze its input, which is a quarter of the size."""
    op, gate = layers.graph.op, block.gate
    weight = gate.reduce.weight @ block.conv3.weight.flatten(1)
    bias = gate.reduce(block.conv3.bias)
    mean = layers.activation(op("GlobalAveragePool", narrow.value), f"{name}.gate.mean")
    reduced = op("Relu", layers.linear(op("Reshape", mean.value, ints(1, -1)), weight, bias))
    gains = op("Mul", op("Sigmoid", layers.linear(reduced, gate.expand.weight, gate.expand.bias)), scalar(2))
    return op("Reshape", gains, ints(1, -1, 1, 1))
