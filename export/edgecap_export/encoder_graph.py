"""encoder.onnx: uint8 pixels in, and everything that is computed once for a photo out."""

import numpy as np

from edgecap.models.captioner import Calibration, CaptionModel
from edgecap.models.decoder import AttentionDecoder
from edgecap.models.encoders.se_resnet import SEResNet
from edgecap_export.dinov2_graph import add_dinov2
from edgecap_export.graph import Outputs, ints
from edgecap_export.layers import FloatLayers
from edgecap_export.resnet_graph import add_resnet, trim_ranges

PIXELS = "pixels"


def encoder_graph(model: CaptionModel, layers: FloatLayers, beams: int = 1) -> bytes:
    assert isinstance(model.decoder, AttentionDecoder)
    features, config = add_features(model, layers), model.config
    outputs = look(model.decoder, layers, features, beams)
    if model.presence or model.alignment:
        outputs["features"] = features, layers.graph.float_type, [config.region_count, config.feature_width]
    return layers.graph.finish(outputs)


def look(decoder: AttentionDecoder, layers: FloatLayers, features: str, beams: int = 1) -> Outputs:
    """Mirrors `AttentionDecoder.look`, on [regions, features]. The first state is repeated for each of `beams`."""
    graph, op, linear, config = layers.graph, layers.graph.op, layers.part("decoder.look").linear, decoder.config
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
    return {
        "regions": (regions, graph.float_type, [config.region_count, config.width]),
        "keys": (keys, graph.float_type, [config.region_count, config.attention_width]),
        "hidden": (hidden, graph.float_type, [beams, config.width]),
        "cell": (cell, graph.float_type, [beams, config.width]),
    }


def add_features(model: CaptionModel, layers: FloatLayers) -> str:
    """Add the trunk to the graph. Returns its output, [49, features]."""
    size = model.config.image_size
    pixels = layers.graph.input(PIXELS, np.uint8, [1, size, size, 3])
    if isinstance(model.encoder, SEResNet):
        return add_resnet(model.encoder, layers, pixels, size)
    return add_dinov2(model.encoder, layers, pixels)


def int8_calibration(model: CaptionModel) -> Calibration:
    return trim_ranges(model.encoder, model.calibration) if isinstance(model.encoder, SEResNet) else model.calibration
