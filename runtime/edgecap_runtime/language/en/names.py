"""The table of names in names.toml, and where a sentence uses them. It is read at its first need."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en import words as known

TABLE = Path(__file__).with_name("names.toml")
PERSON = "a person"
PEOPLE = "several people"
_PLURALS = {f"{word}s" for word in known.ONE_PERSON} - known.GENDERED["person's"]
WORDS_FOR_PEOPLE = {
    PERSON: known.ONE_PERSON | known.GENDERED["person"] | known.GENDERED["person's"],
    PEOPLE: known.SEVERAL_PEOPLE | known.GENDERED["people"] | _PLURALS,
}


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The table's first lines explain each field. A misspelt tag is an error, since it would switch a guard off."""

    words: str
    broader: str | None = None
    looks: str = ""
    box: str | None = None
    shown_by: tuple[str, ...] = ()
    place: bool = False
    vague: bool = False
    harmless: bool = False
    hazard: bool = False
    touch: bool = False
    signal: bool = False
    street: bool = False


class Part(NamedTuple):
    start: int
    end: int
    name: str | None  # "" for a function word, and None for an unknown one


@cache
def entries() -> dict[str, Entry]:
    try:
        return msgspec.toml.decode(TABLE.read_bytes().decode("utf-8-sig"), type=dict[str, Entry])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise EdgecapError(f"{TABLE} has a mistake: {error}.", "Mend it.") from None


def phrases_of(name: str) -> tuple[str, ...]:
    written = [*entries()[name].words.split(", "), *sorted(WORDS_FOR_PEOPLE.get(name, ()))]
    return tuple(dict.fromkeys(form for each in written for form in (each.rstrip("+"), each.replace("+", "s"))))


@cache
def by_phrase() -> dict[tuple[str, ...], str]:
    return {tuple(phrase.split()): name for name in entries() for phrase in phrases_of(name)}


def lineage(name: str) -> list[Entry]:
    """Its entry, then each broader one."""
    entry = entries()[name]
    return [entry, *lineage(entry.broader)] if entry.broader else [entry]


def parts_of(words: Sequence[str]) -> list[Part]:
    """By the table itself, where a model's `Lexicon.parse` goes by the names that it was trained on."""
    return [Part(*each) for each in parse(words, by_phrase(), _longest_phrase())]


@cache
def _longest_phrase() -> int:
    return max(map(len, by_phrase()))


def parse(
    words: Sequence[str], names: Mapping[tuple[str, ...], str], longest: int
) -> Iterator[tuple[int, int, str | None]]:
    """Each part as a `Part` has it. `names` are by their phrases, of which none has over `longest` words.

    The longest phrase wins, so that a hot dog is no dog, and "on top of" names no garment.
    """
    start = 0
    while start < len(words):
        name = "" if words[start] in known.FUNCTION_WORDS else None
        for end in range(min(start + longest, len(words)), start, -1):
            phrase = tuple(words[start:end])
            if phrase in known.IDIOMS:
                name = ""
                break
            if phrase in names and not _is_adjective(phrase, words[end : end + 1]):
                name = names[phrase]
                break
        yield start, end, name
        start = end


def _is_adjective(phrase: tuple[str, ...], after: Sequence[str]) -> bool:
    """As in "an orange cat" and "orange and white"."""
    return phrase == ("orange",) and any(word == "and" or word not in known.DANGLING_WORDS for word in after)
