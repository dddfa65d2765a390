"""A model's two graphs for each target and precision, and the parts that can be kept out of INT8."""

from collections.abc import Collection

import numpy as np

from edgecap.models.captioner import CaptionModel
from edgecap.models.encoders.se_resnet import SEResNet
from edgecap_export.encoder_graph import encoder_graph, int8_calibration
from edgecap_export.graph import Graph
from edgecap_export.layers import FloatLayers, Int8Layers, TensorRtInt8Layers
from edgecap_export.step_graph import step_graph
from edgecap_export.tensorrt_rules import check_tensorrt_rules
from edgecap_runtime.model.bundle import Precision
from edgecap_runtime.settings import MAX_BEAM

_DECODER_PARTS = ("decoder.look", "decoder.attention", "decoder.lstm", "decoder.words")


def cpu_graphs(model: CaptionModel, precision: Precision, float_parts: Collection[str] = ()) -> list[bytes]:
    """The encoder and the decoder step."""
    return [
        build(model, _layers(Int8Layers, Graph(build.__name__), model, precision, float_parts))
        for build in (encoder_graph, step_graph)
    ]


def tensorrt_graphs(model: CaptionModel, precision: Precision, float_parts: Collection[str] = ()) -> list[bytes]:
    graphs = []
    for build in (encoder_graph, step_graph):
        graph = Graph(build.__name__, np.float32 if precision == "fp32" else np.float16)
        graphs.append(build(model, _layers(TensorRtInt8Layers, graph, model, precision, float_parts), MAX_BEAM))
        check_tensorrt_rules(graphs[-1])
    return graphs


def _layers(
    int8: type[FloatLayers], graph: Graph, model: CaptionModel, precision: Precision, float_parts: Collection[str]
) -> FloatLayers:
    return int8(graph, int8_calibration(model), float_parts) if precision == "int8" else FloatLayers(graph)


def int8_parts(model: CaptionModel, for_tensorrt: bool = False) -> list[str]:
    """TensorRT takes only fixed ranges, and we calibrate those for convolutions alone."""
    encoder = ["stem", *(name for name, _ in model.encoder.named_blocks())]
    if not for_tensorrt:
        return [*encoder, *_DECODER_PARTS]
    parts = encoder if isinstance(model.encoder, SEResNet) else []
    return [name for name in parts if not TensorRtInt8Layers.stays_float(name)]
