"""The child process that owns pyttsx3. It loads neither NumPy nor OpenCV."""

import os
import re
import threading
import time
import wave
from contextlib import nullcontext, suppress

import pyttsx3

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.child import serve

_ATTEMPTS = 3
_FINISH_TIMEOUT_S = 3.0
_FASTEST = 449  # at 450 espeak changes its method, and is slower than at 425
# espeak is still busy just after it ends a sentence or is given a rate, and pyttsx3 cancels what is begun then.
_SETTLE_S = 0.02


class Engine:
    def __init__(self, voice: str) -> None:
        try:
            self._engine = pyttsx3.init("espeak")
        except (OSError, RuntimeError, ValueError):
            raise EdgecapError("The speech engine does not work.", "Install it: sudo apt install espeak-ng") from None
        self._busy_at = 0.0
        self._finished = threading.Event()
        self._bad_voice = False
        self._engine.connect("finished-utterance", lambda **_: self._finished.set())
        self._engine.connect("error", self._on_error)
        self._engine.setProperty("voice", voice)
        self._engine.runAndWait()  # until its first run, pyttsx3 only queues what it is told
        self._voice = voice
        self._rate = 0
        self._file = os.memfd_create("speech")  # in memory: what the wearer hears is never stored

    def _on_error(self, exception: Exception, **_: object) -> None:
        self._bad_voice |= "voice" in str(exception).lower()

    def _check_voice(self) -> None:
        fix = "Choose an English voice, such as en or en-us, from `espeak-ng --voices=en`."
        if self._bad_voice:
            raise EdgecapError(f"There is no voice {self._voice!r}.", fix)
        # The voice in use is named by its file, such as gmw/en-us+f3 or mb/mb-us1.
        if not re.search(r"(?:^|/)(?:en\b|mb-(?:en|us)\d|mb-.*-en\b)", self._engine.getProperty("voice") or ""):
            raise EdgecapError(
                f"The voice {self._voice!r} is not an English one, and edgecap speaks only English.", fix
            )

    def render(self, text: str, rate: int) -> bytes:
        if not text:  # a check that this process is alive
            return b""
        if rate != self._rate:
            self._engine.setProperty("rate", min(rate, _FASTEST))
            self._rate = rate
            self._busy_at = time.monotonic()
        path = f"/proc/self/fd/{self._file}"
        for _ in range(_ATTEMPTS):
            time.sleep(max(0.0, self._busy_at + _SETTLE_S - time.monotonic()))
            os.ftruncate(self._file, 0)
            self._finished.clear()
            self._engine.save_to_file(text, path)
            self._engine.runAndWait()  # may return before the file is written
            self._finished.wait(_FINISH_TIMEOUT_S)
            self._busy_at = time.monotonic()
            self._check_voice()
            with suppress(EOFError, wave.Error), wave.open(path) as clip:
                if samples := clip.readframes(clip.getnframes()):
                    return samples
        raise EdgecapError("espeak-ng made no sound.", "Reinstall it: sudo apt install --reinstall espeak-ng")


if __name__ == "__main__":
    serve(lambda voice: nullcontext(Engine(voice).render))
