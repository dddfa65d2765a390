"""Constrained decoding: which words a spoken sentence may use, and how it is spelled."""

import itertools
from collections.abc import Sequence

import numpy as np

from edgecap_runtime.model import words as known
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.heads.presence import LIKELY, PERSON_FROM, Detections
from edgecap_runtime.model.lexicon import PEOPLE, PERSON, Lexicon
from edgecap_runtime.model.vocabulary import QUALIFIERS, Vocabulary, indefinite_article

_BANNED, _UNCHECKED = -30.0, -1.0  # logit biases
_NEUTRAL = {word: neutral for neutral, words in known.GENDERED.items() for word in words}


def claims_safety(words: Sequence[str]) -> bool:
    """Beside a signal every such colour counts, since "a red bus at a light" is one slip from being misheard."""
    used = set(words)
    figure = any(
        a in ("red", "green") and b in ("man", "person", "figure", "hand") for a, b in itertools.pairwise(words)
    )
    signal = used & known.SIGNALS and used & known.SIGNAL_STATES
    return bool(figure or signal or used & {"safe", "safely"} or (used & known.WAYS and used & known.ALL_CLEAR))


def spell(words: Sequence[str], gendered: bool = False) -> str:
    """Word for word: "person" for a guessed gender, and "a" or "an" as the next word needs."""
    said = list(words) if gendered else [_NEUTRAL.get(word, word) for word in words]
    return " ".join(
        indefinite_article(after) if word in ("a", "an") and after else word
        for word, after in zip(said, [*said[1:], ""], strict=False)
    )


class Constraints:
    """The logit bias keeps the beams off words that the view does not support. `allows` then judges whole sentences."""

    def __init__(self, lexicon: Lexicon, vocabulary: Vocabulary, checks_every_word: bool) -> None:
        """A model without an open vocabulary cannot check every word. It may use the others, in a hedged sentence."""
        self._lexicon, self._checks_every_word = lexicon, checks_every_word
        ids = {word: index for index, word in enumerate(vocabulary.words)}
        column = {name: index for index, name in enumerate(lexicon.things)}
        pairs = {
            (ids[word], column[name])
            for phrase, name in lexicon.by_phrase.items()
            if all(word in ids for word in phrase) and not known.NEVER_SAID.issuperset(phrase)
            for word in phrase
        }
        self._words, self._columns = np.array(sorted(pairs), np.int64).reshape(-1, 2).T
        self._needed = np.array([PERSON_FROM if lexicon.names_a_person([name]) else LIKELY for name in lexicon.things])
        alone = {phrase[0] for phrase in lexicon.by_phrase if len(phrase) == 1}
        free = known.FUNCTION_WORDS.union(*known.IDIOMS) - {"couple"}

        def bias(word: str) -> float:
            return 0 if word in free else _UNCHECKED if word not in alone and self._may_go_unchecked(word) else _BANNED

        self._unsupported = np.array(list(map(bias, vocabulary.words)), np.float32)

    def logit_bias(self, detections: Detections) -> Floats:
        bias = self._unsupported.copy()
        bias[self._words[(detections.by_column >= self._needed)[self._columns]]] = 0
        return bias

    def allows(self, words: Sequence[str], detections: Detections) -> bool:
        lexicon, parts = self._lexicon, list(self._lexicon.parse(words))
        names = [name for _, _, name in parts if name]
        if claims_safety(words) or not known.NEVER_SAID_PHRASES.isdisjoint(itertools.pairwise(words)):
            return False
        for start, end, name in parts:
            if name != "" and known.NEVER_SAID.issuperset(words[start:end]):
                return False
            if not (detections.supports(name) if name else name == "" or self._may_go_unchecked(words[start])):
                return False
        # "A building with a building", or "a man and a woman", which would be spoken as "a person and a person".
        content = [word for start, end, name in parts if name != "" for word in spell(words[start:end]).split()[-1:]]
        if len(set(content)) < len(content) or len(set(names)) < len(names) or {PERSON, PEOPLE} <= set(names):
            return False
        last = parts[-1][2]
        if last == "" or words[-1] in QUALIFIERS:
            return words[-1] in known.ENDINGS and len(content) > 0
        return not (last and lexicon.things[last].modifier)

    def _may_go_unchecked(self, word: str) -> bool:
        """An action is left out unless it is checked."""
        is_action = word.endswith("ing") and word != "holding"
        return not (self._checks_every_word or word in known.NEVER_SAID or is_action)
