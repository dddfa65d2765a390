"""Speaks in the background. It has no queue: a new sentence cuts off the one before."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.speech.outputs import Output
from edgecap_runtime.speech.voice import Voice
from edgecap_runtime.worker import Worker


@dataclass
class _Sentence:
    text: str
    on_start: Callable[[], None]
    over: threading.Event = field(default_factory=threading.Event)  # heard to the end, or cut off


class Speaker(Worker):
    def __init__(self, voice: Voice, output: Output, prepared: Iterable[str], last_words: str) -> None:
        """`prepared` sentences are rendered now, so that they can be played when all else is broken.

        So is `last_words`, which is played if the voice itself fails for good.
        """
        super().__init__()
        self._voice, self._output = voice, output
        self._prepared = {text: voice.render(text) for text in (*prepared, last_words)}
        self._last_words = last_words
        self._sentence: _Sentence | None = None
        self._wake = threading.Event()

    @property
    def speaking(self) -> bool:
        """Raises if speech has failed."""
        return not self.finished and self._sentence is not None and not self._sentence.over.is_set()

    def say(self, text: str, on_start: Callable[[], None]) -> None:
        self._replace(_Sentence(text, on_start))

    def stop(self) -> None:
        super().stop()
        self._replace(None)

    def _replace(self, sentence: _Sentence | None) -> None:
        previous, self._sentence = self._sentence, sentence
        if previous:
            previous.over.set()
        self._wake.set()

    def work(self) -> None:
        while not self.stopping.is_set():
            self._wake.wait()
            self._wake.clear()
            if (sentence := self._sentence) and not sentence.over.is_set():
                self._speak(sentence)

    def _speak(self, sentence: _Sentence) -> None:
        try:
            samples = self._prepared.get(sentence.text) or self._voice.render(sentence.text)
        except EdgecapError:
            self._output.play(self._prepared[self._last_words], self.stopping)
            raise
        if not sentence.over.is_set():
            sentence.on_start()
            self._output.play(samples, sentence.over)
            sentence.over.set()
