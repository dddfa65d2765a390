"""One of Piper's voices. Piper runs in a child process."""

import re
import textwrap
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech import FindSpeechModel
from edgecap_runtime.system.on_demand import OnDemand

if TYPE_CHECKING:
    from edgecap_runtime.speech.piper import Piper

VOICE_FILE = "voice.onnx"  # in a downloaded voice's folder
_DEADLINE_S = 5.0
_CHECK_DEADLINE_S = 2.0
# A piece lasts up to about four seconds.
_LONGEST_PIECE = 90
_CHARACTERS_A_WORD_A_MINUTE = 0.36


class VoiceFailedError(EdgecapError):
    """Piper or its voice is missing, or has crashed or hung. The standard voice can go on."""


class NaturalVoice:
    def __init__(
        self, settings: SpeechSettings, threads: int | None, find_model: FindSpeechModel, may_download: bool = True
    ) -> None:
        """Returns once the voice is loaded."""
        name = settings.voice
        self._rate = settings.rate
        is_file = name.endswith(".onnx")
        if not is_file and not name.startswith("en_"):
            raise EdgecapError(
                f"The voice {name!r} is not an English one, and edgecap speaks only English.",
                "Choose an English voice, such as en_US-ljspeech-medium.",
            )
        with _failing():
            file = Path(name).expanduser().absolute() if is_file else find_model(name, may_download) / VOICE_FILE
            self._piper = OnDemand("Piper", partial(_open_piper, file, threads), quiet=True)
            try:
                self._piper.start().result()
            except BaseException:
                self.close()
                raise

    def pieces(self, text: str, rate: int | None = None) -> Iterator[bytes]:
        """Piper renders a whole text before any of it can be played, so a long one is cut up.

        The next piece is rendered while the caller plays this one.
        """
        rate = rate or self._rate
        coming: Future[bytes] | None = None
        with _failing():
            for piece in _cut(text, min(_LONGEST_PIECE, round(rate * _CHARACTERS_A_WORD_A_MINUTE))):
                samples = coming.result() if coming else None
                coming = self._piper.submit(partial(_render, piece, rate), _DEADLINE_S)
                if samples is not None:
                    yield samples
            if coming:
                yield coming.result()

    def check(self) -> None:
        with _failing():
            self._piper.submit(partial(_render, "", self._rate), _CHECK_DEADLINE_S).result()

    def close(self) -> None:
        self._piper.close()


def _open_piper(file: Path, threads: int | None) -> "Piper":
    from edgecap_runtime.speech.piper import Piper

    return Piper(file, threads)


def _render(text: str, rate: int, piper: "Piper") -> bytes:
    return piper.render(text, rate)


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
