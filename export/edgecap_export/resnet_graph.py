"""The SE-ResNet's part of the encoder graph."""

import itertools

from torch import Tensor, nn

from edgecap.models.captioner import Calibration
from edgecap.models.encoders.se_resnet import Bottleneck, SEResNet
from edgecap_export.graph import ints
from edgecap_export.layers import Activation, Convolution, FloatLayers


def add_resnet(encoder: SEResNet, layers: FloatLayers, pixels: str, size: int) -> str:
    """Mirrors `SEResNet.forward`. Returns [49, 2048]."""
    op, blocks = layers.graph.op, encoder.named_blocks()
    part, source = layers.part("stem"), "stem"
    stem = op("Relu", part.stem(pixels, size, Convolution.of(encoder.stem)))
    x = op("MaxPool", part.activation(stem, source).value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for name, block in blocks:
        reader = layers.part(name)
        between = reader.operand(x, source) if reader.is_int8 else part.activation(x, source)
        x, part, source = _bottleneck(reader, between, block, name), reader, name
    x = part.activation(x, source).value
    return op("Reshape", op("Transpose", x, perm=[0, 2, 3, 1]), ints(-1, blocks[-1][1].conv3.out_channels))


def trim_ranges(encoder: SEResNet, calibration: Calibration) -> Calibration:
    """The calibrated ranges, less the values that cannot matter, so that the 8-bit steps are finer.

    A block ends in relu(residual + skip). Once either is below minus the other's peak, the result is 0 anyway.
    """
    ranges = dict(calibration.ranges)
    for (previous, _), (name, block) in itertools.pairwise([("stem", encoder.stem), *encoder.named_blocks()]):
        assert isinstance(block, Bottleneck)
        residual = f"{name}.conv3" if block.gate.is_identity else f"{name}.gate"
        skip = previous if block.shortcut is None else f"{name}.shortcut"
        for one, other in ((residual, skip), (skip, residual)):
            low, high = ranges[one]
            ranges[one] = max(low, -ranges[other][1]), high
    return Calibration(ranges, calibration.channel_means)


def _bottleneck(layers: FloatLayers, x: Activation, block: Bottleneck, name: str) -> str:
    op, activation = layers.graph.op, layers.activation

    def conv(x: Activation, module: nn.Conv2d) -> str:
        return layers.conv(x, Convolution.of(module))

    narrow = layers.operand(op("Relu", conv(x, block.conv1)), f"{name}.conv1")
    narrow = layers.operand(op("Relu", conv(narrow, block.conv2)), f"{name}.conv2")
    residual = activation(conv(narrow, block.conv3), f"{name}.conv3")
    if not block.gate.is_identity:
        gains = _gate_gains(layers.part(f"{name}.gate"), narrow, block, f"{name}.gate")
        residual = activation(op("Mul", residual.value, gains), f"{name}.gate")
    if block.shortcut is not None:
        x = layers.operand(conv(x, block.shortcut), f"{name}.shortcut")
    return op("Relu", op("Add", residual.value, x.value))


def _gate_gains(layers: FloatLayers, narrow: Activation, block: Bottleneck, name: str) -> str:
    """A mean commutes with the 1x1 `conv3`, so we squeeze its input, which is a quarter of the size."""
    op, gate = layers.graph.op, block.gate

    def pointwise(x: Activation, weight: Tensor, bias: Tensor) -> str:
        return layers.conv(x, Convolution(weight.detach().cpu()[:, :, None, None], bias.detach().cpu()))

    mean = layers.activation(op("GlobalAveragePool", narrow.value), f"{name}.mean")
    reduced = pointwise(mean, gate.reduce.weight @ block.conv3.weight.flatten(1), gate.reduce(block.conv3.bias))
    logits = pointwise(layers.activation(op("Relu", reduced), f"{name}.reduce"), gate.expand.weight, gate.expand.bias)
    return layers.doubled_sigmoid(layers.activation(logits, f"{name}.expand"), f"{name}.gains")
