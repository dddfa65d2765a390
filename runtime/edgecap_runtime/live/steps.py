"""Carries out the steps of the request in progress that need I/O, and cancels those that it no longer waits for."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

from edgecap_runtime.camera.capture import Capture
from edgecap_runtime.camera.frame_filter import sharpest
from edgecap_runtime.errors import EdgecapError, PhraseError
from edgecap_runtime.intent import Intent
from edgecap_runtime.live.listener import Listener
from edgecap_runtime.requests.steps import Do, FaultError, Listen, Service, TakeFrame, Waiting, Work
from edgecap_runtime.system.on_demand import OnDemand
from edgecap_runtime.utterance import Utterance

_log = logging.getLogger(__name__)


class Done(NamedTuple):
    step: Waiting
    outcome: object  # its result, or the error to raise in the handler


class StepRunner:
    """Only the main thread calls it. A slow step's end is posted, from another thread."""

    def __init__(self, capture: Capture, listener: Listener, threads: int | None, post: Callable[[Done], None]) -> None:
        self._capture = capture
        self._listener = listener
        self._threads = threads
        self._post = post
        self._children: dict[Service[Any], OnDemand[Any]] = {}
        self._started: Waiting | None = None
        self._cancel: Callable[[], None] | None = None

    def follow(self, step: Waiting | None) -> Done | None:
        """Call whenever the request may have moved on. Returns the end of a step that takes no time."""
        if step is self._started:
            return None
        if self._cancel:
            self._cancel()
        self._cancel = None
        if isinstance(step, TakeFrame):
            self._started = None  # it is tried again until the first frame has come
            frames = self._capture.recent
            return Done(step, sharpest(frames).upright()) if frames else None
        self._started = step
        if isinstance(step, Do):
            return Done(step, _outcome(step.function, step.failure))
        if isinstance(step, Work):
            return self._work(step)
        if isinstance(step, Listen):
            self._listener.begin(step.text, step.is_held, partial(self._on_heard, step))
            self._cancel = self._listener.cancel
        return None

    def close(self) -> None:
        for child in self._children.values():
            child.close()

    def _work(self, step: Work) -> Done | None:
        service = step.service
        if service not in self._children:
            open_engine = partial(service.open, self._threads)
            self._children[service] = OnDemand(service.name, open_engine, service.kept_s, computes=service.computes)
        child = self._children[service]
        if not step.job:
            child.start()
            return Done(step, None)
        future = child.submit(step.job, service.deadline_s)
        if not step.is_awaited:
            return Done(step, None)
        self._cancel = partial(child.cancel, future)
        future.add_done_callback(partial(self._on_worked, step))
        return None

    def _on_worked(self, step: Work, future: Future[Any]) -> None:
        if step is self._started and not future.cancelled():
            self._post(Done(step, _outcome(future.result, step.service.failure)))

    def _on_heard(self, step: Listen, heard: Intent | Utterance) -> None:
        self._post(Done(step, heard if isinstance(heard, Intent) else FaultError(heard)))


def _outcome(result: Callable[[], object], failure: Utterance) -> object:
    try:
        return result()
    except PhraseError as refusal:
        return refusal
    except (EdgecapError, OSError) as error:
        _log.warning("%s", error)
        return FaultError(failure)
