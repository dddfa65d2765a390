"""Requests from another program, one a line on standard input."""

import os
import queue
import select
from collections.abc import Callable
from contextlib import suppress

from edgecap_runtime.system.worker import Worker

_STDIN = 0
_POLL_S = 0.1
_MOST_WAITING = 64  # beyond this the writer has to wait
_LONGEST_LINE = 4096  # in bytes, which is far more than a request may have. The rest of the line is dropped


def is_piped() -> bool:
    try:
        os.fstat(_STDIN)
    except OSError:  # it is closed
        return False
    return not os.isatty(_STDIN)


class PipedRequests(Worker):
    """The owner takes each line from `lines` when it is ready for it. The end of the input only ends this thread."""

    def __init__(self, on_line: Callable[[], None]) -> None:
        super().__init__()
        self._on_line = on_line
        self.lines: queue.Queue[str] = queue.Queue(_MOST_WAITING)

    def work(self) -> None:
        unfinished = b""
        with suppress(OSError):  # such as input that cannot be read, which is what nohup leaves
            while not self.stopping.is_set():
                if not select.select([_STDIN], [], [], _POLL_S)[0]:
                    continue
                if not (more := os.read(_STDIN, _LONGEST_LINE)):
                    break
                *lines, unfinished = (unfinished + more).split(b"\n")
                unfinished = unfinished[:_LONGEST_LINE]
                for line in lines:
                    self._put(line)
            self._put(unfinished)

    def _put(self, line: bytes) -> None:
        text = line.decode("utf-8-sig", errors="replace").strip()
        while text and not self.stopping.is_set():
            with suppress(queue.Full):
                self.lines.put(text, timeout=_POLL_S)
                self._on_line()
                return
