"""Dates as they are printed around the world.

Date parsers choose one order for 03/04/05 from a locale, and a pack may come from anywhere. So every order is tried,
and a date is certain only if one fits.
"""

import datetime
import re
from collections.abc import Iterator
from typing import NamedTuple

MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_ON_IMPORTS = "ene gen", "fev", "mrz mrt", "abr avr", "mai mei mag", "giu", "lug", "ago", "", "okt ott", "", "dez dic"
_CANADIAN = "ja", "fe", "mr", "al", "ma", "jn", "jl", "au", "se", "oc", "no", "de"  # only between a year and a day
_MONTH_OF = {"sept": 9} | {
    name: number
    for number, (month, others) in enumerate(zip(MONTHS, _ON_IMPORTS, strict=True), 1)
    for name in (month.lower(), month[:3].lower(), *others.split())
}
_NUMBER_OF = _MONTH_OF | {name: number for number, name in enumerate(_CANADIAN, 1)}

_NAME = "(" + "|".join(sorted(_MONTH_OF, key=len, reverse=True)) + ")(?![a-z])"
_ENGLISH = rf"({'|'.join(MONTHS)}|sept|{'|'.join(month[:3] for month in MONTHS)})(?![a-z])"  # "GEN 2" is no date
_YEAR = r"((?:19|20)\d\d)"
_ANY_YEAR = r"((?:19|20)\d\d|\d\d)"
_SMALL = r"(\d\d?)"
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_SIGN = r" ?[./-] ?"
_GAP = r"(?: ?[./,·-] ?| )"
_ANY_GAP = r"[ ./,'-]{0,3}"
_START = r"(?<!\d)(?<!\d[.,:/-])"
_END = r"(?!\d|:\d\d)"
# Each with the orders that its parts may have. Fuller forms come first.
_FORMS = [
    (rf"{_YEAR}{_ANY_GAP}{_NAME}{_ANY_GAP}{_SMALL}", "ymd"),
    (rf"{_YEAR} ?({'|'.join(_CANADIAN)}) ?(\d\d)", "ymd"),
    (rf"{_DAY}(?: of)?{_ANY_GAP}{_NAME}{_ANY_GAP}{_ANY_YEAR}", "dmy ymd"),
    (rf"(?<![a-z]){_NAME}{_ANY_GAP}{_DAY}[ ./,'-]{{1,3}}{_ANY_YEAR}", "mdy"),
    (rf"{_NAME}{_ANY_GAP}(\d\d){_YEAR}", "mdy"),
    (rf"{_YEAR}(?:{_GAP}| ?年 ?){_SMALL}(?:{_GAP}| ?月 ?){_SMALL}", "ymd"),
    (rf"{_SMALL}{_GAP}{_SMALL}{_GAP}{_YEAR}", "dmy mdy"),
    (rf"{_SMALL}{_SIGN}{_SMALL}{_SIGN}(\d\d)(?![./-]\d)", "dmy mdy ymd"),
    (rf"(?<![a-z]){_NAME}{_ANY_GAP}{_YEAR}", "my"),
    (rf"{_DAY}(?: of)?{_ANY_GAP}{_ENGLISH}", "dm"),
    (rf"(?<![a-z]){_ENGLISH}{_ANY_GAP}{_DAY}", "md my"),
]
# Ink-jet stamps lose a point, and run on into a time or into a sign that is misread as a digit.
_RUN_ON = rf"\d?{_YEAR}(?=\.|\d\d\.|[/:-]\d\d[./-])[./:-]?(\d\d)[./:-]?(\d\d)\d{{0,2}}(?::\d\d)?"
# These could as well be prices, codes or fractions, so they are dates only where one is expected.
_LOOSE_FORMS = [
    (_RUN_ON, "ymd"),
    (rf"{_SMALL}{_GAP}{_YEAR}", "my"),
    (rf"{_YEAR}{_GAP}{_SMALL}", "ym"),
    (r"(\d\d) (\d\d) (\d\d)", "dmy mdy ymd"),
    (rf"{_YEAR}(\d\d)(\d\d)", "ymd"),
    (rf"(\d\d) ?(\d\d) ?{_YEAR}", "dmy mdy"),
    (r"(\d\d)(\d\d)(\d\d)", "dmy mdy ymd"),
    (rf"{_SMALL}{_SIGN}{_SMALL}", "dm md my ym"),
]
_STATED_ORDER = re.compile(r"(?i)\b(d|m|y)\1+\W{1,3}(d|m|y)\2+\W{1,3}(d|m|y)\3+\b")
_LOOK_ALIKES = str.maketrans("OoQDIl", "000011")
# A letter among digits, as ink-jet print often gives.
_MISREAD = re.compile(r"(?<=[\d./-])[OoQDIl](?=[\d./-])|(?<![^\W\d])[OoQ](?=\d[ ./-])|(?<=\d\d\d)[OoQ]\b")


class Day(NamedTuple):
    """A part that is not printed is 0."""

    year: int
    month: int
    day: int


class PrintedDate(NamedTuple):
    start: int
    end: int
    parts: tuple[str, ...]
    printed: str
    meanings: tuple[Day, ...]  # one for each order that gives another day
    is_loose: bool

    @property
    def in_words(self) -> str:
        """As a date if its order is certain, and otherwise in its printed order."""
        if len(self.meanings) == 1 and (self.meanings[0].year or not self.is_loose):
            year, month, day = self.meanings[0]
            return " ".join(str(part) for part in (day, MONTHS[month - 1], year) if part)
        if all(map(str.isdigit, self.parts)):
            return self.printed
        return " ".join(part if part.isdigit() else MONTHS[_NUMBER_OF[part.lower()] - 1] for part in self.parts)


def find_dates(text: str, loose: bool = False, order: str | None = None) -> list[PrintedDate]:
    """From the left. `order`, such as "dmy", settles a date that it fits."""
    if not any(map(str.isdigit, text)):  # as on most lines of a page
        return []
    dates: list[PrintedDate] = []
    for forms in (_FORMS, _LOOSE_FORMS) if loose else (_FORMS,):
        for pattern, orders in forms:
            for found in re.finditer(f"(?i){_START}{pattern}{_END}", text):
                if any(found.start() < date.end and date.start < found.end() for date in dates):
                    continue
                by_order = dict(_meanings(found.groups(), orders.split()))
                meanings = (by_order[order],) if order in by_order else tuple(dict.fromkeys(by_order.values()))
                if meanings:
                    is_loose = forms is _LOOSE_FORMS and pattern != _RUN_ON
                    dates.append(PrintedDate(*found.span(), found.groups(), found[0], meanings, is_loose))
    return sorted(dates)


def repaired(text: str) -> str:
    """Of the same length, with digits for the letters that were misread among them."""
    text = re.sub(r"(?i)0(?=ct|kt)|(?<=n)0(?=v)", "O", text)
    return _MISREAD.sub(lambda found: found[0].translate(_LOOK_ALIKES), text)


def stated_order(text: str) -> str | None:
    """That of a key such as "DD/MM/YY"."""
    found = _STATED_ORDER.search(text)
    return "".join(found.groups()).lower() if found else None


def _meanings(parts: tuple[str, ...], orders: list[str]) -> Iterator[tuple[str, Day]]:
    for order in orders:
        named = dict(zip(order, parts, strict=True))
        year = named.get("y", "")
        month = int(named["m"]) if named["m"].isdigit() else _NUMBER_OF[named["m"].lower()]
        if len(year) == 1:
            continue
        day = Day(int(year) + (2000 if len(year) == 2 else 0) if year else 0, month, int(named.get("d", 0)))
        try:
            datetime.date(day.year or 2000, month, day.day if "d" in named else 1)
        except ValueError:
            continue
        yield order, day
