"""Compares exported graphs with the PyTorch model, on photos that ship with edgecap."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from edgecap.models.backend import TorchBackend
from edgecap.models.captioner import CaptionModel
from edgecap.progress import track
from edgecap_runtime.backends.onnxruntime import OnnxRuntimeBackend
from edgecap_runtime.bundle import Parity, Precision
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.photos import find_photos, read_photo
from edgecap_runtime.preprocess import Pixels, preprocess
from edgecap_runtime.search import beam_search

SAMPLES = Path(__file__).with_name("samples")
_STEPS = 10
# The least region similarity and the most word divergence. docs/export.md says what sound and broken exports score.
_LIMITS: dict[Precision, tuple[float, float]] = {"fp32": (0.9999, 0.001), "int8": (0.85, 0.15)}


def sample_frames() -> list[Pixels]:
    return [read_photo(path) for path in find_photos(SAMPLES)]


def measure_parity(model: CaptionModel, exported: OnnxRuntimeBackend, frames: Sequence[Pixels]) -> Parity:
    reference = TorchBackend(model)
    similarities, divergences, same_captions = [], [], 0
    for frame in track(frames, "Comparing with PyTorch"):
        pixels = preprocess(frame, model.config.image_size)
        captions = set()
        for backend in (reference, exported):
            backend.encode(pixels)
            captions.add(beam_search(backend, model.vocabulary).words)
            backend.encode(pixels)
        same_captions += len(captions) == 1
        regions = torch.from_numpy(exported.state["regions"]).flatten()
        similarities.append(torch.cosine_similarity(reference.scene.regions.flatten(), regions, dim=0).item())
        for _ in range(_STEPS):
            inputs = {**exported.state, "width": np.ones(1, np.int64)}
            log_probs = torch.from_numpy(exported.decoder_step.run(["log_probs"], inputs)[0])
            exported.step(1)
            # Both follow PyTorch's words, or one early difference would count at every later step.
            exported.state["words"] = np.array(reference.step(1).words, np.int64)
            divergences.append((reference.log_probs.exp() * (reference.log_probs - log_probs)).sum().item())
    return Parity(len(frames), float(np.min(similarities)), float(np.mean(divergences)), same_captions)


def check_parity(parity: Parity, precision: Precision) -> None:
    least_similarity, most_divergence = _LIMITS[precision]
    # Asked this way round so that NaN fails.
    if not (parity.region_similarity >= least_similarity and parity.word_divergence <= most_divergence):
        cure = (
            "Calibrate on varied, well-lit photos, or use --fp32." if precision == "int8" else "Check the checkpoint."
        )
        raise EdgecapError(
            f"No bundle was written: it disagrees with PyTorch (region similarity {parity.region_similarity:.4f}, "
            f"needs {least_similarity}; word divergence {parity.word_divergence:.4f}, at most {most_divergence}). "
            + cure
        )
