"""Reads what the camera sees, on request, in a process that exists only while the wearer reads."""

import logging
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from edgecap_runtime import messages
from edgecap_runtime.camera.capture import Capture
from edgecap_runtime.camera.frame_filter import assess, sharpest
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.messages import Utterance
from edgecap_runtime.narration.passages import passages
from edgecap_runtime.system.child import Child
from edgecap_runtime.system.worker import Worker

_log = logging.getLogger(__name__)
_DEADLINE_S = 30.0
_KEPT_S = 60.0  # its models take a moment to load, and over a hundred megabytes to keep
_STEADY_S = 0.2  # the press itself shakes the camera


class OcrResult(NamedTuple):
    passages: list[Utterance]


class Reader(Worker):
    def __init__(self, capture: Capture, threads: int | None, post: Callable[[OcrResult], None]) -> None:
        super().__init__()
        self._capture, self._post = capture, post
        self._engine = Child("The text reader", "edgecap_runtime.scene.ocr", threads)
        self._wanted = threading.Event()
        self._request: object | None = None
        self._is_busy = False

    def begin(self) -> None:
        self.cancel()
        self._request = object()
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
        while not self.stopping.is_set():
            if not self._wanted.wait(_KEPT_S):
                self._engine.stop()
                continue
            self._wanted.clear()
            if request := self._request:
                answer = self._read(request)
                if self._request is request:
                    self._post(OcrResult(answer))

    def _read(self, request: object) -> list[Utterance]:
        time.sleep(_STEADY_S)
        if self._request is not request or not self._capture.recent:
            return [messages.NO_CAMERA]
        frame, self._is_busy = sharpest(self._capture.recent).upright(), True
        try:
            return passages(self._engine.ask(_DEADLINE_S, frame), assess(frame).flaw)
        except EdgecapError as error:
            if self._request is request:
                _log.warning("%s", error)
            return [messages.READING_FAILED]
        finally:
            self._is_busy = False
            if self._request is not request:  # it may have been killed just after it answered
                self._engine.stop()
