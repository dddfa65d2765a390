"""One of Piper's voices. Piper runs in a child process."""

import re
import textwrap
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech import FindSpeechModel
from edgecap_runtime.system.child import Child

VOICE_FILE = "voice.onnx"  # in a downloaded voice's folder
_DEADLINE_S, _CHECK_DEADLINE_S = 5.0, 2.0
_LONGEST_PIECE, _CHARACTERS_A_WORD_A_MINUTE = 90, 0.36  # a piece lasts up to about four seconds


class VoiceFailedError(EdgecapError):
    """Piper or its voice is missing, or has crashed or hung. The standard voice can go on."""


class NaturalVoice:
    def __init__(
        self, settings: SpeechSettings, threads: int | None, find_model: FindSpeechModel, may_download: bool = True
    ) -> None:
        """Returns once the voice is loaded."""
        name, self._rate = settings.voice, settings.rate
        is_file = name.endswith(".onnx")
        if not is_file and not name.startswith("en_"):
            raise EdgecapError(
                f"The voice {name!r} is not an English one, and edgecap speaks only English.",
                "Choose an English voice, such as en_US-ljspeech-medium.",
            )
        self._asker = ThreadPoolExecutor(1)  # it alone uses the engine
        with _failing():
            file = Path(name).expanduser().absolute() if is_file else find_model(name, may_download) / VOICE_FILE
            self._engine = Child("Piper", "edgecap_runtime.speech.piper_process", file, threads, quiet=True)
            self._engine.start()

    def pieces(self, text: str, rate: int | None = None) -> Iterator[bytes]:
        """Piper renders a whole text before any of it can be played, so a long one is cut up.

        The next piece is rendered while the caller plays this one.
        """
        rate = rate or self._rate
        coming: Future[bytes] | None = None
        for piece in _cut(text, min(_LONGEST_PIECE, round(rate * _CHARACTERS_A_WORD_A_MINUTE))):
            samples = coming.result() if coming else None
            coming = self._asker.submit(self._render, _DEADLINE_S, piece, rate)
            if samples is not None:
                yield samples
        if coming:
            yield coming.result()

    def check(self) -> None:
        self._asker.submit(self._render, _CHECK_DEADLINE_S, "", self._rate).result()

    def close(self) -> None:
        self._engine.interrupt()  # it has nothing to tidy up
        self._engine.close()

    def _render(self, deadline_s: float, text: str, rate: int) -> bytes:
        with _failing():
            return self._engine.ask(deadline_s, text, rate)


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except EdgecapError as error:
        raise VoiceFailedError(*error.args) from None


def _cut(text: str, longest: int) -> Iterator[str]:
    """At the ends of sentences, then of clauses, and between words only where it must."""
    for sentence in re.split(r"(?<=[.!?])\s+", text.strip()):
        if len(sentence) <= longest:
            yield sentence
            continue
        for clause in re.split(r"(?<=[,;:])\s+", sentence):
            parts = -(-len(clause) // longest)
            yield from textwrap.wrap(clause, min(longest, len(clause) // parts + 10), break_on_hyphens=False)
