"""Understands one request, typed or spoken. The running program does so in a child process."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages
from edgecap_runtime.listening import LONGEST_TEXT, MATCHER, RECOGNISER
from edgecap_runtime.listening.matcher import Matcher, match_exactly
from edgecap_runtime.listening.sound import LONGEST_S, around, speech_span, without_words
from edgecap_runtime.listening.wav import read_wav
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.speech import FindSpeechModel


def understand(text: str, find_model: FindSpeechModel) -> Intent:
    """The commonest wordings need no model."""
    if len(text) > LONGEST_TEXT:
        raise PhraseError(f"That request has over {LONGEST_TEXT} characters.", "Ask in a few words.")
    return match_exactly(text) or Matcher(find_model(MATCHER)).match(text)


def understand_wav(
    path: Path, find_model: FindSpeechModel, threads: int | None = None, names: Sequence[str] = ()
) -> Intent:
    """`names` are those of the wearer's own things. Raises a PhraseError for silence, noise or too much speech."""
    samples = read_wav(path)
    if span := speech_span(samples):
        if span[1] - span[0] > LONGEST_S:
            raise PhraseError(messages.REQUEST_TOO_LONG.text, f"A request may last {LONGEST_S:.0f} seconds.")
        interpreter = Interpreter(threads)
        for name in (MATCHER, RECOGNISER):
            interpreter.load(name, find_model(name))
        if (intent := interpreter.hear(around(samples, span), names)).text:
            return intent
    raise PhraseError(without_words(samples).text)


class Interpreter:
    def __init__(self, threads: int | None = None) -> None:
        self._threads = threads
        self.loaded: set[str] = set()

    def load(self, name: str, folder: Path) -> None:
        """MATCHER, and for speech RECOGNISER too."""
        if name == MATCHER:
            self._matcher = Matcher(folder)
        else:
            from edgecap_runtime.listening.recogniser import Recogniser  # a typed request does without CTranslate2

            self._recogniser = Recogniser(folder, self._threads)
        self.loaded.add(name)

    def match(self, text: str) -> Intent:
        return self._matcher.match(text)

    def hear(self, samples: Floats, names: Sequence[str] = ()) -> Intent:
        """Its text is empty if there are no words."""
        intent = self._matcher.choose(self._recogniser.transcribe(samples, names), names)
        parts = tuple(replace(part, is_spoken=True) for part in intent.parts)
        return replace(intent, parts=parts, is_spoken=True)
