"""Sends the camera's frames to the model's process, and starts another when that one hangs or dies."""

import dataclasses
import logging
import math
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from edgecap_runtime.camera.capture import Capture
from edgecap_runtime.camera.frame_filter import MotionGate
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en import messages
from edgecap_runtime.live.pinned_bundle import PinnedBundle
from edgecap_runtime.model.backends.tensorrt import gpu
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.scene.observation import Observation, Pending, Query, Seen
from edgecap_runtime.settings import Settings
from edgecap_runtime.system.board import explain_crash
from edgecap_runtime.system.child import Child, ChildFailedError
from edgecap_runtime.system.worker import Backoff, Worker
from edgecap_runtime.utterance import Utterance

_log = logging.getLogger(__name__)
_SERVER = "edgecap_runtime.live.model_server"
_GPU_ATTEMPTS = 2
_DEADLINE_S = 4.0
_POLL_S = 0.05  # between comparisons of frames
_PING_S = 0.5  # between health checks of an idle model, so that a hang is told within 5 s
_LONGEST_RETRY_S = 8.0


class ModelReply(NamedTuple):
    seen: Seen | None  # None for a health check
    backend: str
    notices: list[Utterance]


class ModelClient(Worker):
    def __init__(
        self, bundle: Bundle, settings: Settings, capture: Capture, post: Callable[[Observation | Utterance], None]
    ) -> None:
        """Returns once the model is loaded. Each observation is posted."""
        super().__init__()
        self._capture = capture
        self._post = post
        self._size = bundle.model.preprocessing.size
        self._settings = settings
        self._pinned = PinnedBundle(bundle)
        self._model = Child("The model", _SERVER, self._pinned.bundle, settings)
        try:
            if settings.find.targets:  # a phrase may first need the text encoder, which is a long download
                self._model.start(deadline_s=math.inf)
            else:
                self._model.start()
        except BaseException as error:
            self.close()
            raise explain_crash(error) if isinstance(error, ChildFailedError) else error from None
        may_use_gpu = settings.model.backend != "cpu" and bundle.model.tensorrt and gpu.is_installed()
        self._gpu_attempts_left = _GPU_ATTEMPTS if may_use_gpu else 0
        self._motion_gate = MotionGate(self._infer)
        self._asked_at = time.monotonic()
        self.interval_s = 0.0  # between two looks
        self.query = self._answered = Query()
        self._is_reading = False
        self._woken = threading.Event()
        self.frame_number = 0  # the newest that is accounted for
        self.is_down = False
        self.backend = "cpu"
        self.count = 0
        self.total_ms = 0.0

    def work(self) -> None:
        backoff = Backoff(_LONGEST_RETRY_S)
        while not self.stopping.is_set():
            try:
                self._poll()
            except EdgecapError as error:
                if self.stopping.is_set():
                    return
                self._pinned.check()
                _log.warning("%s", error)
                self.is_down = True
                self._motion_gate.reset()
                if isinstance(error, ChildFailedError) and self._gpu_attempts_left:
                    self._count_against_gpu()
                self.stopping.wait(backoff.next_delay_s())

    def steer(self, query: Query, interval_s: float) -> None:
        """From the owner's thread. An infinite interval pauses."""
        is_now_awaited = interval_s == 0 and self.interval_s > 0
        is_urgent = query != self.query or is_now_awaited
        self.query = query
        self.interval_s = interval_s
        if is_urgent:
            self._woken.set()

    def close(self) -> None:
        self.stop()
        self._model.close()
        self._pinned.close()

    def _count_against_gpu(self) -> None:
        """A crash in NVIDIA's libraries takes the whole process, so it cannot fall back by itself."""
        self._gpu_attempts_left -= 1
        if not self._gpu_attempts_left:
            _log.warning("TensorRT may be the cause. Going on with the CPU.")
            on_cpu = replace(self._settings, model=replace(self._settings.model, backend="cpu"))
            self._model = Child("The model", _SERVER, self._pinned.bundle, on_cpu)
            self._post(messages.GPU_FAILED)

    def _poll(self) -> None:
        started = time.monotonic()
        if self.is_down or started - self._asked_at > _PING_S:
            self._ask(None)
        if self._woken.is_set():  # even a still view is looked at again, since things may have been taught since
            self._woken.clear()
            self._answered = self.query
            self._motion_gate.hurry()
            self.frame_number = max(0, self.frame_number - 1)  # the wearer is waiting, so the frame in hand will do
        if self.interval_s == math.inf:
            self.is_down = False
        elif self._capture.frame_after(self.frame_number):
            started = time.monotonic()
            if gated := self._motion_gate.update(self._capture.recent, started, self.interval_s):
                self.is_down = False
                self._post(observation := Observation(*gated))
                self.frame_number = observation.frame_number
                seen = observation.seen
                if isinstance(seen.finding, Pending) or seen.is_searching or seen.is_reading:
                    self._motion_gate.reset()
                if self._answered.job:  # the owner will now ask for something else, so a look at once would be wasted
                    started = time.monotonic()
        self._woken.wait(started + min(_POLL_S, self.interval_s or _POLL_S) - time.monotonic())

    def _infer(self, frame: Pixels) -> Seen:
        started = time.perf_counter()
        is_in_full = self._answered.looks_closely or self._is_reading
        seen = self._ask(frame if is_in_full else preprocess(frame, self._size))
        assert seen
        self._is_reading = seen.is_reading
        self.count += 1
        self.total_ms += (time.perf_counter() - started) * 1000
        return seen

    def _ask(self, pixels: Pixels | None) -> Seen | None:
        reply: ModelReply = self._model.ask(_DEADLINE_S, pixels, self._answered)
        if self.is_down or self._answered != Query() or reply.backend != self.backend:  # it may have read a graph
            self._pinned.check()
        self.backend = reply.backend
        self._asked_at = time.monotonic()
        for notice in reply.notices:
            self._post(notice)
        # Our own query, since its copy from the child has a job that equals no other.
        return reply.seen and dataclasses.replace(reply.seen, query=self._answered)
