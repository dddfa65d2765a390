"""Work in a child process, because a hung or crashed native call can only be mended by killing it."""

import fcntl
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from edgecap_runtime.errors import EdgecapError

_START_DEADLINE_S = 60.0
_EXIT_S = 0.3  # for a child to tidy up before it is killed
_WATCH_EVERY_S = 1.0
_STALLED_AFTER = 2  # such intervals with no processor time used


class ChildFailedError(EdgecapError):
    """It died or hung. The next request starts another."""


class ChildKilledError(ChildFailedError):
    """From outside, as the kernel does when memory runs out."""


class PythonProcess(subprocess.Popen[bytes]):
    """`python -m module`, with Popen's options. It and its own children end with the `with` block, or with us."""

    def __init__(self, module: str, *arguments: str, cwd: str = "/", **options: Any) -> None:
        reading, writing = os.pipe()
        self._parent_pipe = os.fdopen(writing, "wb")
        with os.fdopen(reading, "rb"):
            # Its own session, so that Ctrl-C reaches us alone. `-m` imports from the working folder, so not the user's.
            command = [sys.executable, "-m", module, *arguments]
            super().__init__(command, cwd=cwd, start_new_session=True, pass_fds=[reading], **options)
            if sys.platform == "linux":
                # The kernel kills the group when our end closes, even if the child is stopped or stuck in native
                # code. PR_SET_PDEATHSIG would follow the thread that started it, and spare its children.
                fcntl.fcntl(reading, fcntl.F_SETOWN, -self.pid)
                fcntl.fcntl(reading, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(reading, fcntl.F_SETFL, os.O_ASYNC)

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def __exit__(self, *_: object) -> None:
        self.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.wait(_EXIT_S)
        self.kill()
        with self._parent_pipe, suppress(OSError):
            super().__exit__(None, None, None)


class _Watchdog(threading.Thread):
    """Kills a process that has not answered by its deadline, or that should be computing and is not."""

    def __init__(self, process: PythonProcess, deadline_s: float, computes: bool) -> None:
        super().__init__(daemon=True)
        self._process = process
        self._deadline = time.monotonic() + deadline_s
        self._computes = computes
        self.answered = threading.Event()
        self.has_killed = False

    def run(self) -> None:
        before = None
        idle_intervals = 0
        while not self.answered.wait(min(_WATCH_EVERY_S, self._deadline - time.monotonic())):
            ticks = _ticks_if_idle(self._process.pid) if self._computes else None
            idle_intervals = idle_intervals + 1 if ticks is not None and ticks == before else 0
            before = ticks
            if idle_intervals >= _STALLED_AFTER or time.monotonic() >= self._deadline:
                self.has_killed = True
                self._process.kill()
                return


def _ticks_if_idle(pid: int) -> int | None:
    """The processor time that it has used. None if it waits for a core or a disk, or if that cannot be known."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    state = fields[0]
    user_ticks, system_ticks = map(int, fields[11:13])
    return None if state in "RD" else user_ticks + system_ticks


class Child:
    """The other end of `serve` in `module`. One thread may ask, and any thread may interrupt or close."""

    def __init__(self, name: str, module: str, *arguments: object, quiet: bool = False, computes: bool = False) -> None:
        """One that only `computes` has hung once it stops using the processor, long before a slow board's deadline."""
        self._name = name
        self._module = module
        self._arguments = arguments
        self._quiet = quiet
        self._computes = computes
        self._process: PythonProcess | None = None
        self._closed = False

    @property
    def pid(self) -> int | None:
        process = self._process
        return process.pid if process else None

    def start(self, deadline_s: float = _START_DEADLINE_S) -> None:
        """Returns once it is ready. Raises if the last one has died unnoticed."""
        if self._process and self._process.poll() is not None:
            raise self._failure(self._process)
        if self._process is None and not self._closed:
            pipe = subprocess.PIPE
            stderr = subprocess.DEVNULL if self._quiet else None
            # Its name is an argument only so that `ps` tells the children apart.
            process = PythonProcess(self._module, self._name, stdin=pipe, stdout=pipe, stderr=stderr)
            self._process = process
            self._exchange(process, self._arguments, deadline_s)

    def ask(self, deadline_s: float, *request: object) -> Any:
        self.start()
        if not (process := self._process):
            raise ChildFailedError(f"{self._name} has been closed.")
        return self._exchange(process, request, deadline_s, self._computes)

    def interrupt(self) -> None:
        if (process := self._process) and process.returncode is None:
            process.kill()

    def stop(self) -> None:
        """End the process, and give its memory back. The next request starts another."""
        process = self._process
        self._process = None
        if process and process.stdin:
            os.set_blocking(process.stdin.fileno(), False)
            with process, suppress(OSError, subprocess.TimeoutExpired):
                os.write(process.stdin.fileno(), pickle.dumps(None))  # not `close`, which waits for a blocked writer
                process.wait(_EXIT_S)

    def close(self) -> None:
        self._closed = True
        self.stop()

    def _exchange(self, process: PythonProcess, request: object, deadline_s: float, computes: bool = False) -> Any:
        assert process.stdin and process.stdout
        watchdog = _Watchdog(process, deadline_s, computes)
        watchdog.start()
        try:
            process.stdin.write(pickle.dumps(request))
            process.stdin.flush()
            reply = pickle.load(process.stdout)  # from our own child
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            raise self._failure(process, timed_out=watchdog.has_killed) from None
        finally:
            watchdog.answered.set()
        if isinstance(reply, EdgecapError):  # its last reply
            self.stop()
            raise reply
        return reply

    def _failure(self, process: PythonProcess, timed_out: bool = False) -> ChildFailedError:
        self.stop()
        killed = process.returncode == -signal.SIGKILL
        ending = "hung" if timed_out else "was killed, perhaps for lack of memory" if killed else "crashed"
        kind = ChildKilledError if killed and not timed_out else ChildFailedError
        return kind(f"{self._name} {ending}.", "If that goes on, run `edgecap doctor`.")


def serve(open_work: Callable[..., AbstractContextManager[Callable[..., object]]]) -> None:
    """The child's main. An EdgecapError ends it, and is raised in the parent with its class and fields."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what libraries print must not pass for a reply
    logging.basicConfig(format="%(message)s")

    def reply(value: object) -> None:
        replies.write(pickle.dumps(value))
        replies.flush()

    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        try:
            with open_work(*pickle.load(sys.stdin.buffer)) as work:
                reply(None)
                while (request := pickle.load(sys.stdin.buffer)) is not None:
                    reply(work(*request))
        except EdgecapError as error:
            reply(error)
