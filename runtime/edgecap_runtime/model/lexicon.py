"""The things that a model can check, and where a sentence names them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import msgspec

from edgecap_runtime.language.en import words as vocabulary
from edgecap_runtime.model.vocabulary import DANGLING_WORDS

PERSON, PEOPLE, CHILD, HAND = "a person", "several people", "a child", "a hand"
ANIMAL, MONEY = "an animal", "money"
OWN_BODY = frozenset([HAND, "an arm", "legs", "feet"])  # in a wearer's view these are the wearer's, and no person
_PLURALS = {f"{word}s" for word in vocabulary.ONE_PERSON} - vocabulary.GENDERED["person's"]
_BROAD_FROM = 40  # narrower names
WORDS_FOR_PEOPLE = {
    PERSON: vocabulary.ONE_PERSON | vocabulary.GENDERED["person"] | vocabulary.GENDERED["person's"],
    PEOPLE: vocabulary.SEVERAL_PEOPLE | vocabulary.GENDERED["people"] | _PLURALS,
}


class Thing(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str  # as the wearer hears it: "a dog", "snow"
    phrases: tuple[str, ...]  # that name it in a caption
    box: str | None = None  # its class in a file of boxes
    shown_by: tuple[str, ...] = ()  # other things that prove it, as skis prove snow
    place: bool = False
    vague: bool = False  # not worth saying alone
    located: bool = False  # whether the model has learned from boxes where it lies
    broader: str | None = None  # the name one level up
    hazard: bool = False  # its absence is never stated
    modifier: bool = False  # a word such as "wooden" or "holding", which is checked as a thing is


class Lexicon:
    def __init__(self, things: Sequence[Thing]) -> None:
        self.things = {thing.name: thing for thing in things}
        self.columns = {name: column for column, name in enumerate(self.things)}  # in the presence head's outputs
        self.by_phrase: dict[tuple[str, ...], str] = {}
        for name, words in WORDS_FOR_PEOPLE.items():
            self.by_phrase |= {(word,): name for word in words if name in self.things}
        self.by_phrase |= {tuple(phrase.split()): thing.name for thing in things for phrase in thing.phrases}
        self.by_box = {thing.box: thing.name for thing in things if thing.box}
        self._proves: dict[str, list[str]] = {thing.name: [thing.broader] if thing.broader else [] for thing in things}
        for thing in things:
            for other in thing.shown_by:
                self._proves.setdefault(other, []).append(thing.name)
        self._longest = max(map(len, (*self.by_phrase, *vocabulary.IDIOMS)))
        self._implied: dict[str, set[str]] = {}

    @cached_property
    def broad(self) -> set[str]:
        """Names such as "fruit" or "furniture", which cover so many others that they say little."""
        counts = Counter(broader for name in self.things for broader in self.lineage(name)[1:])
        return {name for name, count in counts.items() if count > _BROAD_FROM}

    def parse(self, words: Sequence[str]) -> Iterator[tuple[int, int, str | None]]:
        """The start, end and thing of each part. The thing is "" for a function word, and None for an unknown one.

        The longest phrase wins, so that a hot dog is no dog, and "on top of" names no garment.
        """
        start = 0
        while start < len(words):
            name = "" if words[start] in vocabulary.FUNCTION_WORDS else None
            for end in range(min(start + self._longest, len(words)), start, -1):
                phrase = tuple(words[start:end])
                is_adjective = phrase == ("orange",) and end < len(words) and words[end] not in DANGLING_WORDS - {"and"}
                if phrase in vocabulary.IDIOMS or (phrase in self.by_phrase and not is_adjective):
                    name = "" if phrase in vocabulary.IDIOMS else self.by_phrase[phrase]
                    break
            yield start, end, name
            start = end

    def spans(self, words: Sequence[str]) -> Iterator[tuple[int, int, str]]:
        """The parts that name a thing."""
        return ((start, end, name) for start, end, name in self.parse(words) if name and not self.things[name].modifier)

    def named_in(self, words: Sequence[str]) -> list[str]:
        """In the sentence's order, each once."""
        return list(dict.fromkeys(name for _, _, name in self.spans(words)))

    def lineage(self, name: str) -> list[str]:
        """The name, then each broader one."""
        broader = self.things[name].broader
        return [name, *self.lineage(broader)] if broader in self.things and broader else [name]

    def with_implied(self, names: Iterable[str]) -> set[str]:
        """These things, and those that they prove."""
        return set[str]().union(*map(self._implied_by, names))

    def names_a_person(self, names: Iterable[str]) -> bool:
        return PERSON in self.with_implied(names)

    def _implied_by(self, name: str) -> set[str]:
        if name not in self._implied:
            self._implied[name] = {name, *self.with_implied(self._proves.get(name, ()))}
        return self._implied[name]
