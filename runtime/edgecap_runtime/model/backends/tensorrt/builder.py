"""An ONNX graph to a serialised engine."""

import enum
import itertools
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgecap_runtime.model.backends.tensorrt.gpu import Gpu, Library, Log, Session, TensorRtError
from edgecap_runtime.model.bundle import ENGINE_HEADS, TENSORRT_DECODER_STEP, TENSORRT_ENCODER, Precision

WORKSPACE_BYTES = 512 << 20  # a Jetson's GPU shares its memory with the program that is captioning meanwhile
_STRONG_TYPING_FROM = (10, 12)
_FLAGS_GONE_FROM = (11, 0)
_COMPUTING_LAYERS = (
    *("ACTIVATION", "CONCATENATION", "CONVOLUTION", "ELEMENTWISE", "GATHER", "MATRIX_MULTIPLY", "NORMALIZATION"),
    *("POOLING", "REDUCE", "SELECT", "SHUFFLE", "SLICE", "SOFTMAX", "TOPK", "UNARY"),
)


class Mode(enum.Enum):
    """Where an engine's precision comes from."""

    STRONGLY_TYPED = "with strong typing"
    FLAGS = "with precision flags"
    FP32 = "with every layer in FP32"


@dataclass(frozen=True)
class GraphFile:
    name: str
    content: bytes  # a network may point into this until its build ends
    precision: Precision
    has_scores: bool = False


def graph_files(encoder: bytes, step: bytes, precision: Precision) -> list[GraphFile]:
    return [
        GraphFile(TENSORRT_ENCODER, encoder, precision),
        GraphFile(TENSORRT_DECODER_STEP, step, "fp16" if precision == "int8" else precision, has_scores=True),
    ]


def read_graph_files(folder: Path, precision: Precision) -> list[GraphFile]:
    encoder, step = ((folder / name).read_bytes() for name in (TENSORRT_ENCODER, TENSORRT_DECODER_STEP))
    return graph_files(encoder, step, precision)


def build_modes(gpu: Gpu, precision: Precision) -> list[Mode]:
    """In the order to try, from the quickest engine to the safest.

    Strong typing is incomplete before 10.12. Later 10.x has been seen to fail with it on Orin for graphs that mix
    INT8 and FP16 (github.com/NVIDIA/TensorRT/issues/4832). From 11 on there is nothing else.
    """
    if gpu.is_rtx or gpu.version >= _FLAGS_GONE_FROM:
        return [Mode.STRONGLY_TYPED]
    weakly_typed = [Mode.FP32] if precision == "fp32" else [Mode.FLAGS, Mode.FP32]
    return [Mode.STRONGLY_TYPED, *weakly_typed] if gpu.version >= _STRONG_TYPING_FROM else weakly_typed


def build_plan(gpu: Gpu, graph: GraphFile, mode: Mode, timings: bytes) -> tuple[bytes, bytes]:
    """The plan, and the timing cache with this build's kernels added."""
    session = Session(gpu)
    try:
        with session.current():
            try:
                return _build(gpu, session, graph, mode, timings)
            except BaseException as error:
                traceback.clear_frames(error.__traceback__)  # or they would keep the builder past its context
                raise
    finally:
        session.close()


def build_without_gpu(rtx: Library, graph: GraphFile) -> bytes:
    try:
        return _build(rtx, Log(rtx), graph, Mode.STRONGLY_TYPED, b"")[0]
    except TensorRtError as error:
        # It logs the lack of a driver as an error in every build, which would pass for the cause.
        details = [line for line in error.details.splitlines() if "catchCudaError" not in line]
        raise TensorRtError(error.cause, error.fix, "\n".join(details)) from None


def _build(library: Library, log: Log, graph: GraphFile, mode: Mode, timings: bytes) -> tuple[bytes, bytes]:
    trt = library.trt
    check = log.check
    builder = log.create(trt.Builder)
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED) if mode is Mode.STRONGLY_TYPED else 0
    network = check(builder.create_network(flags), "create a network")
    parser = trt.OnnxParser(network, log.logger)
    parsed = parser.parse(graph.content)
    check(parsed, f"parse {graph.name}", *[_describe(parser.get_error(index)) for index in range(parser.num_errors)])

    config = check(builder.create_builder_config(), "configure a build")
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    config.clear_flag(trt.BuilderFlag.TF32)  # it would multiply FP32 matrices with no more bits than FP16 has
    if graph.precision != "fp32" and mode is not Mode.STRONGLY_TYPED:
        config.set_flag(trt.BuilderFlag.FP16)  # in Mode.FP32 too: without it, a graph's FP16 tensors may be refused
        if graph.precision == "int8":
            config.set_flag(trt.BuilderFlag.INT8)
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        for layer in fp32_layers(trt, network, graph):
            layer.precision = trt.float32
            layer.set_output_type(0, trt.float32)
        if mode is Mode.FP32:
            for layer in _computing(trt, _layers(network), trt.float16, trt.float32):
                layer.precision = trt.float32
    if library.is_rtx and library.compute_capability:
        config.num_compute_capabilities = 1
        target = getattr(trt.ComputeCapability, "SM{}{}".format(*library.compute_capability))
        check(config.set_compute_capability(target, 0), "build for this GPU")

    if not library.is_rtx:  # which times no kernels as it builds
        cache = config.create_timing_cache(timings)  # must outlive the build
        if cache is None or not config.set_timing_cache(cache, False):
            cache = check(config.create_timing_cache(b""), "create a timing cache")
            check(config.set_timing_cache(cache, False), "use a timing cache")
    plan = bytes(check(builder.build_serialized_network(network, config), f"build an engine from {graph.name}"))
    if not library.is_rtx:
        timings = bytes(check(config.get_timing_cache().serialize(), "save the timing cache"))
    return plan, timings


def _describe(error: Any) -> str:
    reason = "the operator is not supported" if error.desc() == "false" else error.desc()  # that is all it says
    return f"Node {error.node_name()} ({error.node_operator()}): {reason}"


def fp32_layers(trt: Any, network: Any, graph: GraphFile) -> list[Any]:
    """With the FP16 flag, TensorRT may run any layer in FP16, where beams and names lose their order.

    In an encoder only the heads are held, which come last: a constraint on its trunk could undo INT8's fusions.
    """
    layers: Iterable[Any] = _layers(network)
    if not graph.has_scores:
        layers = itertools.dropwhile(lambda layer: not layer.name.startswith(ENGINE_HEADS), layers)
    return _computing(trt, layers, trt.float32)


def _layers(network: Any) -> Iterable[Any]:
    return map(network.get_layer, range(network.num_layers))


def _computing(trt: Any, layers: Iterable[Any], *output_types: Any) -> list[Any]:
    computing = [getattr(trt.LayerType, name) for name in _COMPUTING_LAYERS]
    return [layer for layer in layers if layer.type in computing and layer.get_output(0).dtype in output_types]
