"""The things that a model can check, and where a sentence names them."""

from collections.abc import Iterator, Sequence

import msgspec

PERSON, PEOPLE = "a person", "several people"


class Thing(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str  # as the wearer hears it: "a dog", "snow"
    phrases: tuple[str, ...]  # that name it in a caption
    box: str | None = None  # its class in a file of boxes
    shown_by: tuple[str, ...] = ()  # other things that prove it, as a kitchen proves a room
    place: bool = False
    vague: bool = False  # not worth saying alone
    located: bool = False  # whether the model has learned from boxes where it lies


class Lexicon:
    def __init__(self, things: Sequence[Thing]) -> None:
        self.things = {thing.name: thing for thing in things}
        self._by_phrase = {tuple(phrase.split()): thing.name for thing in things for phrase in thing.phrases}
        self._longest = max(map(len, self._by_phrase), default=0)

    def spans(self, words: Sequence[str]) -> Iterator[tuple[int, int, str]]:
        """The start, end and thing of each phrase. The longest wins, so that a hot dog is no dog."""
        start = 0
        while start < len(words):
            ends = range(min(start + self._longest, len(words)), start, -1)
            end = next((end for end in ends if tuple(words[start:end]) in self._by_phrase), None)
            if end:
                yield start, end, self._by_phrase[tuple(words[start:end])]
            start = end or start + 1

    def named_in(self, words: Sequence[str]) -> list[str]:
        """In the sentence's order, each once."""
        return list(dict.fromkeys(name for _, _, name in self.spans(words)))

    def with_implied(self, names: set[str]) -> set[str]:
        """These things, and those that they prove."""
        implied = {name for name, thing in self.things.items() if not names.isdisjoint(thing.shown_by)}
        return names if implied <= names else self.with_implied(names | implied)
