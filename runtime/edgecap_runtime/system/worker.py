"""A background thread whose failure reaches the thread that owns it, and the pace of its retries."""

import math
import threading
import time
from types import TracebackType
from typing import TypeVar

W = TypeVar("W", bound="Worker")
_FIRST_DELAY_S = 0.25


class Backoff:
    """Exponential. It starts again once twice its longest delay has passed with no failure."""

    def __init__(self, longest_s: float) -> None:
        self._longest_s = longest_s
        self._delay_s = _FIRST_DELAY_S
        self._failed_at = -math.inf

    def next_delay_s(self) -> float:
        now = time.monotonic()
        is_repeat = now - self._failed_at < 2 * self._longest_s
        self._failed_at = now
        self._delay_s = min(2 * self._delay_s, self._longest_s) if is_repeat else _FIRST_DELAY_S
        return self._delay_s


class WorkerThread(threading.Thread):
    """Its own class, so that a program can tell at exit whether one is still stuck."""


class Worker:
    """Runs `work` for the length of a `with` block.

    A native call cannot be interrupted, so leaving the block waits only briefly, and the thread is a daemon.
    """

    _join_timeout_s = 0.2

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._error: Exception | None = None
        self._thread = WorkerThread(target=self._run, name=type(self).__name__, daemon=True)
        self._beat_at = time.monotonic()

    def work(self) -> None:
        raise NotImplementedError

    @property
    def finished(self) -> bool:
        """Whether `work` has returned. Raises what it raised, if it failed."""
        finished = not self._thread.is_alive()
        if self._error:
            raise self._error
        return finished

    def beat(self) -> None:
        """`work` calls this each time that it comes round, if its owner watches `idle_s`."""
        self._beat_at = time.monotonic()

    @property
    def idle_s(self) -> float:
        return time.monotonic() - self._beat_at

    def __enter__(self: W) -> W:
        self.beat()
        self._thread.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.stop()
        self._thread.join(self._join_timeout_s)

    def stop(self) -> None:
        self.stopping.set()

    def _run(self) -> None:
        try:
            self.work()
        except Exception as error:
            self._error = error
