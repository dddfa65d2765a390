"""Renders text to samples in a child process, because a hung or crashed native call can only be killed."""

import base64
import json
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import SpeechSettings

SAMPLE_RATE, SAMPLE_BYTES = 22050, 2  # mono, signed, little-endian: all that pyttsx3 writes
_DEADLINE_S = 10.0


def duration_s(samples: bytes) -> float:
    return len(samples) / (SAMPLE_RATE * SAMPLE_BYTES)


class Voice:
    def __init__(self, settings: SpeechSettings) -> None:
        script = Path(__file__).with_name("engine_process.py")
        self._command = [sys.executable, str(script), settings.voice, str(settings.volume)]
        self._rate = settings.rate
        self._closed = False
        self._process = self._start()

    def render(self, text: str, rate: int | None = None) -> bytes:
        request = json.dumps([text, rate or self._rate]).encode() + b"\n"
        reply = self._ask(request)
        if not reply and not self._closed:
            self._kill()
            self._process = self._start()
            reply = self._ask(request)
        if not reply:
            raise EdgecapError("The speech engine does not work. Install it: sudo apt install espeak-ng")
        answer = json.loads(reply)
        if "error" in answer:
            raise EdgecapError(answer["error"])
        return base64.b64decode(answer["samples"])

    def close(self) -> None:
        self._closed = True
        self._kill()

    def _start(self) -> subprocess.Popen[bytes]:
        # In its own session, so that a Ctrl-C reaches us alone and we choose the order of stopping.
        pipe = subprocess.PIPE
        return subprocess.Popen(
            self._command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
        )

    def _ask(self, request: bytes) -> bytes:
        """The child's reply, or nothing if it died or hung."""
        process = self._process
        assert process.stdin and process.stdout
        watchdog = threading.Timer(_DEADLINE_S, process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            process.stdin.write(request)
            process.stdin.flush()
            reply = process.stdout.readline()
        except BrokenPipeError:
            return b""
        finally:
            watchdog.cancel()
        return reply if reply.endswith(b"\n") else b""

    def _kill(self) -> None:
        with suppress(BrokenPipeError), self._process:  # leaving closes the pipes and waits
            self._process.kill()
