"""The value that is printed on a banknote. Notes are never added up, and never vouched for."""

import re
from collections import Counter
from typing import NamedTuple

from edgecap_runtime.language.en import print_cues as cues
from edgecap_runtime.reading.page import Line, Page

_FIGURE = re.compile(r"(?<![\d.,:/])[1-9]\d{0,2}(?:[ .,]?000|0*)(?![\d%]|[.,:/]\d)")
_SERIAL_NUMBER = re.compile(r"\d{6}")
_MOST_STRAY_LETTERS = 4  # a currency's sign is often read as a letter, and a flag as a word


class Note(NamedTuple):
    value: int | None  # None if several were read
    currency: tuple[str, str] | None
    is_sure: bool


def has_money_words(page: Page) -> bool:
    """Whether its print alone shows that it is a note, as the name of a central bank does."""
    text = " ".join(page.lines)
    return bool(cues.ISSUER.search(text) or _values_in_words(text))


def figures_on(page: Page) -> list[Line]:
    """The parts that may hold the value."""
    return [part for part in page.parts if _values(part.text)]


def find_note(page: Page) -> Note | None:
    """A value is firm only if it is read in two places, since a fold that hides a zero fools both readings of one."""
    text = " ".join(page.lines)
    if cues.NOT_MONEY.search(text) and not re.search("(?i)specimen", text):
        return None
    places = Counter(_values_in_words(text))
    doubted = set()
    for part in page.parts:
        first = _values(part.text)
        places.update(first & _values(part.second or ""))
        doubted |= first ^ _values(part.second or "")
    if not places:
        return None
    value = max(places, key=lambda each: (places[each], each))
    others = {each for each in places if each != value}
    if any(not str(value).startswith(str(each)) or places[each] > 1 for each in others):
        return Note(None, None, False)
    currencies = [names for printed, names in cues.CURRENCY_NAMES.items() if re.search(printed, text, re.IGNORECASE)]
    is_sure = places[value] > 1 and not others and not any(each > value for each in doubted)
    return Note(value, currencies[0] if len(currencies) == 1 else None, is_sure)


def _values(text: str) -> set[int]:
    rest = re.sub("(?i)" + "|".join(cues.CURRENCY_NAMES), "", text)
    is_in_words = sum(map(str.isalpha, rest)) > _MOST_STRAY_LETTERS and not cues.ISSUER.search(text)
    if is_in_words or _SERIAL_NUMBER.search(text):
        return set()
    return {int(re.sub(r"\D", "", figure)) for figure in _FIGURE.findall(text)} & set(cues.DENOMINATIONS)


def _values_in_words(text: str) -> set[int]:
    found = set()
    for printed, value in cues.VALUES_IN_WORDS.items():
        text, count = re.subn(rf"(?i)(?:{printed}){cues.AFTER_VALUE}", " ", text)
        found |= {value} if count else set()
    return found
