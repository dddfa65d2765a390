"""Runs an exported SmolVLM. A photo is encoded and prefilled once, apart from the questions about it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.backends.onnxruntime import open_session
from edgecap_runtime.model.vlm_folder import DECODER, ENCODER, TABLE, TOKENISER

# The chat template that the model was trained with.
_BEFORE_IMAGE = "<|im_start|>User:<fake_token_around_image><global-img>"
_AFTER_IMAGE = "<fake_token_around_image>"
_END_OF_TURN = "<end_of_utterance>"
_BEFORE_ANSWER = "\nAssistant:"


class State(NamedTuple):
    """The decoder after some tokens. It is never written to, so several answers may go on from one."""

    log_probs: Floats  # of the next token, [vocabulary]
    cache: list[Floats]  # each block's keys and values, [tokens so far, key heads, head width]


class Token(NamedTuple):
    id: int
    log_prob: float


class Template:
    """The tokens around a photo and a question."""

    def __init__(self, file: Path) -> None:
        self._tokeniser = Tokenizer.from_file(str(file))
        self.before_image = self.encode(_BEFORE_IMAGE)
        self.after_image = self.encode(_AFTER_IMAGE)
        (self.end_of_turn,) = self.encode(_END_OF_TURN)
        self._tokeniser.encode_special_tokens = True  # from here on, a question that spells one is only text

    def encode(self, text: str) -> list[int]:
        return self._tokeniser.encode(text, add_special_tokens=False).ids

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokeniser.decode(tokens)

    def question(self, words: str, opening: str = "") -> list[int]:
        """The answer is made to begin with `opening`."""
        return [*self.encode(words), self.end_of_turn, *self.encode(f"{_BEFORE_ANSWER} {opening}".rstrip(" "))]

    def spellings(self, count: int) -> list[str]:
        return self._tokeniser.decode_batch([[token] for token in range(count)], skip_special_tokens=False)


class VisionLanguageModel:
    """Any number of threads may use one."""

    def __init__(self, folder: Path, threads: int | None = None) -> None:
        self._decoder = open_session(folder / DECODER, threads, plans_memory=False)
        self._encoder = open_session(folder / ENCODER, threads, plans_memory=False)
        self._table = open_session(folder / TABLE, threads=1)
        self.template = Template(folder / TOKENISER)
        self.tile_px: int = self._encoder.get_inputs()[0].shape[1]
        self.vocabulary_size: int = self._decoder.get_outputs()[0].shape[0]
        inputs = self._decoder.get_inputs()
        self._input_names = [each.name for each in inputs]
        self._empty_cache = [np.zeros((0, *each.shape[1:]), np.float32) for each in inputs[1:]]

    def encode(self, frame: Pixels) -> Floats:
        """The whole frame, squashed to one tile, as [image tokens, width]."""
        return self._encoder.run(None, {"pixels": preprocess(frame, self.tile_px)[np.newaxis]})[0]

    def prefill(self, image: Floats) -> State:
        before = self._embed(self.template.before_image)
        after = self._embed(self.template.after_image)
        return self._advance(np.concatenate([before, image, after]), self._empty_cache)

    def read(self, state: State, tokens: Sequence[int]) -> State:
        return self._advance(self._embed(tokens), state.cache)

    def generate(
        self, state: State, max_tokens: int, choose: Callable[[Floats, int], int] | None = None
    ) -> Iterator[Token]:
        """Greedy, unless `choose` picks from the log-probabilities at each step. The end of the turn is yielded too."""
        for step in range(max_tokens):
            chosen = choose(state.log_probs, step) if choose else int(state.log_probs.argmax())
            yield Token(chosen, float(state.log_probs[chosen]))
            if chosen == self.template.end_of_turn or step == max_tokens - 1:
                return
            state = self.read(state, [chosen])

    def _embed(self, tokens: Sequence[int]) -> Floats:
        return self._table.run(None, {"tokens": np.array(tokens, np.int64)})[0]

    def _advance(self, embeddings: Floats, cache: list[Floats]) -> State:
        log_probs, *longer = self._decoder.run(None, dict(zip(self._input_names, (embeddings, *cache), strict=True)))
        return State(log_probs, longer)
