"""Pixels in, a sentence out."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar, get_args

import numpy as np

from edgecap_runtime.camera.frame_filter import Quality, assess
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.pipeline import OnError, cores, map_photos
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.errors import DownloadNeededError, EdgecapError, PhraseError
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.model.backends import (
    Backend,
    BackendName,
    Encoding,
    Floats,
    GraphBackend,
    GraphFunction,
    head_outputs,
)
from edgecap_runtime.model.backends.onnxruntime import OnnxRuntimeBackend, TensorRtGraphsOnCpu, open_graph
from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache
from edgecap_runtime.model.beam_search import Hypothesis, beam_search
from edgecap_runtime.model.bundle import (
    ALIGN_REGIONS,
    BUNDLE,
    DECODER_STEP,
    ENCODER,
    PRESENCE,
    TENSORRT_DECODER_STEP,
    TENSORRT_ENCODER,
    TEXT_FILES,
    Bundle,
    ModelInfo,
    is_bundle,
    open_bundle,
    verify_tensorrt_files,
)
from edgecap_runtime.model.constraints import Constraints
from edgecap_runtime.model.heads.alignment import Aligner
from edgecap_runtime.model.heads.presence import NO_DETECTIONS, Coverage, Curve, Detections, PresenceDetector, Signals
from edgecap_runtime.model.heads.windows import Window
from edgecap_runtime.model.lexicon import Lexicon
from edgecap_runtime.model.steering import BANNED_BIAS, steered
from edgecap_runtime.model.vocabulary import Vocabulary
from edgecap_runtime.settings import DEFAULT_BEAM, MAX_BEAM
from edgecap_runtime.system import workstation
from edgecap_runtime.system.files import default_bundle_folder

T = TypeVar("T")
MANY_PHOTOS = 16  # and the most threads that take one each, since more would wait for the GIL
_CLOSEST_ZOOM = 3  # a photo is decoded with enough pixels for a crop of a third of its side, and some to spare


class Sentence(NamedTuple):
    words: list[str]  # empty when the search found no whole sentence
    confidence: float  # the probability that every object that it names is there
    signals: Signals  # that the confidence rests on


@dataclass(frozen=True)
class View:
    """What the encoder and the presence head make of a frame."""

    quality: Quality = field(compare=False, repr=False)
    detections: Detections = field(compare=False, repr=False)
    features: Floats = field(compare=False, repr=False)  # [regions, width]
    # The best sentence that may be spoken, which is decoded when it is first asked for, at any time and on any thread.
    sentence: Callable[[], Sentence] = field(compare=False, repr=False)
    pixels: Pixels = field(compare=False, repr=False)  # the square that the encoder saw
    frame: Pixels = field(compare=False, repr=False)  # as it was given, and not a copy
    look: Callable[[Pixels], "View"] = field(compare=False, repr=False)  # with the same model and backend

    def closer(self, window: Window) -> "View":
        """Another look, at that part of the frame. It costs as much as this one did."""
        return self.look(window.crop(self.frame))


@dataclass(frozen=True)
class Caption(View):
    text: str  # the model's own, unconstrained words
    confidence: float
    ms: float = field(compare=False)
    raw: Sentence = field(compare=False, repr=False)
    attention: Floats = field(compare=False, repr=False)  # [words, regions], regions row by row
    stage_ms: dict[str, float] = field(compare=False, repr=False)  # resize, encoder, decoder


class Captioner:
    """Threads may share one. On the CPU they run side by side, and on any other backend they take turns."""

    def __init__(
        self, backend: Backend, model: ModelInfo, open_graph: Callable[[str], GraphFunction], beam: int = DEFAULT_BEAM
    ) -> None:
        """Use `load`. `open_graph` gives a head's graph by its path in a bundle."""
        if not 1 <= beam <= MAX_BEAM:
            raise EdgecapError(f"There is no beam width {beam}.", f"The beam width must be from 1 to {MAX_BEAM}.")
        self._backend = backend
        self.model = model
        self._graphs = cache(open_graph)
        self._beam = beam
        self._opening = threading.Lock()
        self._idle: queue.SimpleQueue[Backend] = queue.SimpleQueue()
        self._idle.put(backend)
        self._vocabulary = Vocabulary(model.vocabulary)
        self._size = model.preprocessing.size
        presence = model.presence
        self.lexicon = Lexicon(presence.things if presence else ())
        self.coverage = Coverage.NONE
        self._curve = Curve()
        self._detector = None
        if presence:
            self.coverage = Coverage.OPEN if presence.open_vocabulary else Coverage.CLOSED
            self._curve = presence.curve
            rows = presence.rows or len(presence.things)
            self._detector = PresenceDetector(open_graph(PRESENCE), self.lexicon, self._vocabulary, rows, self.coverage)
        self._encoded: Pixels | None = None  # what a backend that cannot resume holds now
        # An alignment from before a fine-tuning would count the new words against a caption.
        self._reranks = beam > 1 and model.alignment and model.alignment.words == len(self._vocabulary)
        self.bundle: Bundle | None = None
        self._workers = 1

    @classmethod
    def load(
        cls,
        bundle: str | os.PathLike[str] | Bundle | None = None,
        *,
        beam: int = DEFAULT_BEAM,
        threads: int | None = None,
        backend: BackendName | Backend = "cpu",
        photos: int = 1,
    ) -> "Captioner":
        """`bundle` is whatever `--model` takes: a bundle, a checkpoint, a shipped name, or nothing for the default.

        All but a bundle need edgecap installed in full. The "tensorrt" backend needs engines from `edgecap build`.
        With enough `photos` to come through `map`, each thread takes photos of its own, which is quicker than sharing.
        """
        workers = min(threads or cores(), MANY_PHOTOS)
        threads, workers = (1, workers) if photos >= workers else (threads, min(workers, 2))  # one decodes ahead
        opened = bundle if isinstance(bundle, Bundle) else _find_bundle(os.fspath(bundle) if bundle else None)
        runner = _open_backend(opened, backend, threads) if isinstance(backend, str) else backend
        captioner = cls(runner, opened.model, lambda name: open_graph(opened.folder / name), beam)
        captioner.bundle = opened
        captioner._workers = workers
        return captioner

    def graph(self, name: str) -> GraphFunction:
        """A head's graph, by its path in the bundle. It is opened once, at its first use."""
        with self._opening:
            return self._graphs(name)

    @cached_property
    def aligner(self) -> Aligner:
        return Aligner(self.model, self.graph)

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(self.lexicon, self._vocabulary, checks_every_word=self.coverage is Coverage.OPEN)

    def text_folder(self, may_download: bool = True) -> Path:
        """That holds the text encoder: the bundle, or else the user's cache, where edgecap is installed in full."""
        if self.bundle and TEXT_FILES[0] in self.bundle.checksums:
            BUNDLE.verify(self.bundle.folder, TEXT_FILES, self.bundle.checksums)
            return self.bundle.folder
        try:
            for resolver in workstation.offered("find_text_encoder"):
                return resolver(may_download)
        except DownloadNeededError:
            raise
        except EdgecapError as error:
            raise PhraseError(Refusal.ONLY_KNOWN_NAMES.value, str(error)) from None
        raise PhraseError(
            Refusal.ONLY_KNOWN_NAMES.value, "Other phrases need a bundle from `edgecap export -o FOLDER`."
        )

    def run_head(self, name: str, view: View) -> list[Floats]:
        """The outputs of a head that edgecap itself does not know."""
        if name not in self.model.heads:
            raise EdgecapError(f"This model has no head {name!r}.", f"Train it with [heads.{name}] in its recipe.")
        return self.graph(f"{name}.onnx")(view.features)

    def close(self) -> None:
        with self._borrow() as backend:
            self._encoded = None
            backend.close()

    def __enter__(self) -> "Captioner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def caption(self, frame: Pixels) -> Caption:
        """Describe a uint8 frame of any size: BGR, as OpenCV gives it, or greyscale."""
        started = time.perf_counter()
        pixels = preprocess(frame, self._size)
        quality = assess(pixels)
        with self._borrow() as backend:
            resized = time.perf_counter()
            view, encoding = self._encode(backend, frame, pixels, quality)
            encoded = time.perf_counter()
            bias = (
                self._detector.logit_bias(view.detections)
                if self._detector
                else np.zeros(len(self._vocabulary), np.float32)
            )
            regions = head_outputs(encoding, ALIGN_REGIONS)
            reranker = self.aligner.reranker(view.features, regions) if self._reranks else None
            best = beam_search(steered(backend, bias), self._vocabulary, self._beam, reranker=reranker)
            if self.lexicon.breaks_a_name([self._vocabulary.words[each] for each in best.words]):
                backend.restart()
                best = self._caption_without_products(backend, bias)
        text = self._vocabulary.decode(best.words)
        raw = self._judge(best, view.detections, quality)
        ended = time.perf_counter()
        stages = {"resize": resized - started, "encoder": encoded - resized, "decoder": ended - encoded}
        return Caption(
            **vars(view),
            text=text,
            confidence=raw.confidence,
            ms=(ended - started) * 1000,
            attention=np.array(best.attention, np.float32),
            raw=raw,
            stage_ms={stage: seconds * 1000 for stage, seconds in stages.items()},
        )

    def look(self, frame: Pixels) -> View:
        """As `caption`, without the raw text. `describe` needs no more."""
        pixels = preprocess(frame, self._size)
        quality = assess(pixels)
        with self._borrow() as backend:
            return self._encode(backend, frame, pixels, quality)[0]

    def map(
        self, work: Callable[[Pixels], T], photos: Iterable[Path], on_error: OnError = None, closely: bool = False
    ) -> Iterator[tuple[Path, T]]:
        """Read each photo, no larger than the model needs, and pass it to `work`, such as `caption`, on all threads.

        Results come in order. A photo that cannot be read goes to `on_error`, or without that raises.
        `closely` keeps the detail that `View.closer` needs.
        """
        size = self._size * _CLOSEST_ZOOM if closely else self._size
        return map_photos(lambda photo: work(read_photo(photo, size)), photos, self._workers, on_error)

    @contextmanager
    def _borrow(self) -> Iterator[Backend]:
        """A backend holds the state of a search, so each thread needs one to itself."""
        if isinstance(self._backend, OnnxRuntimeBackend):
            try:
                backend = self._idle.get_nowait()
            except queue.Empty:
                backend = self._backend.fork()
        else:
            backend = self._idle.get()
        try:
            yield backend
        finally:
            self._idle.put(backend)

    def _encode(self, backend: Backend, frame: Pixels, pixels: Pixels, quality: Quality) -> tuple[View, Encoding]:
        self._encoded = None
        backend.encode(pixels)
        self._encoded = pixels
        features = backend.features()
        encoding = backend.encoding if isinstance(backend, GraphBackend) else {}
        detections = NO_DETECTIONS
        if self._detector:
            detections = self._detector.detect(features, head_outputs(encoding, PRESENCE))

        @cache
        def sentence() -> Sentence:
            return self._judge(self._search_spoken(pixels, encoding, detections), detections, quality)

        return View(quality, detections, features, sentence, pixels, frame, self.look), encoding

    def _caption_without_products(self, backend: Backend, bias: Floats) -> Hypothesis:
        banned = {phrase for name in self.lexicon.name_parts for phrase in self.lexicon.things[name].phrases}
        is_banned = [word in banned for word in self._vocabulary.words]
        bias = np.where(is_banned, BANNED_BIAS, bias).astype(np.float32)
        return beam_search(steered(backend, bias), self._vocabulary, self._beam)

    def _search_spoken(self, pixels: Pixels, encoding: Encoding, detections: Detections) -> Hypothesis:
        with self._borrow() as backend:
            if isinstance(backend, GraphBackend):
                backend.resume(encoding)
            elif self._encoded is pixels:
                backend.restart()
            else:  # another frame has been encoded since
                self._encoded = None
                backend.encode(pixels)
            return self.constraints.search(backend, detections, self._beam)

    def _judge(self, best: Hypothesis, detections: Detections, quality: Quality) -> Sentence:
        words = [self._vocabulary.words[each] for each in best.words]
        signals = Signals.of(words, best.fluency, detections, quality)
        return Sentence(words, self._curve.probability(signals) if words else 0.0, signals)


def _find_bundle(model: str | None) -> Bundle:
    for resolver in [] if model and is_bundle(Path(model)) else workstation.offered("find_bundle"):
        return resolver(model)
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
