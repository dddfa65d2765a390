"""Work in a child process, because a hung or crashed native call can only be mended by killing it."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from edgecap_runtime.errors import EdgecapError

_START_DEADLINE_S = 60.0
_EXIT_S = 0.3


class ChildFailedError(EdgecapError):
    """It died or hung. The next request starts another."""


class Child:
    """The other end of `serve` in `module`. One thread may ask, and any thread may interrupt or close."""

    def __init__(self, name: str, module: str, *arguments: object, quiet: bool = False) -> None:
        self._name, self._module, self._arguments, self._quiet = name, module, arguments, quiet
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def start(self) -> None:
        """Returns once it is ready. Raises if the last one has died unnoticed."""
        if self._process and self._process.poll() is not None:
            raise self._failure(self._process)
        if self._process is None:
            if self._closed:
                raise ChildFailedError(f"{self._name} has been closed.")
            # Its own session, so that Ctrl-C reaches us alone. `-m` imports from the working folder, so not the user's.
            self._process = subprocess.Popen(
                [sys.executable, "-m", self._module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL if self._quiet else None,
                cwd="/",
                start_new_session=True,
            )
            self._exchange(self._process, self._arguments, _START_DEADLINE_S)

    def ask(self, deadline_s: float, *request: object) -> Any:
        self.start()
        if not (process := self._process):
            raise ChildFailedError(f"{self._name} has been closed.")
        return self._exchange(process, request, deadline_s)

    def interrupt(self) -> None:
        if (process := self._process) and process.returncode is None:
            _kill(process)

    def rest(self) -> None:
        """End the process, and give its memory back."""
        process, self._process = self._process, None
        if process and process.stdin and process.stdout:
            os.set_blocking(process.stdin.fileno(), False)
            with suppress(OSError, subprocess.TimeoutExpired):
                os.write(process.stdin.fileno(), pickle.dumps(None))  # not `close`, which waits for a blocked writer
                process.wait(_EXIT_S)
            _kill(process)
            with suppress(OSError), process:  # leaving closes the pipes and waits
                pass

    def close(self) -> None:
        self._closed = True
        self.rest()

    def _exchange(self, process: subprocess.Popen[bytes], request: object, deadline_s: float) -> Any:
        assert process.stdin and process.stdout
        watchdog = threading.Timer(deadline_s, _kill, [process])
        watchdog.daemon = True
        watchdog.start()
        try:
            process.stdin.write(pickle.dumps(request))
            process.stdin.flush()
            reply = pickle.load(process.stdout)  # from our own child
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            raise self._failure(process) from None
        finally:
            watchdog.cancel()
        if isinstance(reply, EdgecapError):  # its last
            self.rest()
            raise reply
        return reply

    def _failure(self, process: subprocess.Popen[bytes]) -> ChildFailedError:
        self.rest()
        ending = "hung or was killed" if process.returncode == -signal.SIGKILL else "crashed"
        return ChildFailedError(f"{self._name} {ending}.", "If that goes on, run `edgecap doctor`.")


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)  # the group, so that its own children go too


def serve(open_work: Callable[..., AbstractContextManager[Callable[..., object]]]) -> None:
    """The child's main. It ends when it is told to, or when its parent is gone."""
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
            reply(EdgecapError(str(error)))
