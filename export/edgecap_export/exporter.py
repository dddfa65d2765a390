"""Checkpoint, graphs, checks, bundle."""

import math
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from msgspec.structs import replace

from edgecap.bundles import find_text_encoder
from edgecap.models.backend import captioner_on, torch_captioner
from edgecap.models.checkpoint import load_checkpoint
from edgecap.models.encoders.token_merging import Merging
from edgecap.models.heads import Head
from edgecap.models.text_encoder import TextEncoder
from edgecap.progress import note
from edgecap.weights import BEST_OF_RUN
from edgecap_export.budget import Budget, BudgetReport, meet_budget
from edgecap_export.calibration import calibrate
from edgecap_export.graphs import CaptionerGraphs
from edgecap_export.parity import check_graph, check_parity, engine_tolerance, sample_frames
from edgecap_export.quantize import EVERY_MODULE, to_int8
from edgecap_export.tensorrt_build import build_graphs
from edgecap_export.tensorrt_rules import check_fp16_range
from edgecap_export.trace import trace
from edgecap_runtime.camera.photos import find_photos
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model import bundle
from edgecap_runtime.model.backends.onnxruntime import OnnxRuntimeBackend, TensorRtGraphsOnCpu
from edgecap_runtime.model.backends.tensorrt import gpu
from edgecap_runtime.model.backends.tensorrt.builder import graph_files
from edgecap_runtime.model.bundle import Precision
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.model.parity import Parity, serialise
from edgecap_runtime.model.vlm_folder import BUNDLED_FILES
from edgecap_runtime.system.storage import check_replaceable


@dataclass(frozen=True)
class ExportReport:
    precision: Precision  # of the CPU's graphs, as are the sizes and times
    pytorch_mb: float  # all weights in FP32, the trunk's too
    bundle_mb: float
    pytorch_ms: float  # a whole caption, or NaN if the export was not timed
    bundle_ms: float
    parity: Parity
    tensorrt: bundle.TensorRtGraphs | None
    tensorrt_mb: float
    tensorrt_build_s: dict[str, float]  # by graph. Empty where TensorRT for RTX is not installed
    fp16_peak: float  # the largest FP16 value in the TensorRT encoder, or 0 if it has none
    budgets: dict[str, BudgetReport]  # by target


def export(
    checkpoint: Path,
    folder: Path,
    precision: Precision,
    calibration_photos: Path | None = None,
    tensorrt: bool = False,
    budget: Budget | None = None,
    with_text_encoder: bool = False,
    merging: Merging | None = None,
    vlm: Path | None = None,
    timed: bool = True,
) -> ExportReport:
    """`vlm` is an exported vision-language model, to be carried in the bundle."""
    check_replaceable(folder, bundle.BUNDLE.own_names(folder))
    photos = find_photos(calibration_photos) if calibration_photos else None
    model = load_checkpoint(checkpoint)
    if model.config.decoder != "attention":
        raise EdgecapError(
            f"The {model.config.decoder} decoder is for comparison, and cannot be exported.",
            "Score it with `edgecap eval --checkpoint`.",
        )
    if merging and merging != "none" and not (precision == "int8" and model.encoder.merges_tokens):
        raise EdgecapError("Only a SigLIP 2 encoder in INT8 merges tokens.", "Leave out --merge.")
    if photos:
        model.calibration = calibrate(model, photos)
        if not model.gates():
            note("This encoder measures its activations as it runs, so --calib changes nothing.")
    frames = sample_frames()
    budgets: dict[str, BudgetReport] = {}
    by_default: Merging = "light" if precision == "int8" and not budget else "none"  # a budget is for INT8's loss
    writer = CaptionerGraphs(model, merging or by_default)
    cpu_precision: Precision = "int8" if precision == "int8" else "fp32"  # a CPU gains nothing from FP16
    references = writer.prepare(cpu_precision)

    def graphs(target: str, runner: type[OnnxRuntimeBackend], precision: Precision) -> list[bytes]:
        for_tensorrt = target == "tensorrt"

        def open_backend(float_parts: Collection[str]) -> OnnxRuntimeBackend:
            encoder, step = writer.write(precision, for_tensorrt, float_parts)
            return runner(encoder, step)

        if budget and precision == "int8":
            budgets[target] = meet_budget(model, budget, writer.int8_parts(for_tensorrt), open_backend)
        return writer.write(precision, for_tensorrt, budgets[target].float_parts if target in budgets else ())

    encoder, step = graphs("cpu", OnnxRuntimeBackend, cpu_precision)
    backend = OnnxRuntimeBackend(encoder, step)
    without_heads = [each._replace(heads={}) for each in references]  # on the CPU they are graphs of their own
    parity = check_parity(backend, model.vocabulary, without_heads, cpu_precision, writer.merging)
    files = {bundle.ENCODER: encoder, bundle.DECODER_STEP: step}
    for head in model.heads.values():
        files |= _head_graphs(writer, head, torch.from_numpy(backend.features()), cpu_precision)
    for_gpu = None
    gpu_files = {}
    build_s = {}
    fp16_peak = 0.0
    if tensorrt:
        if precision == "int8" and not writer.int8_parts(for_tensorrt=True):
            precision = "fp16"
        encoder, step = graphs("tensorrt", TensorRtGraphsOnCpu, precision)
        if gpu.has_module(gpu.RTX):
            build_s = build_graphs(graph_files(encoder, step, precision))
        fp16_peak = check_fp16_range(encoder, [preprocess(frame, model.config.image_size) for frame in frames])
        measured = check_parity(TensorRtGraphsOnCpu(encoder, step), model.vocabulary, references, precision)
        for_gpu = bundle.TensorRtGraphs(precision, measured, engine_tolerance(measured, precision))
        gpu_files = {
            bundle.TENSORRT_ENCODER: encoder,
            bundle.TENSORRT_DECODER_STEP: step,
            bundle.TENSORRT_REFERENCE: serialise(references),
        }

    report = ExportReport(
        precision=cpu_precision,
        pytorch_mb=sum(parameter.nbytes for parameter in model.parameters()) / 1e6,
        bundle_mb=sum(map(len, files.values())) / 1e6,
        pytorch_ms=_median_ms(torch_captioner(model), frames) if timed else math.nan,
        bundle_ms=_median_ms(captioner_on(backend, model), frames) if timed else math.nan,
        parity=parity,
        tensorrt=for_gpu,
        tensorrt_mb=sum(map(len, gpu_files.values())) / 1e6,
        tensorrt_build_s=build_s,
        fp16_peak=fp16_peak,
        budgets=budgets,
    )
    source = checkpoint.resolve()
    name = source.parent.name if source.name == BEST_OF_RUN else source.name
    float_parts = {target: list(each.float_parts) for target, each in budgets.items()}
    facts = {"precision": cpu_precision, "parity": parity, "tensorrt": for_gpu, "float_parts": float_parts}
    if with_text_encoder and (presence := model.head("presence")) and presence.open:
        text = find_text_encoder()
        files |= {path: (text / path).read_bytes() for path in bundle.TEXT_FILES}
    if vlm:
        files |= {path: (vlm / Path(path).name).read_bytes() for path in BUNDLED_FILES}
    bundle.BUNDLE.write(folder, files | gpu_files, model=replace(model.info(), name=name, **facts))
    return report


def export_for_first_use(checkpoint: Path, folder: Path, precision: Precision, tensorrt: bool) -> None:
    """Somebody is waiting for a first sentence, and nobody reads the report."""
    export(checkpoint, folder, precision, tensorrt=tensorrt, timed=False)


def export_text_encoder(folder: Path) -> None:
    encoder = TextEncoder()
    graph = encoder.graph()
    exported = to_int8(
        trace(encoder, graph), lambda module: module.startswith(graph.int8), per_token=EVERY_MODULE
    ).SerializeToString()
    check_graph("text encoder", exported, graph)
    bundle.TEXT_ENCODER.write(
        folder, {bundle.TEXT_GRAPH: exported, bundle.TEXT_TOKENISER: encoder.tokeniser_file.read_bytes()}
    )


def _head_graphs(writer: CaptionerGraphs, head: Head, features: torch.Tensor, precision: Precision) -> dict[str, bytes]:
    files = {}
    for name, graph in head.graphs(features).items():
        traced = writer.trace_head(head, name, graph)
        files[name] = (to_int8(traced, graph.int8.__contains__) if precision == "int8" else traced).SerializeToString()
        check_graph(name, files[name], graph)
    return files


def _median_ms(captioner: Captioner, frames: Sequence[Pixels]) -> float:
    return statistics.median(captioner.caption(frame).ms for frame in frames)
