"""The engine that answers open questions. It keeps the last photo prefilled, for the next question about it."""

import math
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.language.en import open_questions
from edgecap_runtime.model.vlm_folder import VLM
from edgecap_runtime.vlm.confidence import Guess
from edgecap_runtime.vlm.model import State, VisionLanguageModel

_ANSWER_TOKENS = 12
_SENTENCE_TOKENS = 20


class _Prefilled(NamedTuple):
    frame: Pixels
    state: State


class Answerer:
    """Any number of threads may use one."""

    def __init__(self, folder: Path, threads: int | None = None) -> None:
        VLM.open(folder)  # damaged weights would still give words
        self._model = VisionLanguageModel(folder, threads)
        self._own = threading.local()

    def prefill(self, frame: Pixels) -> State:
        """Nearly all of a question's work, and it needs none of the words."""
        last: _Prefilled | None = getattr(self._own, "last", None)
        if not (last and np.array_equal(last.frame, frame)):
            last = _Prefilled(frame.copy(), self._model.prefill(self._model.encode(frame)))
            self._own.last = last
        return last.state

    def guess(self, frame: Pixels, question: str) -> Guess:
        """The model's own short answer, which nothing has checked."""
        template = self._model.template
        prompt = open_questions.BRIEFLY.format(open_questions.as_asked(question))
        asked = self._model.read(self.prefill(frame), template.question(prompt))
        tokens = list(self._model.generate(asked, _ANSWER_TOKENS))
        if tokens[-1].id != template.end_of_turn:
            return Guess("", 0.0)
        text = template.decode([token.id for token in tokens]).strip()
        return Guess(text, math.exp(sum(token.log_prob for token in tokens)))

    def sentence(self, frame: Pixels, prompt: open_questions.Prompt) -> str:
        """Without its opening. Nothing has checked it."""
        template = self._model.template
        asked = self._model.read(self.prefill(frame), template.question(prompt.question, prompt.opening))
        ids = []
        for token in self._model.generate(asked, _SENTENCE_TOKENS):
            ids.append(token.id)
            if "." in template.decode([token.id]):
                break
        return template.decode(ids).strip()
