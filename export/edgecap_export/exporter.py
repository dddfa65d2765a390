"""Checkpoint, graphs, parity check, bundle."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgecap.models.backend import torch_captioner
from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint
from edgecap.progress import track
from edgecap.weights import BEST_OF_RUN
from edgecap_export.calibration import calibrate
from edgecap_export.encoder_graph import encoder_graph
from edgecap_export.graph import Graph
from edgecap_export.layers import FloatLayers, Int8Layers
from edgecap_export.parity import check_parity, measure_parity, sample_frames
from edgecap_export.step_graph import step_graph
from edgecap_runtime.backends.onnxruntime import OnnxRuntimeBackend
from edgecap_runtime.bundle import BUNDLE_FILES, Description, Parity, Precision, Preprocessing, write_bundle
from edgecap_runtime.captioner import Captioner
from edgecap_runtime.photos import find_photos
from edgecap_runtime.preprocess import Pixels
from edgecap_runtime.storage import check_replaceable


@dataclass(frozen=True)
class ExportReport:
    pytorch_mb: float  # all weights in FP32, the trunk's too
    bundle_mb: float
    pytorch_ms: float  # a whole caption
    bundle_ms: float
    parity: Parity


def build_graphs(model: CaptionModel, precision: Precision) -> list[bytes]:
    """The encoder and the decoder step."""
    graphs = []
    for build in track([encoder_graph, step_graph], "Writing graphs"):
        graph = Graph(build.__name__)
        layers = Int8Layers(graph, model.activation_ranges) if precision == "int8" else FloatLayers(graph)
        graphs.append(build(model, layers))
    return graphs


def export(
    checkpoint: Path, folder: Path, precision: Precision, calibration_photos: Path | None = None
) -> ExportReport:
    check_replaceable(folder, BUNDLE_FILES)
    photos = find_photos(calibration_photos) if calibration_photos else None
    model = load_checkpoint(checkpoint)
    if photos:
        model.activation_ranges = calibrate(model, photos)
    encoder, decoder_step = build_graphs(model, precision)
    backend, frames = OnnxRuntimeBackend(encoder, decoder_step), sample_frames()
    parity = measure_parity(model, backend, frames)
    check_parity(parity, precision)
    report = ExportReport(
        pytorch_mb=sum(parameter.nbytes for parameter in model.parameters()) / 1e6,
        bundle_mb=(len(encoder) + len(decoder_step)) / 1e6,
        pytorch_ms=_median_ms(torch_captioner(model), frames),
        bundle_ms=_median_ms(Captioner(backend, model.vocabulary, model.config.image_size), frames),
        parity=parity,
    )
    source = checkpoint.resolve()
    name = source.parent.name if source.name == BEST_OF_RUN else source.name
    description = Description(name, precision, Preprocessing(model.config.image_size), parity, model.vocabulary.words)
    write_bundle(folder, description, encoder, decoder_step)
    return report


def _median_ms(captioner: Captioner, frames: Sequence[Pixels]) -> float:
    return statistics.median(captioner.caption(frame).ms for frame in frames)
