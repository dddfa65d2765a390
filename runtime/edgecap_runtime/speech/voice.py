"""Renders text to samples, in a child process."""

from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.system.child import Child

SAMPLE_RATE, SAMPLE_BYTES = 22050, 2  # mono, signed, little-endian: all that pyttsx3 writes
_DEADLINE_S = 4.0


def duration_s(samples: bytes) -> float:
    return len(samples) / (SAMPLE_RATE * SAMPLE_BYTES)


class Voice:
    def __init__(self, settings: SpeechSettings) -> None:
        module = "edgecap_runtime.speech.engine_process"
        self._engine = Child("The speech engine", module, settings.voice, settings.volume, quiet=True)
        self._rate = settings.rate

    def render(self, text: str, rate: int | None = None) -> bytes:
        return self._engine.ask(_DEADLINE_S, text, rate or self._rate)

    def close(self) -> None:
        self._engine.close()
