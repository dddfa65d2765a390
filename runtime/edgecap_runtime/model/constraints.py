"""Constrained decoding: which words a spoken sentence may use."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from edgecap_runtime.language.en import words as known
from edgecap_runtime.language.en.spelling import is_plural, spell
from edgecap_runtime.language.en.words import QUALIFIERS
from edgecap_runtime.model.backends import Backend, Floats, Step, Stepper
from edgecap_runtime.model.beam_search import Hypothesis, beam_search
from edgecap_runtime.model.heads.presence import LIKELY, PERSON_FROM, Detections
from edgecap_runtime.model.lexicon import ANIMAL, PEOPLE, PERSON, Lexicon
from edgecap_runtime.model.steering import BANNED_BIAS, steered
from edgecap_runtime.model.vocabulary import Vocabulary
from edgecap_runtime.safety import claims_safety

_Part = tuple[int, int, str | None]  # as `Lexicon.parse` gives them
_UNCHECKED = -1.0  # a logit bias
_FLUENT_FROM = -1.5  # a sentence's mean log-probability
_MOST_SEARCHES = 3
_MOST_SURPRISE = 6.5  # in nats, chosen on validation photos
_INDEFINITE = (("a",), ("an",))


class Constraints:
    """The logit bias keeps the beams off words that the view does not support. `allows` then judges whole sentences."""

    def __init__(self, lexicon: Lexicon, vocabulary: Vocabulary, checks_every_word: bool) -> None:
        """A model without an open vocabulary cannot check every word. It may use the others, in a hedged sentence."""
        self._lexicon = lexicon
        self._vocabulary = vocabulary
        self._checks_every_word = checks_every_word
        ids = {word: index for index, word in enumerate(vocabulary.words)}
        pairs = {
            (ids[word], lexicon.columns[name])
            for phrase, name in lexicon.by_phrase.items()
            if all(word in ids for word in phrase) and not known.NEVER_SAID.issuperset(phrase)
            for word in phrase
        }
        self._words, self._columns = np.array(sorted(pairs), np.int64).reshape(-1, 2).T
        self._needed = np.array([PERSON_FROM if lexicon.names_a_person([name]) else LIKELY for name in lexicon.things])
        alone = {phrase[0] for phrase in lexicon.by_phrase if len(phrase) == 1}
        free = known.FUNCTION_WORDS.union(*known.IDIOMS - known.FILLERS) - {"couple"}
        # What a word rules out for the rest of its sentence: itself, and the other words for its thing.
        spends = {word: word for word in vocabulary.words if word not in free}
        spends |= {word: f"the thing {lexicon.by_phrase[(word,)]}" for word in alone & ids.keys()}
        numbers = {group: number for number, group in enumerate(spends.values(), start=1)}
        self._groups = np.array([numbers[spends[word]] if word in spends else 0 for word in vocabulary.words], np.int32)

        def bias(word: str) -> float:
            if word in free:
                return 0
            return _UNCHECKED if word not in alone and self._may_go_unchecked(word) else BANNED_BIAS

        self._unsupported = np.array(list(map(bias, vocabulary.words)), np.float32)

    def search(self, backend: Backend, detections: Detections, beam: int) -> Hypothesis:
        """The best sentence that may be spoken of the image that `backend` has encoded.

        A word that is let in for one name can draw every beam to another use, as "cutting" does where there is a
        cutting board. If that leaves no fluent sentence, the search starts again without the word.
        """
        bias = self.logit_bias(detections)
        best = Hypothesis()
        for attempt in range(_MOST_SEARCHES):
            if attempt:
                backend.restart()
            found, leader = self._search_once(backend, bias, detections, beam)
            best = max(best, found, key=lambda each: each.fluency)
            if best.fluency >= _FLUENT_FROM:
                break
            words = self._words_of(leader)
            if (culprit := self._first_unsupported(words, self._lexicon.parse(words), detections)) is None:
                break
            bias[leader[culprit]] = BANNED_BIAS
        return best

    def _search_once(
        self, backend: Backend, bias: Floats, detections: Detections, beam: int
    ) -> tuple[Hypothesis, tuple[int, ...]]:
        """Also gives the words of the best beam, which may not be allowed."""
        stepper = _Surprises(steered(backend, bias, self._groups))

        def allows(ids: tuple[int, ...]) -> bool:
            return stepper.makes_sense(ids) and self.allows(self._words_of(ids), detections)

        return beam_search(stepper, self._vocabulary, beam, allows), stepper.beams[0]

    def _words_of(self, ids: Sequence[int]) -> list[str]:
        return [self._vocabulary.words[each] for each in ids]

    def logit_bias(self, detections: Detections) -> Floats:
        bias = self._unsupported.copy()
        bias[self._words[(detections.by_column >= self._needed)[self._columns]]] = 0
        return bias

    def allows(self, words: Sequence[str], detections: Detections) -> bool:
        lexicon = self._lexicon
        parts = list(lexicon.parse(words))
        names = [name for _, _, name in parts if name]
        if claims_safety(words) or not known.NEVER_SAID_PHRASES.isdisjoint(itertools.pairwise(words)):
            return False
        if self._first_unsupported(words, parts, detections) is not None or lexicon.breaks_a_name(words):
            return False
        phrases = itertools.pairwise(tuple(words[start:end]) for start, end, _ in parts)
        if any(first in known.BEFORE_A_PLURAL and second in _INDEFINITE for first, second in phrases):
            return False
        # "A building with a building", or "a man and a woman", which would be spoken as "a person and a person".
        content = [word for start, end, name in parts if name != "" for word in spell(words[start:end]).split()[-1:]]
        if len(set(content)) < len(content) or len(set(names)) < len(names) or {PERSON, PEOPLE} <= set(names):
            return False
        if not all(self._has_its_article(words, parts, index) for index, (_, _, name) in enumerate(parts) if name):
            return False
        last = parts[-1][2]
        if last == "" or words[-1] in QUALIFIERS:
            return words[-1] in known.ENDINGS and len(content) > 0
        return not (last and lexicon.things[last].modifier)

    def _first_unsupported(self, words: Sequence[str], parts: Iterable[_Part], detections: Detections) -> int | None:
        """The position of the first word that may not be said of this view."""
        for start, end, name in parts:
            is_supported = detections.supports(name) if name else self._may_go_unchecked(words[start])
            if name != "" and (not is_supported or known.NEVER_SAID.issuperset(words[start:end])):
                return start
        return None

    def _has_its_article(self, words: Sequence[str], parts: list[_Part], index: int) -> bool:
        """With its first choices banned, a decoder will say "man", "a sunglasses" or "a pair of shoe"."""

        def is_noun(position: int) -> bool:
            name = parts[position][2] if 0 <= position < len(parts) else None
            return bool(name) and not self._lexicon.things[name or ""].modifier

        start, end, name = parts[index]
        if not name or not is_noun(index) or is_noun(index + 1):  # in "a bathroom sink" the last noun decides
            return True
        phrase = " ".join(words[start:end])
        head = phrase.partition(" of ")[0]
        before = next((tuple(words[a:b]) for a, b, each in reversed(parts[:index]) if each == ""), ())
        if is_plural(head) or name == PEOPLE or head in known.UNCOUNTABLE:
            return before not in _INDEFINITE or head in known.GROUPS
        if phrase == name or not (name.startswith(("a ", "an ")) or is_plural(name)):  # uncountable, such as water
            return phrase != name or before not in _INDEFINITE or ANIMAL in self._lexicon.lineage(name)
        return words[start] in known.INDEFINITE or (bool(before) and before not in known.BEFORE_A_PLURAL)

    def _may_go_unchecked(self, word: str) -> bool:
        """An action is left out unless it is checked."""
        is_action = word.endswith("ing") and word != "holding"
        return not (self._checks_every_word or word in known.NEVER_SAID or is_action)


class _Surprises:
    """One unlikely word is the way round a ban, such as "at" for "sitting at". More of them make nonsense."""

    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self.beams: list[tuple[int, ...]] = [()]  # their words, best first
        # Of every beam so far: the negative log-probability of all its words, and that of the least likely one.
        self._surprises: dict[tuple[int, ...], tuple[float, float]] = {(): (0.0, 0.0)}

    def makes_sense(self, words: tuple[int, ...]) -> bool:
        total, largest = self._surprises[words]
        return total - largest <= _MOST_SURPRISE

    def step(self, width: int) -> Step:
        step = self._stepper.step(width)
        self.beams = [(*self.beams[parent], word) for parent, word in zip(step.parents, step.words, strict=True)]
        for words, score in zip(self.beams, step.scores, strict=True):
            total, largest = self._surprises[words[:-1]]
            self._surprises[words] = (-score, max(largest, -score - total))
        return step
