"""Single keys typed in the terminal that started edgecap."""

import os
import re
import select
import termios
import tty
from contextlib import suppress

from edgecap_runtime.controls import Post
from edgecap_runtime.settings import Command
from edgecap_runtime.system.worker import Worker

HELP = (
    "Keys: space describes now, t reads text, f finds the next target, r repeats, c recaps, "
    "p pauses or resumes, m changes how much is said, + and - change the speed, "
    "] and [ the volume, q stops."
)
_COMMANDS: dict[bytes, Command] = {
    b" ": "describe",
    b"t": "read",
    b"f": "find",
    b"c": "recap",
    b"m": "talk",
    b"r": "repeat",
    b"p": "pause",
    b"+": "faster",
    b"=": "faster",
    b"-": "slower",
    b"]": "louder",
    b"[": "quieter",
    b"q": "shutdown",
}
_STDIN, _POLL_S = 0, 0.05


def commands_in(typed: bytes) -> list[Command]:
    """Keys can arrive together. An arrow key or a function key means nothing, and nor does pasted text."""
    keys = re.findall(rb"(?s).", re.sub(rb"\x1b(?:\[+[0-9;]*|O)?.?", b"", typed).lower())
    commands = [_COMMANDS[key] for key in keys if key in _COMMANDS]
    return commands if len(keys) <= 2 or len(commands) == len(keys) else []


def has_terminal() -> bool:
    """Only in the foreground: a background job that touches its terminal is suspended."""
    try:
        return os.tcgetpgrp(_STDIN) == os.getpgrp()
    except OSError:
        return False


class Terminal(Worker):
    def __init__(self, post: Post) -> None:
        super().__init__()
        self._post = post

    def work(self) -> None:
        with suppress(OSError, termios.error):  # the terminal was closed
            before = termios.tcgetattr(_STDIN)
            try:
                tty.setcbreak(_STDIN, termios.TCSANOW)
                self._read_keys()
            finally:
                if has_terminal():
                    termios.tcsetattr(_STDIN, termios.TCSAFLUSH, before)

    def _read_keys(self) -> None:
        while not self.stopping.wait(0 if has_terminal() else _POLL_S):
            if has_terminal() and select.select([_STDIN], [], [], _POLL_S)[0]:
                if not (typed := os.read(_STDIN, 4096)):
                    return
                for command in commands_in(typed):
                    self._post("down")
                    self._post(command)
