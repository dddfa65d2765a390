"""Reads what the camera sees, on request, in a process that exists only while the wearer reads."""

import logging
import queue
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from edgecap_runtime.camera.capture import Capture, Frame
from edgecap_runtime.camera.frame_filter import sharpest
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en import messages
from edgecap_runtime.system.child import Child
from edgecap_runtime.system.worker import Worker
from edgecap_runtime.utterance import Utterance

_log = logging.getLogger(__name__)
_DEADLINE_S = 30.0
_KEPT_S = 60.0  # its models take a moment to load, and over a hundred megabytes to keep
_STEADY_S = 0.2  # the press itself shakes the camera


class OcrResult(NamedTuple):
    passages: list[Utterance]


class _Request(NamedTuple):
    label: bool
    frames: queue.SimpleQueue[Sequence[Frame]]


class Reader(Worker):
    def __init__(self, capture: Capture, threads: int | None, post: Callable[[OcrResult], None]) -> None:
        super().__init__()
        self._capture, self._post = capture, post
        self._engine = Child("The text reader", "edgecap_runtime.live.reader_process", threads)
        self._wanted = threading.Event()
        self._request: _Request | None = None
        self._is_busy = False

    def begin(self, label: bool = False) -> None:
        """Posts the view's text, or with `label` only its largest words, if any are sure."""
        self.cancel()
        self._request = request = _Request(label, queue.SimpleQueue())
        # The view is taken on time, however long the process takes to start.
        threading.Timer(0 if label else _STEADY_S, lambda: request.frames.put(self._capture.recent)).start()
        self._wanted.set()

    def cancel(self) -> None:
        request, self._request = self._request, None
        if request and self._is_busy:
            self._engine.interrupt()

    def stop(self) -> None:
        super().stop()
        self.cancel()
        self._wanted.set()

    def close(self) -> None:
        self.stop()
        self._engine.close()

    def work(self) -> None:
        done = None
        while not self.stopping.is_set():
            if not self._wanted.wait(_KEPT_S):
                self._engine.stop()
                continue
            self._wanted.clear()
            if (request := self._request) and request is not done:
                answer, done = self._read(request), request
                if self._request is request:
                    self._post(OcrResult(answer))

    def _read(self, request: _Request) -> list[Utterance]:
        try:
            self._engine.start()
            frames = request.frames.get()
            if self._request is not request or not frames:
                return [] if request.label else [messages.NO_CAMERA]
            self._is_busy = True
            return self._engine.ask(_DEADLINE_S, sharpest(frames).upright(), request.label)
        except EdgecapError as error:
            if self._request is request:
                _log.warning("%s", error)
            return [messages.READING_FAILED]
        finally:
            was_busy, self._is_busy = self._is_busy, False
            if was_busy and self._request is not request:  # it may have been killed just after it answered
                self._engine.stop()
