"""An ONNX graph to a serialised engine."""

import traceback
from pathlib import Path
from typing import Any

from edgecap_runtime.model.backends.tensorrt.gpu import Gpu, Session, TensorRtError
from edgecap_runtime.model.bundle import Precision
from edgecap_runtime.system.storage import read_checksummed, write_checksummed

WORKSPACE_BYTES = 512 << 20  # a Jetson's GPU shares its memory with the program that is captioning meanwhile
_STRONG_TYPING_FROM, _FLAGS_GONE_FROM = (10, 12), (11, 0)


def typing_modes(gpu: Gpu) -> list[bool]:
    """Whether to build strongly typed, in the order to try.

    Strong typing is incomplete before 10.12. Later 10.x has been seen to fail with it on Orin for graphs that mix
    INT8 and FP16 (github.com/NVIDIA/TensorRT/issues/4832), so there the precision flags are a second try.
    """
    return [True] * (gpu.version >= _STRONG_TYPING_FROM) + [False] * (gpu.version < _FLAGS_GONE_FROM)


def build_plan(gpu: Gpu, graph: Path, precision: Precision, timing_cache: Path, has_scores: bool = False) -> bytes:
    failures = []
    for strongly_typed in typing_modes(gpu):
        session = Session(gpu)
        try:
            with session.current():
                try:
                    return _build(gpu.trt, session, graph, precision, timing_cache, strongly_typed, has_scores)
                except BaseException as error:
                    traceback.clear_frames(error.__traceback__)  # or they would keep the builder past its context
                    raise
        except TensorRtError as error:
            failures.append(error)
        finally:
            session.close()
    first, *others = failures
    raise TensorRtError(first.cause, first.fix, "\n".join([first.details, *map(str, others)]))


def _build(
    trt: Any,
    session: Session,
    graph: Path,
    precision: Precision,
    timing_cache: Path,
    strongly_typed: bool,
    has_scores: bool,
) -> bytes:
    check = session.check
    builder = session.create(trt.Builder)
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED) if strongly_typed else 0
    network = check(builder.create_network(flags), "create a network")
    parser = trt.OnnxParser(network, session.logger)
    content = graph.read_bytes()  # the network may point into this until the build ends
    parsed = parser.parse(content)
    check(parsed, f"parse {graph}", *[_describe(parser.get_error(index)) for index in range(parser.num_errors)])

    config = check(builder.create_builder_config(), "configure a build")
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    if precision == "fp32":
        config.clear_flag(trt.BuilderFlag.TF32)
    elif not strongly_typed:
        config.set_flag(trt.BuilderFlag.FP16)
        if precision == "int8":
            config.set_flag(trt.BuilderFlag.INT8)
        if has_scores:
            config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
            _keep_fp32_layers(trt, network)

    timings = config.create_timing_cache(read_checksummed(timing_cache) or b"")  # must outlive the build
    if timings is None or not config.set_timing_cache(timings, False):
        timings = check(config.create_timing_cache(b""), "create a timing cache")
        check(config.set_timing_cache(timings, False), "use a timing cache")
    plan = bytes(check(builder.build_serialized_network(network, config), f"build an engine from {graph}"))
    write_checksummed(timing_cache, bytes(check(config.get_timing_cache().serialize(), "save the timing cache")))
    return plan


def _describe(error: Any) -> str:
    return f"Node {error.node_name()} ({error.node_operator()}): {error.desc()}"


def _keep_fp32_layers(trt: Any, network: Any) -> None:
    """With the FP16 flag, TensorRT may run any layer in FP16, where beam scores lose their order."""
    kinds = trt.LayerType
    computing = (kinds.SOFTMAX, kinds.UNARY, kinds.REDUCE, kinds.ELEMENTWISE, kinds.SHUFFLE, kinds.GATHER, kinds.TOPK)
    for index in range(network.num_layers):
        layer = network.get_layer(index)
        if layer.type in computing and layer.get_output(0).dtype == trt.float32:
            layer.precision = trt.float32
            layer.set_output_type(0, trt.float32)
