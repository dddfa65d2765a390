"""Beam search: one loop for every backend."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from edgecap_runtime.language.en.words import QUALIFIERS
from edgecap_runtime.model.backends import Floats, Stepper
from edgecap_runtime.model.vocabulary import SPECIAL_TOKENS, Vocabulary
from edgecap_runtime.settings import DEFAULT_BEAM, MAX_BEAM

# Sentences are ranked by score / length ** this. At 0, the shortest sentence nearly always wins.
_LENGTH_EXPONENT = 0.7
Reranker = Callable[[Sequence[int]], float]  # how well a sentence's words fit the photo
# Chosen on validation photos.
_RERANK_WEIGHT = 5.0
_NEAR_MISS = 3.0  # in nats
_MOST_RERANKED = 5
_RERANKED_WITHIN = 0.35  # of the best rank. Chosen likewise: a sentence that is further behind hardly ever wins


class Hypothesis(NamedTuple):
    words: tuple[int, ...] = ()
    score: float = -math.inf
    attention: tuple[Floats, ...] = ()  # [regions] for each word

    @property
    def fluency(self) -> float:
        """The mean log-probability of the words and the end."""
        return self.score / (len(self.words) + 1)


def beam_search(
    backend: Stepper,
    vocabulary: Vocabulary,
    width: int = DEFAULT_BEAM,
    allows: Callable[[tuple[int, ...]], bool] = bool,
    reranker: Reranker | None = None,
    length_exponent: float = _LENGTH_EXPONENT,
) -> Hypothesis:
    """The best whole sentence about the image that `backend` has encoded; no words if there is none.

    If no beam chooses to end within the limit, the answer is the prefix after which an end was likeliest.
    `allows` may rule sentences out, and `reranker` has a say among those that came close.
    """

    def rank(hypothesis: Hypothesis) -> float:
        return hypothesis.score / (len(hypothesis.words) + 1) ** length_exponent

    width = min(width, MAX_BEAM, len(vocabulary) - len(SPECIAL_TOKENS))
    beams = [Hypothesis(score=0.0)]
    finished = cut_short = Hypothesis()
    likeliest_end = -math.inf
    close: list[Hypothesis] = []
    for _ in range(vocabulary.max_tokens + 1):
        step = backend.step(width)
        for (words, score, attention), end_score in zip(beams, step.end_scores, strict=True):
            if not (words and vocabulary.can_end_after(words[-1])):
                continue
            # The reranker likes a colour that it sees, and would stop at "in front of a red".
            margin = _NEAR_MISS if reranker and vocabulary.words[words[-1]] not in QUALIFIERS else 0
            is_close = end_score >= step.scores[-1] - margin
            is_likeliest = not finished.words and end_score - score > likeliest_end
            if (is_close or is_likeliest) and allows(words):  # last, since it costs the most
                ended = Hypothesis(words, end_score, attention)
                if end_score >= step.scores[-1] and rank(ended) > rank(finished):
                    finished = ended
                if is_close:
                    close.append(ended)
                if is_likeliest:
                    cut_short = ended
                    likeliest_end = end_score - score
        beams = [
            Hypothesis((*beams[parent].words, word), score, (*beams[parent].attention, step.attention[parent]))
            for word, parent, score in zip(step.words, step.parents, step.scores, strict=True)
        ]
        if rank(finished) >= rank(beams[0]):
            break
    if reranker and finished.words:
        first, *others = sorted(close, key=rank, reverse=True)[:_MOST_RERANKED]
        if others := [each for each in others if rank(each) >= rank(first) - _RERANKED_WITHIN]:
            return max([first, *others], key=lambda each: rank(each) + _RERANK_WEIGHT * reranker(each.words))
        return first
    return finished if finished.words else cut_short
