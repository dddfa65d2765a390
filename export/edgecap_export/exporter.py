"""Checkpoint, graphs, checks, bundle."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgecap.models.backend import torch_captioner
from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint
from edgecap.progress import track
from edgecap.weights import BEST_OF_RUN
from edgecap_export.calibration import calibrate
from edgecap_export.encoder_graph import encoder_graph, useful_ranges
from edgecap_export.graph import Graph
from edgecap_export.layers import FloatLayers, Int8Layers, TensorRtInt8Layers
from edgecap_export.parity import check_parity, engine_tolerance, record_references, sample_frames
from edgecap_export.step_graph import step_graph
from edgecap_export.tensorrt_rules import check_tensorrt_rules
from edgecap_runtime import bundle
from edgecap_runtime.agreement import Parity, serialise
from edgecap_runtime.backends import MAX_BEAM
from edgecap_runtime.backends.onnxruntime import OnnxRuntimeBackend, TensorRtGraphsOnCpu
from edgecap_runtime.bundle import Precision
from edgecap_runtime.captioner import Captioner
from edgecap_runtime.photos import find_photos
from edgecap_runtime.preprocess import Pixels
from edgecap_runtime.storage import check_replaceable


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


def cpu_graphs(model: CaptionModel, precision: Precision) -> list[bytes]:
    """The encoder and the decoder step."""
    graphs = []
    for build in track([encoder_graph, step_graph], "Writing graphs"):
        graph = Graph(build.__name__)
        layers = Int8Layers(graph, useful_ranges(model)) if precision == "int8" else FloatLayers(graph)
        graphs.append(build(model, layers))
    return graphs


def tensorrt_graphs(model: CaptionModel, precision: Precision) -> list[bytes]:
    graphs = []
    for build in track([encoder_graph, step_graph], "Writing TensorRT graphs"):
        graph = Graph(build.__name__, np.float32 if precision == "fp32" else np.float16)
        layers = TensorRtInt8Layers(graph, useful_ranges(model)) if precision == "int8" else FloatLayers(graph)
        graphs.append(build(model, layers, MAX_BEAM))
        check_tensorrt_rules(graphs[-1])
    return graphs


def export(
    checkpoint: Path, folder: Path, precision: Precision, calibration_photos: Path | None = None, tensorrt: bool = False
) -> ExportReport:
    check_replaceable(folder, bundle.BUNDLE_FILES)
    photos = find_photos(calibration_photos) if calibration_photos else None
    model = load_checkpoint(checkpoint)
    if photos:
        model.activation_ranges = calibrate(model, photos)
    frames = sample_frames()
    references = record_references(model, frames)

    cpu_precision: Precision = "int8" if precision == "int8" else "fp32"  # a CPU gains nothing from FP16
    encoder, step = cpu_graphs(model, cpu_precision)
    backend = OnnxRuntimeBackend(encoder, step)
    parity = check_parity(backend, model.vocabulary, references, cpu_precision)
    files = {bundle.ENCODER: encoder, bundle.DECODER_STEP: step}
    for_gpu, gpu_files = None, {}
    if tensorrt:
        encoder, step = tensorrt_graphs(model, precision)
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
        bundle_ms=_median_ms(Captioner(backend, model.vocabulary, size), frames),
        parity=parity,
        tensorrt=for_gpu,
        tensorrt_mb=sum(map(len, gpu_files.values())) / 1e6,
    )
    source = checkpoint.resolve()
    name = source.parent.name if source.name == BEST_OF_RUN else source.name
    words = model.vocabulary.words
    description = bundle.Description(name, cpu_precision, bundle.Preprocessing(size), parity, words, for_gpu)
    bundle.write_bundle(folder, description, files | gpu_files)
    return report


def _median_ms(captioner: Captioner, frames: Sequence[Pixels]) -> float:
    return statistics.median(captioner.caption(frame).ms for frame in frames)
