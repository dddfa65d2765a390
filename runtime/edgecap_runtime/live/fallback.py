"""Captions on the CPU from the first frame, on TensorRT once engines have passed their check, and back on failure."""

import logging
import math
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en import messages
from edgecap_runtime.model.backends.tensorrt import gpu
from edgecap_runtime.model.backends.tensorrt.builder import Mode
from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache, NoEnginesError
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.model.captioner import Captioner, Sentence, View
from edgecap_runtime.settings import ModelSettings
from edgecap_runtime.system.child import Child, ChildFailedError
from edgecap_runtime.system.worker import Worker
from edgecap_runtime.utterance import Utterance

T = TypeVar("T")
_log = logging.getLogger(__name__)
_POLL_S = 0.05


class FallbackCaptioner(Worker):
    def __init__(self, bundle: Bundle, settings: ModelSettings, announce: Callable[[Utterance], None]) -> None:
        super().__init__()
        self._bundle = bundle
        self._settings = settings
        self._announce = announce
        self.on_cpu = Captioner.load(bundle, beam=settings.beam, threads=settings.threads)
        self._on_gpu: Captioner | None = None
        builder = "edgecap_runtime.model.backends.tensorrt"
        self._builder = Child("The engine builder", builder, replace(bundle, folder=bundle.folder.absolute()))
        self.backend = "cpu"  # of the latest caption

    def look(self, frame: Pixels, use: Callable[[View], T]) -> T:
        return use(self._view(frame))

    def _view(self, frame: Pixels) -> View:
        """The view outlives the GPU: if that has failed by the time its sentence is asked for, the CPU gives one."""
        if on_gpu := self._on_gpu:
            try:
                view = on_gpu.look(frame)
            except gpu.TensorRtError as error:
                self._leave_gpu(error)
            else:
                self.backend = "tensorrt"
                return replace(view, sentence=cache(partial(self._sentence, view)), look=self._view)
        self.backend = "cpu"
        return self.on_cpu.look(frame)

    def _sentence(self, view: View) -> Sentence:
        if self._on_gpu:
            try:
                return view.sentence()
            except gpu.TensorRtError as error:
                self._leave_gpu(error)
        self.backend = "cpu"
        return self.on_cpu.look(view.pixels).sentence()

    def _leave_gpu(self, error: Exception) -> None:
        self._on_gpu = None
        self._fall_back(error)

    def work(self) -> None:
        """Loads the engines, then waits to release them: pycuda frees a context only on the thread that took it."""
        if self._settings.backend == "cpu" or not self._bundle.model.tensorrt or not gpu.is_installed():
            return
        try:
            with closing(self._builder):
                on_gpu = self._on_gpu = self._load_engines()
        except Exception as error:  # whatever the GPU's libraries do, the CPU can go on
            self._fall_back(error)
            return
        _log.warning("Captioning on TensorRT.")
        while self._on_gpu and not self.stopping.wait(_POLL_S):
            pass
        self._on_gpu = None
        with suppress(EdgecapError):
            on_gpu.close()

    def stop(self) -> None:
        super().stop()
        self._builder.interrupt()

    def _load_engines(self) -> Captioner:
        try:
            self._builder.start()  # it loads NVIDIA's libraries first, so if they abort, captions go on
        except ChildFailedError:
            raise EdgecapError(
                "TensorRT crashes or hangs as it loads.", "Reinstall it, or use --backend cpu."
            ) from None
        engines = EngineCache(self._bundle)
        try:
            backend = engines.load()
        except NoEnginesError as reason:
            if failure := engines.remembered_failure:
                raise EdgecapError("An earlier build failed.", "`edgecap build` tries again.", failure) from None
            _log.warning("%s\nBuilding engines in the background, which takes minutes.", reason)
            engines.build(self._attempt_in_child)
            backend = engines.load()
        return Captioner.load(self._bundle, beam=self._settings.beam, backend=backend)

    def _attempt_in_child(self, mode: Mode) -> None:
        """A failure ends the child, so the next mode starts clear of its CUDA errors, and even a crash leads to it."""
        try:
            self._builder.ask(math.inf, mode)
        except EdgecapError:
            if self.stopping.wait(_POLL_S):  # a build cut short by our own stop has not failed
                raise InterruptedError from None
            raise

    def _fall_back(self, error: Exception) -> None:
        if not self.stopping.is_set():
            _log.warning("%s\nGoing on with the CPU.", error)
            self._announce(messages.GPU_FAILED)
