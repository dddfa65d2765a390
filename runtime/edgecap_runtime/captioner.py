"""Pixels in, a sentence out."""

import math
import os
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from edgecap_runtime.backends import MAX_BEAM, Backend, Floats
from edgecap_runtime.backends.onnxruntime import OnnxRuntimeBackend, TensorRtGraphsOnCpu
from edgecap_runtime.backends.tensorrt.engine_cache import EngineCache
from edgecap_runtime.bundle import (
    DECODER_STEP,
    ENCODER,
    TENSORRT_DECODER_STEP,
    TENSORRT_ENCODER,
    Bundle,
    open_bundle,
    verify_tensorrt_files,
)
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.preprocess import Pixels, preprocess
from edgecap_runtime.search import DEFAULT_BEAM, beam_search
from edgecap_runtime.vocabulary import Vocabulary

BackendName = Literal["cpu", "tensorrt", "tensorrt-on-cpu"]


@dataclass(frozen=True)
class Caption:
    text: str  # empty when the model found no whole sentence
    confidence: float  # geometric mean of the words' probabilities; not the chance of being right
    ms: float = field(compare=False)
    attention: Floats = field(compare=False, repr=False)  # [words, regions], regions row by row
    stage_ms: dict[str, float] = field(compare=False, repr=False, default_factory=dict)  # resize, encoder, decoder


class Captioner:
    def __init__(self, backend: Backend, vocabulary: Vocabulary, size: int, beam: int = DEFAULT_BEAM) -> None:
        if not 1 <= beam <= MAX_BEAM:
            raise EdgecapError(f"The beam width must be from 1 to {MAX_BEAM}, not {beam}.")
        self._backend, self._vocabulary, self._size, self._beam = backend, vocabulary, size, beam
        self._one_caption_at_a_time = threading.Lock()  # the backend holds the state of the search

    @classmethod
    def load(
        cls,
        bundle: str | os.PathLike[str] | Bundle,
        *,
        beam: int = DEFAULT_BEAM,
        threads: int | None = None,
        backend: BackendName = "cpu",
    ) -> "Captioner":
        """The "tensorrt" backend needs engines from `edgecap build`, and checks them before use."""
        opened = bundle if isinstance(bundle, Bundle) else open_bundle(Path(bundle))
        model = opened.model
        return cls(
            _open_backend(opened, backend, threads), Vocabulary(model.vocabulary), model.preprocessing.size, beam
        )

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
        with self._one_caption_at_a_time:
            resized = time.perf_counter()
            self._backend.encode(pixels)
            encoded = time.perf_counter()
            best = beam_search(self._backend, self._vocabulary, self._beam)
        ended = time.perf_counter()
        stages = {"resize": resized - started, "encoder": encoded - resized, "decoder": ended - encoded}
        return Caption(
            text=self._vocabulary.decode(best.words),
            confidence=math.exp(best.score / (len(best.words) + 1)),
            ms=(ended - started) * 1000,
            attention=np.array(best.attention, np.float32),
            stage_ms={stage: seconds * 1000 for stage, seconds in stages.items()},
        )


def _open_backend(bundle: Bundle, name: BackendName, threads: int | None) -> Backend:
    if name == "cpu":
        return OnnxRuntimeBackend(bundle.folder / ENCODER, bundle.folder / DECODER_STEP, threads)
    if name == "tensorrt":
        return EngineCache(bundle).load()
    if name == "tensorrt-on-cpu":
        verify_tensorrt_files(bundle)
        return TensorRtGraphsOnCpu(bundle.folder / TENSORRT_ENCODER, bundle.folder / TENSORRT_DECODER_STEP, threads)
    raise EdgecapError(f"There is no backend {name!r}. Choose one of {', '.join(get_args(BackendName))}.")
