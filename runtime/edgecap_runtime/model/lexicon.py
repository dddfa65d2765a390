"""The things that a model can check, and where a sentence names them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import msgspec

from edgecap_runtime.language.en import names as table
from edgecap_runtime.language.en.words import IDIOMS

PERSON = table.PERSON
PEOPLE = table.PEOPLE
HAND = "a hand"
ANIMAL = "an animal"
MONEY = "money"
OWN_BODY = frozenset([HAND, "an arm", "legs", "feet"])  # in a wearer's view these are the wearer's, and no person
_BROAD_FROM = 40  # narrower names


class Thing(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str  # as the wearer hears it: "a dog", "snow"
    phrases: tuple[str, ...]  # that name it in a caption
    box: str | None = None  # its class in a file of boxes
    shown_by: tuple[str, ...] = ()  # other things that prove it, as skis prove snow
    place: bool = False
    vague: bool = False  # not worth saying alone
    located: bool = False  # whether the model has learned from boxes where it lies
    broader: str | None = None  # the name one level up
    modifier: bool = False  # a word such as "wooden" or "holding", which is checked as a thing is


class Lexicon:
    def __init__(self, things: Sequence[Thing]) -> None:
        self.things = {thing.name: thing for thing in things}
        self.columns = {name: column for column, name in enumerate(self.things)}  # in the presence head's outputs
        self.by_phrase: dict[tuple[str, ...], str] = {}
        for name, words in table.WORDS_FOR_PEOPLE.items():
            self.by_phrase |= {(word,): name for word in words if name in self.things}
        self.by_phrase |= {tuple(phrase.split()): thing.name for thing in things for phrase in thing.phrases}
        self.by_box = {thing.box: thing.name for thing in things if thing.box}
        self._proves: dict[str, list[str]] = {thing.name: [thing.broader] if thing.broader else [] for thing in things}
        for thing in things:
            for other in thing.shown_by:
                self._proves.setdefault(other, []).append(thing.name)
        self._longest = max(map(len, (*self.by_phrase, *IDIOMS)))
        self._implied: dict[str, set[str]] = {}

    @cached_property
    def broad(self) -> set[str]:
        """Names such as "fruit" or "furniture", which cover so many others that they say little."""
        counts = Counter(broader for name in self.things for broader in self.lineage(name)[1:])
        return {name for name, count in counts.items() if count > _BROAD_FROM}

    @cached_property
    def name_parts(self) -> set[str]:
        """The words of products' names that fine-tuning added, such as a brand. They can be found, but not said."""
        return {
            name
            for name, thing in self.things.items()
            if thing.vague and thing.shown_by and name not in table.entries()
        }

    def breaks_a_name(self, words: Sequence[str]) -> bool:
        """Whether a product's word stands outside its whole name, where it would make up another product."""
        return bool(self.name_parts) and any(name in self.name_parts for _, _, name in self.parse(words))

    def parse(self, words: Sequence[str]) -> Iterator[tuple[int, int, str | None]]:
        """The start, end and thing of each part. The thing is "" for a function word, and None for an unknown one."""
        return table.parse(words, self.by_phrase, self._longest)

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
