"""An engine in a child process that exists only while it is wanted. This module is also that child's main."""

import math
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.system.child import Child, serve

Engine = TypeVar("Engine")
Result = TypeVar("Result")


class _Job(NamedTuple):
    function: Callable[[Any], Any] | None  # None only starts the child
    deadline_s: float
    future: Future[Any]


class OnDemand(Generic[Engine]):
    """Runs jobs on the engine, one at a time and in order. Any thread may call any method.

    `open_engine` and the jobs are pickled, so each is a function of a module, or a `functools.partial` of one. The
    child starts with the first job, and ends after `kept_s` without one, which gives all of its memory back.
    """

    def __init__(
        self,
        name: str,
        open_engine: Callable[[], Engine],
        kept_s: float = math.inf,
        quiet: bool = False,
        computes: bool = True,
    ) -> None:
        self._child = Child(name, "edgecap_runtime.system.on_demand", open_engine, quiet=quiet, computes=computes)
        self._kept_s = kept_s
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._running: Future[Any] | None = None
        self._is_abandoned = False  # whether the job that has the child is no longer wanted
        self._is_killed = False
        self._is_started = False
        threading.Thread(target=self._work, name=name, daemon=True).start()

    @property
    def pid(self) -> int | None:
        return self._child.pid

    def start(self) -> Future[None]:
        """Opens the engine ahead of its first job."""
        return self._put(None, math.inf)

    def submit(self, job: Callable[[Engine], Result], deadline_s: float) -> Future[Result]:
        """The future raises what the job raised, or a ChildFailedError. The next job then gets a fresh child."""
        return self._put(job, deadline_s)

    def cancel(self, future: Future[Any]) -> None:
        """A native call cannot be interrupted, so a job that has begun takes the child with it."""
        with self._lock:
            if future.cancel() or future is not self._running:
                return
            self._is_abandoned = True
            if self._is_started:  # an engine that is still opening will serve the next job
                self._is_killed = True
                self._child.interrupt()

    def close(self) -> None:
        self._child.interrupt()  # it has nothing to tidy up
        self._child.close()
        self._jobs.put(None)

    def _put(self, function: Callable[[Engine], Any] | None, deadline_s: float) -> Future[Any]:
        job = _Job(function, deadline_s, Future())
        self._jobs.put(job)
        return job.future

    def _work(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=min(self._kept_s, threading.TIMEOUT_MAX))
            except queue.Empty:
                self._child.stop()
                continue
            if job is None:
                self._child.stop()  # it may have been starting just as it was closed
                return
            self._run(job)
            del job  # which may hold a frame or a page

    def _run(self, job: _Job) -> None:
        with self._lock:
            if not job.future.set_running_or_notify_cancel():
                return
            self._running = job.future
            self._is_abandoned = False
            self._is_started = False
        result = None
        try:
            self._child.start()
            with self._lock:
                self._is_started = True
                is_wanted = not self._is_abandoned
            refusal = None
            if job.function and is_wanted:
                result, refusal = self._child.ask(job.deadline_s, job.function)
            failure: Exception | None = refusal
        except Exception as error:  # it is the future's to raise
            failure = error
        with self._lock:
            self._running = None
            was_killed = self._is_killed
            self._is_killed = False
        if was_killed:  # perhaps just after it answered
            self._child.stop()
        if failure:
            job.future.set_exception(failure)
        else:
            job.future.set_result(result)


@contextmanager
def _open(open_engine: Callable[[], Engine]) -> Iterator[Callable[..., object]]:
    engine = open_engine()

    def run(job: Callable[[Engine], Result]) -> tuple[Result | None, PhraseError | None]:
        try:
            return job(engine), None
        except PhraseError as refusal:  # the engine is sound, so the child goes on
            return None, refusal

    yield run


if __name__ == "__main__":
    serve(_open)
