"""Pixels in, a sentence out."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import get_args

import numpy as np

from edgecap_runtime.camera.frame_filter import Quality, assess
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends import Backend, BackendName, Floats, GraphFunction
from edgecap_runtime.model.backends.onnxruntime import OnnxRuntimeBackend, TensorRtGraphsOnCpu, open_graph
from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache
from edgecap_runtime.model.beam_search import beam_search
from edgecap_runtime.model.bundle import (
    DECODER_STEP,
    ENCODER,
    PRESENCE,
    TENSORRT_DECODER_STEP,
    TENSORRT_ENCODER,
    Bundle,
    ModelInfo,
    is_bundle,
    open_bundle,
    verify_tensorrt_files,
)
from edgecap_runtime.model.heads.alignment import Aligner
from edgecap_runtime.model.heads.presence import NO_DETECTIONS, Curve, Detections, PresenceDetector, Signals
from edgecap_runtime.model.lexicon import Lexicon
from edgecap_runtime.model.vocabulary import Vocabulary, tokenise
from edgecap_runtime.settings import DEFAULT_BEAM, MAX_BEAM
from edgecap_runtime.system.files import default_bundle_folder


@dataclass(frozen=True)
class View:
    """What the encoder and the presence head make of a frame."""

    quality: Quality = field(compare=False, repr=False)
    detections: Detections = field(compare=False, repr=False)
    features: Floats = field(compare=False, repr=False)  # [regions, width]; empty for a model with no heads


@dataclass(frozen=True)
class Caption(View):
    text: str  # the model's own words; empty when it found no whole sentence
    confidence: float  # the chance that every object that it names is there
    ms: float = field(compare=False)
    attention: Floats = field(compare=False, repr=False)  # [words, regions], regions row by row
    signals: Signals = field(compare=False, repr=False)  # that the confidence rests on
    curve: Curve = field(compare=False, repr=False)
    stage_ms: dict[str, float] = field(compare=False, repr=False)  # resize, encoder, decoder

    def confidence_of(self, words: Sequence[str]) -> float:
        """For a part of the caption."""
        return self.curve.chance(Signals.of(words, self.signals.fluency, self.detections, self.quality))


class Captioner:
    def __init__(
        self, backend: Backend, model: ModelInfo, open_graph: Callable[[str], GraphFunction], beam: int = DEFAULT_BEAM
    ) -> None:
        """Use `load`. `open_graph` gives a head's graph by its path in a bundle."""
        if not 1 <= beam <= MAX_BEAM:
            raise EdgecapError(f"There is no beam width {beam}.", f"The beam width must be from 1 to {MAX_BEAM}.")
        self._backend, self.model, self._open_graph, self._beam = backend, model, cache(open_graph), beam
        self._vocabulary, self._size = Vocabulary(model.vocabulary), model.preprocessing.size
        self.lexicon = Lexicon(model.presence.things if model.presence else ())
        self._curve = model.presence.curve if model.presence else Curve()
        self._detector = (
            PresenceDetector(open_graph(PRESENCE), self.lexicon, self._vocabulary) if model.presence else None
        )
        # An alignment from before a fine-tuning would count the new words against a caption.
        self._reranks = beam > 1 and model.alignment and model.alignment.words == len(self._vocabulary)
        self._one_caption_at_a_time = threading.Lock()  # the backend holds the state of the search
        self.bundle: Bundle | None = None

    @classmethod
    def load(
        cls,
        bundle: str | os.PathLike[str] | Bundle | None = None,
        *,
        beam: int = DEFAULT_BEAM,
        threads: int | None = None,
        backend: BackendName | Backend = "cpu",
    ) -> "Captioner":
        """`bundle` is whatever `--model` takes: a bundle, a checkpoint, a shipped name, or nothing for the default.

        All but a bundle need edgecap installed in full. The "tensorrt" backend needs engines from `edgecap build`.
        """
        opened = bundle if isinstance(bundle, Bundle) else _find_bundle(os.fspath(bundle) if bundle else None)
        runner = _open_backend(opened, backend, threads) if isinstance(backend, str) else backend
        captioner = cls(runner, opened.model, lambda name: open_graph(opened.folder / name), beam)
        captioner.bundle = opened
        return captioner

    @cached_property
    def aligner(self) -> Aligner:
        return Aligner(self.model, self._open_graph)

    def run_head(self, name: str, view: View) -> list[Floats]:
        """The outputs of a head that edgecap itself does not know."""
        if name not in self.model.heads:
            raise EdgecapError(f"This model has no head {name!r}.", f"Train it with [heads.{name}] in its recipe.")
        return self._open_graph(f"{name}.onnx")(view.features)

    def close(self) -> None:
        with self._one_caption_at_a_time:
            self._backend.close()

    def __enter__(self) -> "Captioner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def caption(self, frame: Pixels) -> Caption:
        """Describe a uint8 frame of any size: BGR, as OpenCV gives it, or greyscale."""
        started = time.perf_counter()
        pixels = preprocess(frame, self._size)
        quality = assess(pixels)
        with self._one_caption_at_a_time:
            resized = time.perf_counter()
            view = self._encode(pixels, quality)
            encoded = time.perf_counter()
            reranker = self.aligner.reranker(view.features) if self._reranks else None
            best = beam_search(self._backend, self._vocabulary, self._beam, reranker=reranker)
        text = self._vocabulary.decode(best.words)
        signals = Signals.of(tokenise(text), best.score / (len(best.words) + 1), view.detections, quality)
        ended = time.perf_counter()
        stages = {"resize": resized - started, "encoder": encoded - resized, "decoder": ended - encoded}
        return Caption(
            **vars(view),
            text=text,
            confidence=self._curve.chance(signals) if text else 0.0,
            ms=(ended - started) * 1000,
            attention=np.array(best.attention, np.float32),
            signals=signals,
            curve=self._curve,
            stage_ms={stage: seconds * 1000 for stage, seconds in stages.items()},
        )

    def look(self, frame: Pixels) -> View:
        """As `caption`, without the sentence."""
        pixels = preprocess(frame, self._size)
        with self._one_caption_at_a_time:
            return self._encode(pixels, assess(pixels))

    def _encode(self, pixels: Pixels, quality: Quality) -> View:
        self._backend.encode(pixels)
        features, detections = self._backend.features(), NO_DETECTIONS
        if self._detector:
            detections, bias = self._detector.inspect(features)
            self._backend.set_logit_bias(bias)
        return View(quality, detections, features)


def _find_bundle(model: str | None) -> Bundle:
    """The runtime never imports the workstation's packages, which offer their search through an entry point."""
    if not (model and is_bundle(Path(model))):
        from importlib.metadata import entry_points

        for resolver in entry_points(group="edgecap_runtime", name="find_bundle"):
            return resolver.load()(model)
    return open_bundle(Path(model) if model else default_bundle_folder())


def _open_backend(bundle: Bundle, name: BackendName, threads: int | None) -> Backend:
    if name == "cpu":
        return OnnxRuntimeBackend(bundle.folder / ENCODER, bundle.folder / DECODER_STEP, threads)
    if name == "tensorrt":
        return EngineCache(bundle).load()
    if name == "tensorrt-on-cpu":
        verify_tensorrt_files(bundle)
        return TensorRtGraphsOnCpu(bundle.folder / TENSORRT_ENCODER, bundle.folder / TENSORRT_DECODER_STEP, threads)
    raise EdgecapError(f"There is no backend {name!r}.", f"Choose one of {', '.join(get_args(BackendName))}.")
