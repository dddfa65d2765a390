"""The child process that owns pyttsx3. It runs as a script, so that it loads neither NumPy nor OpenCV.

Arguments: voice, volume. For each JSON line [text, rate] on stdin, it writes a line of JSON on stdout:
{"samples": base64} or {"error": text}. It ends when stdin closes.
"""

import base64
import json
import os
import sys
import threading
import time
import wave
from contextlib import suppress

import pyttsx3

_ATTEMPTS = 3
_FINISH_TIMEOUT_S = 3.0
# espeak is still busy just after it reports the end, and pyttsx3 cancels a sentence begun in that moment.
_SETTLE_S = 0.02


class Engine:
    def __init__(self, voice: str, volume: float) -> None:
        self._engine = pyttsx3.init("espeak")
        self._finished = threading.Event()
        self._bad_voice = False
        self._engine.connect("finished-utterance", lambda **_: self._finished.set())
        self._engine.connect("error", self._on_error)
        self._engine.setProperty("voice", voice)
        self._engine.setProperty("volume", volume)
        self._voice = voice
        self._file = os.memfd_create("speech")  # in memory: what the wearer hears is never stored

    def _on_error(self, exception: Exception, **_: object) -> None:
        self._bad_voice |= "voice" in str(exception).lower()

    def render(self, text: str, rate: int) -> dict[str, str]:
        self._engine.setProperty("rate", rate)
        path = f"/proc/self/fd/{self._file}"
        for _ in range(_ATTEMPTS):
            os.ftruncate(self._file, 0)
            self._finished.clear()
            self._engine.save_to_file(text, path)
            self._engine.runAndWait()  # may return before the file is written
            self._finished.wait(_FINISH_TIMEOUT_S)
            if self._bad_voice:
                return {"error": f"There is no voice {self._voice!r}. Choose a file from `espeak-ng --voices=en`."}
            with suppress(EOFError, wave.Error), wave.open(path) as clip:
                if samples := clip.readframes(clip.getnframes()):
                    return {"samples": base64.b64encode(samples).decode()}
            time.sleep(_SETTLE_S)
        return {"error": "espeak-ng made no sound. Reinstall it: sudo apt install --reinstall espeak-ng"}


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # pyttsx3 prints to stdout
    engine = Engine(sys.argv[1], float(sys.argv[2]))
    for line in sys.stdin:
        print(json.dumps(engine.render(*json.loads(line))), file=replies, flush=True)
        time.sleep(_SETTLE_S)


if __name__ == "__main__":
    main()
