"""A model's graphs for each target and precision, and the parts of it that can be kept out of INT8."""

import hashlib
import threading
from collections.abc import Collection
from contextlib import nullcontext
from functools import cache, lru_cache, partial
from importlib.metadata import version

import msgspec
import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from edgecap.models.captioner import CaptionModel
from edgecap.models.decoder import AttentionDecoder
from edgecap.models.encoders.se_resnet import SEResNet
from edgecap.models.encoders.token_merging import SCHEDULES, Merging
from edgecap.models.encoders.vit import Siglip2
from edgecap.models.graph import Graph
from edgecap.models.heads import Head
from edgecap_export.background import in_background
from edgecap_export.calibration import FEATURES
from edgecap_export.parity import record_references, sample_frames
from edgecap_export.quantize import EVERY_MODULE, to_fp16, to_int8, uint8_grid
from edgecap_export.resnet_int8 import TensorRtInt8Layers, write_resnet
from edgecap_export.smoothing import NOT_SMOOTHED, Ranges, measuring, smoothed
from edgecap_export.tensorrt_rewrites import (
    with_4d_attention,
    with_joined_products,
    with_plain_division,
    without_running_sums,
)
from edgecap_export.tensorrt_rules import check_tensorrt_rules
from edgecap_export.trace import fold_constants, trace
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import head_output
from edgecap_runtime.model.backends.onnxruntime import open_session
from edgecap_runtime.model.bundle import ENGINE_HEADS, Precision
from edgecap_runtime.model.parity import Reference

_DECODER_PARTS = ("decoder.init_state", "decoder.attention", "decoder.lstm", "decoder.words")
_FP32_INPUTS = ("scores", "penalties", "lane_mask")


class CaptionerGraphs:
    def __init__(self, model: CaptionModel, merging: Merging = "light") -> None:
        """`merging` applies to the CPU's INT8 graph, where the encoder can merge tokens."""
        self._model = model
        self.merging: Merging = merging if model.encoder.merges_tokens else "none"
        self._trace_encoder = cache(self._traced_encoder)
        self._last_features = lru_cache(maxsize=1)(self.features)
        self._ranges: Ranges | None = None
        self._decoder_traces: dict[bool, list[onnx.ModelProto]] = {}
        self._head_traces: dict[str, onnx.ModelProto] = {}

    def prepare(self, precision: Precision) -> list[Reference]:
        """Does the slow work for the CPU's graphs on two cores, and returns what PyTorch makes of the sample photos."""
        encoder = self._model.encoder
        with in_background(self._trace_decoder_and_heads) as traces:
            with measuring(encoder) if isinstance(encoder, Siglip2) else nullcontext() as self._ranges:
                references = record_references(self._model, sample_frames())
            self._last_features(precision, False, ())
            self._decoder_traces, self._head_traces = traces()
        return references

    def _trace_decoder_and_heads(self) -> tuple[dict[bool, list[onnx.ModelProto]], dict[str, onnx.ModelProto]]:
        self._trace_decoder(fixed_shapes=False)
        for head in self._model.heads.values():
            for path, graph in head.graphs(self._model.example_features()).items():
                self.trace_head(head, path, graph)
        return self._decoder_traces, self._head_traces

    def int8_parts(self, for_tensorrt: bool) -> list[str]:
        """TensorRT takes only fixed ranges, and we calibrate those for convolutions alone."""
        encoder = self._model.encoder
        if not for_tensorrt:
            return [*encoder.parts(), *_DECODER_PARTS]
        parts = encoder.parts() if isinstance(encoder, SEResNet) else []
        return [name for name in parts if not TensorRtInt8Layers.stays_float(name)]

    def write(self, precision: Precision, for_tensorrt: bool, float_parts: Collection[str] = ()) -> list[bytes]:
        """The encoder, which ends in the decoder's first state, and the decoder's step.

        TensorRT's encoder also includes the heads that most views need. They stay in FP32 at every precision,
        since names differ in the third decimal of their similarities, and they are under 2% of its arithmetic.
        """
        start, step = self._trace_decoder(for_tensorrt)
        if for_tensorrt:
            step = with_plain_division(step)
        if for_tensorrt and precision != "fp32":
            start = to_fp16(start)
            step = to_fp16(step, _FP32_INPUTS)
        elif precision == "int8":
            start = to_int8(start, lambda _: "decoder.init_state" not in float_parts)
            step = to_int8(step, lambda module: _part_of_step(module) not in float_parts)
        encoder = _join(self._last_features(precision, for_tensorrt, tuple(float_parts)), start)
        for head in self._model.heads.values() if for_tensorrt else ():
            for path, graph in head.graphs(self._model.example_features()).items():
                if path in ENGINE_HEADS:
                    _add_head(encoder, path, without_running_sums(self.trace_head(head, path, graph)))
        graphs = [encoder.SerializeToString(), step.SerializeToString()]
        for graph in graphs if for_tensorrt else ():
            check_tensorrt_rules(graph)
        return graphs

    def features(self, precision: Precision, for_tensorrt: bool, float_parts: Collection[str] = ()) -> onnx.ModelProto:
        """From pixels to the encoder's outputs."""
        encoder = self._model.encoder
        if precision == "int8" and isinstance(encoder, SEResNet):
            return write_resnet(encoder, self._model.calibration, float_parts, for_tensorrt)
        if for_tensorrt:
            respelled = with_4d_attention(with_joined_products(self._trace_encoder("none")))
            return respelled if precision == "fp32" else to_fp16(respelled)
        if precision == "fp32":
            return self._trace_encoder("none")
        parts = tuple(f"{part}." for part in encoder.parts() if part not in float_parts)
        per_token = EVERY_MODULE if encoder.per_token_int8 else ()
        if isinstance(encoder, Siglip2):
            per_token = NOT_SMOOTHED
        traced = self._trace_encoder(self.merging, for_int8=True)
        return to_int8(traced, lambda module: f"{module}.".startswith(parts), per_token)

    def _traced_encoder(self, merging: Merging, for_int8: bool = False) -> onnx.ModelProto:
        encoder = self._model.encoder.traceable()
        size = self._model.config.image_size
        if for_int8 and isinstance(encoder, Siglip2):
            encoder = smoothed(encoder, self._ranges)
        example = {"pixels": self._model.example_features().new_zeros((1, size, size, 3), dtype=torch.uint8)}
        forward = encoder if merging == "none" else partial(encoder, merging=merging)
        return trace(encoder, Graph(lambda pixels: {name: each[0] for name, each in forward(pixels).items()}, example))

    def trace_head(self, head: Head, path: str, graph: Graph) -> onnx.ModelProto:
        if path not in self._head_traces:
            self._head_traces[path] = fold_constants(trace(head, graph))
        return self._head_traces[path]

    def _trace_decoder(self, fixed_shapes: bool) -> list[onnx.ModelProto]:
        decoder = self._model.decoder
        assert isinstance(decoder, AttentionDecoder)
        if fixed_shapes not in self._decoder_traces:
            graphs = decoder.graphs(self._model.example_features(), fixed_shapes)
            self._decoder_traces[fixed_shapes] = [trace(decoder, graph) for graph in graphs]
        return self._decoder_traces[fixed_shapes]


def _part_of_step(module: str) -> str:
    part = f"decoder.{module.partition('.')[0]}"
    return part if part in _DECODER_PARTS else "decoder.words"


def _join(first: onnx.ModelProto, second: onnx.ModelProto) -> onnx.ModelProto:
    """`second` reads an output of `first`. The outputs of both are kept."""
    joined = onnx.ModelProto()
    joined.CopyFrom(first)
    append_graph(
        joined, second, "decoder.", {each.name: each.name for each in (*second.graph.input, *second.graph.output)}
    )
    return joined


def _add_head(encoder: onnx.ModelProto, path: str, head: onnx.ModelProto) -> None:
    """The names of its nodes start with `path`, which is how the engine builder knows them."""
    prefix = f"{path}:"
    cast = onnx.helper.make_node("Cast", [FEATURES], [prefix + FEATURES], f"{prefix}cast", to=onnx.TensorProto.FLOAT)
    encoder.graph.node.append(cast)
    append_graph(
        encoder, head, prefix, {each.name: head_output(path, index) for index, each in enumerate(head.graph.output)}
    )


def append_graph(model: onnx.ModelProto, other: onnx.ModelProto, prefix: str, public: dict[str, str]) -> None:
    """Adds the nodes and outputs of `other`. Its names are changed as `public` says, or else get the prefix."""

    def renamed(name: str) -> str:
        return name and public.get(name, prefix + name)

    for added, target in ((other.graph.initializer, model.graph.initializer), (other.graph.output, model.graph.output)):
        for each in added:
            target.append(each)
            target[-1].name = renamed(each.name)
    for original in other.graph.node:
        model.graph.node.append(original)
        node = model.graph.node[-1]
        node.name = prefix + node.name
        node.input[:] = map(renamed, original.input)
        node.output[:] = map(renamed, original.output)


class Int8Features:
    """The INT8 encoder as the trainer's source of features: quick, and the very features that a bundle gives.

    It uses one thread a call, since photos side by side are quicker than threads that share one photo.
    """

    def __init__(self, model: CaptionModel) -> None:
        self._model = model
        self._lock = threading.Lock()
        encoder = model.encoder
        self._session: InferenceSession | None = None
        self.scale, self.zero_point = uint8_grid(*model.calibration.ranges[FEATURES])
        self.image_size = model.config.image_size
        self.shape = (encoder.grid**2, encoder.feature_width)
        facts = [version("edgecap"), model.config.encoder, model.trunk_sha256, self.image_size, model.calibration]
        facts += [SCHEDULES["light"]] * encoder.merges_tokens
        digest = hashlib.sha256(msgspec.json.encode(facts))
        for tensor in encoder.own_tensors().values():
            digest.update(tensor.cpu().numpy().tobytes())
        self.fingerprint = digest.hexdigest()[:16]

    def __call__(self, pixels: Pixels) -> NDArray[np.uint8]:
        with self._lock:  # this late, since a full cache needs no graph
            if self._session is None:
                graph = CaptionerGraphs(self._model).features("int8", for_tensorrt=False)
                self._session = open_session(graph.SerializeToString(), threads=1)
        (features,) = self._session.run([FEATURES], {"pixels": pixels[np.newaxis]})
        return (features / self.scale + self.zero_point).round().clip(0, 255).astype(np.uint8)
