"""Holds exported graphs to the PyTorch model, on photos that ship with edgecap."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgecap.models.backend import TorchBackend
from edgecap.models.captioner import CaptionModel
from edgecap.models.encoders.token_merging import Merging
from edgecap.models.graph import Graph
from edgecap.progress import track
from edgecap_runtime.camera.photos import find_photos, read_photo
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends import Backend, head_output
from edgecap_runtime.model.backends.onnxruntime import open_graph
from edgecap_runtime.model.bundle import ENGINE_HEADS, Precision
from edgecap_runtime.model.parity import Parity, Reference, Tolerance, compare, record
from edgecap_runtime.model.vocabulary import Vocabulary

SAMPLES = Path(__file__).with_name("samples")
# Sound INT8 exports of the shipped models score over 0.96 and under 0.03.
_LIMITS: dict[Precision, Tolerance] = {
    "fp32": Tolerance(region_similarity=0.9999, word_divergence=0.001, head_error=0.001),
    "fp16": Tolerance(region_similarity=0.995, word_divergence=0.005, head_error=0.1),
    "int8": Tolerance(region_similarity=0.9, word_divergence=0.1, head_error=0.5),
}
# PyTorch merges no tokens, so merging's intended loss counts too. Heavily merged, the shipped model scores 0.87.
_MERGED = Tolerance(region_similarity=0.8, word_divergence=0.2, head_error=0.5)


def sample_frames() -> list[Pixels]:
    return [read_photo(path) for path in find_photos(SAMPLES)]


def record_references(model: CaptionModel, frames: Sequence[Pixels]) -> list[Reference]:
    backend = TorchBackend(model)
    size = model.config.image_size
    example = model.example_features()
    references = []
    heads = {path: graph for head in model.heads.values() for path, graph in head.graphs(example).items()}
    for frame in track(frames, "Running PyTorch"):
        reference = record(backend, model.vocabulary, preprocess(frame, size))
        outputs = {
            head_output(path, index): output
            for path in ENGINE_HEADS
            if path in heads
            for index, output in enumerate(heads[path].run(backend.features()))
        }
        references.append(reference._replace(heads=outputs))
    return references


def check_parity(
    backend: Backend,
    vocabulary: Vocabulary,
    references: Sequence[Reference],
    precision: Precision,
    merging: Merging = "none",
) -> Parity:
    parity = compare(backend, vocabulary, references)
    if violations := (_LIMITS[precision] if merging == "none" else _MERGED).violations(parity):
        cure = "Calibrate on varied, well-lit photos." if precision == "int8" else "Check the checkpoint."
        cure = "Merge fewer tokens, with --merge." if merging != "none" else cure
        raise EdgecapError(f"No bundle was written: it disagrees with PyTorch ({violations}).", cure)
    return parity


def check_graph(name: str, exported: bytes, graph: Graph) -> None:
    """On its example, and at a second length where that is variable: a trace can keep its example's in silence."""
    run = open_graph(exported)
    for length in (None, 3) if graph.variable_inputs else (None,):
        inputs = graph.examples(length)
        for found, expected in zip(run(*inputs), graph.run(*inputs), strict=True):
            if not (found.shape == expected.shape and np.allclose(found, expected, atol=graph.tolerance)):
                raise EdgecapError(f"No bundle was written: its {name} disagrees with PyTorch.", "Try --fp32.")


def engine_tolerance(measured: Parity, precision: Precision) -> Tolerance:
    """Twice the error that the graphs have on the CPU, since a GPU rounds the same numbers differently.

    The CPU does much of an FP16 graph's arithmetic in FP32, so FP16's own allowance is added.
    """
    floats = _LIMITS["fp32" if precision == "fp32" else "fp16"]
    return Tolerance(
        region_similarity=floats.region_similarity - 2 * (1 - measured.region_similarity),
        word_divergence=floats.word_divergence + 2 * measured.word_divergence,
        head_error=max(floats.head_error + 2 * measured.head_error, _LIMITS[precision].head_error),
    )
