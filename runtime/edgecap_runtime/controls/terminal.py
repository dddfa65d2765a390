"""Single keys and requests typed in the terminal that started edgecap."""

import codecs
import os
import re
import select
import sys
import termios
import tty
from contextlib import suppress

from edgecap_runtime.controls import Post, Typed
from edgecap_runtime.settings import Command
from edgecap_runtime.system.worker import Worker

HELP = (
    "Keys: v listens, Enter or / opens a line to type a request, h speaks the help, space describes now, "
    "t reads text, f finds the next target, r repeats, c recaps, "
    "p pauses or resumes, m changes how much is said, + and - change the speed, "
    "] and [ the volume, q stops."
)
_COMMANDS: dict[bytes, Command] = {
    b"v": "listen",
    b"h": "help",
    b"?": "help",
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
_STDIN = 0
_POLL_S = 0.05
_ESCAPE_SEQUENCE = rb"\x1b(?:\[+[0-9;]*|O)?.?"
_PROMPT = "Ask: "


def commands_in(typed: bytes) -> list[Command]:
    """Keys can arrive together. An arrow key or a function key means nothing, and nor does pasted text."""
    keys = re.findall(rb"(?s).", re.sub(_ESCAPE_SEQUENCE, b"", typed).lower())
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
        self._line: str | None = None  # of a request, while one is being typed
        self._decoder = codecs.getincrementaldecoder("utf-8")("ignore")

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
                self.on_typed(typed)

    def on_typed(self, typed: bytes) -> None:
        if self._line is None and typed[:1] in b"/\r\n":
            self._line = ""
            typed = typed[1:]
            self._post("down")
            _echo(_PROMPT)
        if self._line is not None:
            self._edit(self._line, typed)
            return
        for command in commands_in(typed):
            self._post("down")
            self._post(command)
            if command == "listen":
                self._post("up")

    def _edit(self, line: str, typed: bytes) -> None:
        """Enter sends the line, and Escape drops it. The rest of a paste is dropped, or it would pass for keys."""
        if typed == b"\x1b":
            line = ""
            typed = b"\n"
        for character in self._decoder.decode(re.sub(_ESCAPE_SEQUENCE, b"", typed)):
            if character in "\r\n":
                self._line = None
                _echo("\n")
                if line.strip():
                    self._post("down")
                    self._post(Typed(line.strip()))
                return
            if character in "\b\x7f":
                if line:
                    _echo("\b \b")
                line = line[:-1]
            elif character.isprintable():
                _echo(character)
                line += character
        self._line = line


def _echo(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
