"""Checkpoint, graphs, checks, bundle."""

import statistics
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgecap.models.backend import captioner_on, torch_captioner
from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint
from edgecap.models.stored_heads import describe_alignment
from edgecap.progress import note
from edgecap.weights import BEST_OF_RUN
from edgecap_export.alignment_graphs import alignment_graphs
from edgecap_export.budget import Budget, BudgetReport, meet_budget
from edgecap_export.calibration import calibrate
from edgecap_export.graphs import cpu_graphs, int8_parts, tensorrt_graphs
from edgecap_export.parity import check_parity, engine_tolerance, record_references, sample_frames
from edgecap_export.presence_graph import check_presence, presence_graph
from edgecap_runtime.camera.photos import find_photos
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model import bundle
from edgecap_runtime.model.backends.onnxruntime import OnnxRuntimeBackend, TensorRtGraphsOnCpu
from edgecap_runtime.model.bundle import Precision
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.model.parity import Parity, serialise
from edgecap_runtime.system.storage import check_replaceable

WriteGraphs = Callable[[CaptionModel, Precision, Collection[str]], list[bytes]]


@dataclass(frozen=True)
class ExportReport:
    precision: Precision  # of the CPU's graphs, as are the sizes and times
    pytorch_mb: float  # all weights in FP32, the trunk's too
    bundle_mb: float
    pytorch_ms: float  # a whole caption
    bundle_ms: float
    parity: Parity
    tensorrt: bundle.TensorRtGraphs | None
    tensorrt_mb: float
    budgets: dict[str, BudgetReport]  # by target


def export(
    checkpoint: Path,
    folder: Path,
    precision: Precision,
    calibration_photos: Path | None = None,
    tensorrt: bool = False,
    budget: Budget | None = None,
) -> ExportReport:
    check_replaceable(folder, bundle.BUNDLE.own_names(folder))
    photos = find_photos(calibration_photos) if calibration_photos else None
    model = load_checkpoint(checkpoint)
    if model.config.decoder != "attention":
        raise EdgecapError(
            f"The {model.config.decoder} decoder is for comparison, and cannot be exported.",
            "Score it with `edgecap eval --checkpoint`.",
        )
    if photos:
        model.calibration = calibrate(model, photos)
        if model.config.encoder == "dinov2":
            note("This encoder measures its activations as it runs, so --calib changes nothing.")
    frames = sample_frames()
    references = record_references(model, frames)
    budgets: dict[str, BudgetReport] = {}

    def graphs(target: str, write: WriteGraphs, runner: type[OnnxRuntimeBackend], precision: Precision) -> list[bytes]:
        def open_backend(float_parts: Collection[str]) -> OnnxRuntimeBackend:
            encoder, step = write(model, precision, float_parts)
            return runner(encoder, step)

        if budget and precision == "int8":
            parts = int8_parts(model, for_tensorrt=target == "tensorrt")
            budgets[target] = meet_budget(model, budget, parts, open_backend)
        return write(model, precision, budgets[target].float_parts if target in budgets else ())

    cpu_precision: Precision = "int8" if precision == "int8" else "fp32"  # a CPU gains nothing from FP16
    encoder, step = graphs("cpu", cpu_graphs, OnnxRuntimeBackend, cpu_precision)
    backend = OnnxRuntimeBackend(encoder, step)
    parity = check_parity(backend, model.vocabulary, references, cpu_precision)
    files = {bundle.ENCODER: encoder, bundle.DECODER_STEP: step}
    samples = [captioner_on(backend, model).look(frame).features for frame in frames]
    presence = alignment = None
    if head := model.presence:
        files[bundle.PRESENCE] = presence_graph(head, model.config.region_count, cpu_precision)
        check_presence(head, files[bundle.PRESENCE], samples)
        presence = bundle.Presence(head.things, head.curve)
    if model.alignment:
        files |= alignment_graphs(model.alignment, cpu_precision, samples)
        alignment = describe_alignment(model.alignment)
    for_gpu, gpu_files = None, {}
    if tensorrt:
        if precision == "int8" and not int8_parts(model, for_tensorrt=True):
            precision = "fp16"
        encoder, step = graphs("tensorrt", tensorrt_graphs, TensorRtGraphsOnCpu, precision)
        measured = check_parity(TensorRtGraphsOnCpu(encoder, step), model.vocabulary, references, precision)
        for_gpu = bundle.TensorRtGraphs(precision, measured, engine_tolerance(measured, precision))
        gpu_files = {
            bundle.TENSORRT_ENCODER: encoder,
            bundle.TENSORRT_DECODER_STEP: step,
            bundle.TENSORRT_REFERENCE: serialise(references),
        }

    size = model.config.image_size
    report = ExportReport(
        precision=cpu_precision,
        pytorch_mb=sum(parameter.nbytes for parameter in model.parameters()) / 1e6,
        bundle_mb=sum(map(len, files.values())) / 1e6,
        pytorch_ms=_median_ms(torch_captioner(model), frames),
        bundle_ms=_median_ms(captioner_on(backend, model), frames),
        parity=parity,
        tensorrt=for_gpu,
        tensorrt_mb=sum(map(len, gpu_files.values())) / 1e6,
        budgets=budgets,
    )
    source = checkpoint.resolve()
    name = source.parent.name if source.name == BEST_OF_RUN else source.name
    words, float_parts = model.vocabulary.words, {target: list(each.float_parts) for target, each in budgets.items()}
    description = bundle.Description(
        name, cpu_precision, bundle.Preprocessing(size), parity, words, for_gpu, float_parts, presence, alignment
    )
    bundle.write_bundle(folder, description, files | gpu_files)
    return report


def _median_ms(captioner: Captioner, frames: Sequence[Pixels]) -> float:
    return statistics.median(captioner.caption(frame).ms for frame in frames)
