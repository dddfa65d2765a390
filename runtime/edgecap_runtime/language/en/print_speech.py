"""Rewrites print as a person would read it aloud. The words come from the catalogue of messages.

espeak skips "<" and ">", spells out units, and reads "$4.50" as "dollar four point five zero". A rule applies only
where the meaning is clear: anything else keeps its digits and signs.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable

from edgecap_runtime.language.en import print_messages, print_words
from edgecap_runtime.language.en.print_dates import find_dates


def normalize(text: str) -> str:
    # NFKC turns full-width and other look-alikes into ASCII, but would run "1½" together as "11/2", and "10²" as "102".
    text = re.sub(r"[¼-¾⅐-⅞]", r" \g<0>", text)
    text = re.sub(r"(?<=\d)[⁰¹²³⁴-⁹]+", r"^\g<0>", text)
    text = re.sub("º(?=[CF])", "°", text)
    text = unicodedata.normalize("NFKC", text).translate(_ASCII)
    text = _with_dates(text)
    for pattern, replacement in _RULES:
        text = re.sub(pattern, replacement, text)
    return " ".join(re.sub(r" +(?=[,.;:!?])", "", text).split())


def _any_of(words: Iterable[str]) -> str:
    return "(?:" + "|".join(map(re.escape, sorted(words, key=len, reverse=True))) + ")"


def _counted(number: str, names: tuple[str, str]) -> str:
    return f"{number} {names[number != '1']}"


def _with_dates(text: str) -> str:
    for date in reversed(find_dates(text)):
        # Without a figure for its year, a month may be a word, as in "2 may be taken" or "5 mar".
        is_word = len(date.parts) < 3 and any(part.islower() for part in date.parts)
        # Figures with spaces between them may be the cells of a table.
        is_row = not re.fullmatch(r".*[^\W\d].*|\d+ ?([./-]) ?\d+ ?\1 ?\d+", date.printed)
        if not is_word and not is_row:
            text = text[: date.start] + date.in_words.replace(".", f" {print_words.DOT} ") + text[date.end :]
    return text


def _range(found: re.Match[str]) -> str:
    """One that does not rise is a score, a code or a postcode."""
    low, high = (float(found[name].replace(",", "")) for name in ("low", "high"))
    return f"{found['low']} {print_words.TO} " if low < high else found[0]


def _days(found: re.Match[str]) -> str:
    first, last = (print_words.SHORT_DAYS[day[:3].lower()] for day in found.groups())
    return f"{first} {print_words.TO} {last}"


def _digit_by_digit(found: re.Match[str]) -> str:
    groups = [
        group for run in re.findall(r"\+|\d+", found["number"]) for group in re.findall(r"\+|\d{3}(?=\d\d)|\d+", run)
    ]
    return found[0].removesuffix(found["number"]) + " " + ", ".join(map(" ".join, groups)).replace("+,", "+")


def _price(found: re.Match[str]) -> str:
    major, minor = print_words.CURRENCIES[found["sign"]]
    amount = found["amount"]
    scale = found.groupdict().get("scale")
    if scale:
        return f" {amount} {print_words.SCALES[scale.lower()]} {major[1]}"
    whole, _, cents = amount.partition(".")
    if not minor or len(cents) != 2:
        return f" {_counted(amount, major)} "
    parts = [_counted(whole, major)] if whole.strip("0") or not int(cents) else []
    parts += [_counted(str(int(cents)), minor)] if int(cents) else []
    return f" {print_words.joined(parts)} "


def _fraction(found: re.Match[str]) -> str:
    numerator = int(found["above"])
    denominator = int(found["below"])
    noun = found["noun"] or ""
    is_measure = noun in _UNITS or noun.lower().removesuffix("s") in print_words.MEASURES
    is_certain = is_measure or found["bar"] == _FRACTION_BAR or noun.lower() in print_words.AFTER_FRACTION
    if numerator >= denominator or not is_certain:
        return found[0]
    if found["whole"] is None and (noun in _UNITS or noun.lower() in print_words.MEASURES):
        return print_words.fraction_of(numerator, denominator, _UNITS[noun][0] if noun in _UNITS else noun)
    noun = _UNITS[noun][1] if noun in _UNITS else noun
    return f"{print_words.fraction(found['whole'], numerator, denominator)} {noun}"


def _per(found: re.Match[str]) -> str:
    """Between two weights, as in "250 mg/150 mg", a slash parts two drugs."""
    unit = found["unit"]
    number = (found["number"] or "").strip()
    is_volume = unit in print_words.VOLUMES and not found.string[: found.start()].endswith(unit)
    if number and unit in _UNITS and not is_volume and (number, unit.lower()) != ("100", "g"):
        return f" {print_words.SLASH} {number} {unit}"
    return f" {print_words.PER} " + (found["number"] + unit if found["number"] else _UNITS.get(unit, (unit,))[0])


_ASCII = str.maketrans({"\N{EN DASH}": "-", "\N{MINUS SIGN}": "-"})
# Labels are often in capitals, but "5G" and "3M" are no amounts.
_UNITS = {unit.upper(): names for unit, names in print_words.UNITS.items() if len(unit) > 1 and unit.isascii()}
_UNITS |= print_words.UNITS
_UNIT = rf"{_any_of(_UNITS)}(?![\w'+])"
_PER_WHAT = rf"(?<!\b[A-Z]/){_UNIT}|{_any_of(print_words.PERIODS)}\b"
_SIGN = rf"(?P<sign>{_any_of(print_words.CURRENCIES)})"
_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
# Of a figure that is not part of a date or a code.
_START = r"(?<![\w/])(?<!\d[.,:-])"
_END = r"(?![.,:/-]?\d)"
_DASH = "(?:-| - |- )"  # one that touches only the figure after it is a minus
_FRACTION_BAR = "\N{FRACTION SLASH}"
_BAR = f"[/{_FRACTION_BAR}]"
_DAY = rf"({_any_of([*print_words.SHORT_DAYS, *print_words.DAYS])})\.?"
_BEFORE_LETTER = rf"\b(?i:{_any_of(print_words.BEFORE_LETTER)}) "
_NO_AMOUNT = rf"{_END}(?! ?(?:{_UNIT}|[%€]))"
_TELEPHONE = [
    r"\+\d{1,3}(?:[ .-]?\(?\d\)?){7,12}",
    r"\(?0\d{1,4}\)?(?:[ -]?\d){6,9}(?<!\d\d-\d\d-\d{4})",
    r"0\d(?:\.\d\d){4}",
    r"(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}",
    r"(?!\d\d0-\d{3}0)\d{3}-\d{4}",  # not a round range, such as 500-1000
    r"(?<![$£€¥₹])\d{7,}",
]
_TIME = r"\d\d?(?:[:.]\d\d(?: ?[ap]m)?| ?[ap]m)"
_FOREIGN = r"[^\W\d_\x00-\u03ff\u1e00-\u1eff]"  # a letter that is neither Latin nor Greek

# In order: each rule leaves digits and signs for the later ones.
_RULES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (rf"{_FOREIGN}+(?:\W{{1,2}}{_FOREIGN}+)*", f" {print_messages.FOREIGN_SCRIPT} "),
    # Decimals: ".5", "1.234,50" and "2,5".
    (r"(?<![\w.])\.(?=\d)", "0."),
    (rf"(?<![\w,.])(\d{{1,3}})\.(\d{{3}}),(?=\d\d{_END})", r"\1,\2."),
    (rf"(?<![\w,.])(\d+),(?=\d\d? ?(?:{_UNIT}|[%€$£])|(?<=\b0,)\d)", r"\1."),
    (rf"({_SIGN} ?\d+),(?=\d\d?{_END})", r"\1."),
    (r"(?<=\d),(?=\d\d?(?!\d|,\d{3}))", f" {print_words.COMMA} "),  # a list of buses, or a price
    # Telephone numbers and codes.
    (rf"{_START}(?P<number>{'|'.join(_TELEPHONE)}){_NO_AMOUNT}", _digit_by_digit),
    (
        rf"(?i:\b{_any_of(print_words.BEFORE_DIGITS)}[.:]* ?)(?P<number>\d{{3,}}(?:[ -]\d{{3,}})*){_NO_AMOUNT}",
        _digit_by_digit,
    ),
    # Ranges. "1-1/2" is one and a half, and "05-2027" a date.
    (rf"(?<=[\d%]){_DASH}(?=[$£€¥₹]\d)", f" {print_words.TO} "),
    (rf"(?i){_START}({_TIME}) ?- ?(?={_TIME}{_END})", rf"\1 {print_words.TO} "),
    (
        rf"{_START}(\d){_BAR}(\d) ?- ?(?=\d(?:{_BAR}\d)? ?(?:{_UNIT}|{_any_of(print_words.MEASURES)}))",
        rf"\1{_FRACTION_BAR}\2 {print_words.TO} ",
    ),
    (rf"{_START}(?P<number>\d{{5}}-\d{{4}}){_END}", _digit_by_digit),  # a ZIP code
    (rf"{_START}(?!0\d|\d\d?-20\d\d\b)(?P<low>{_NUMBER}){_DASH}(?=(?!0\d)(?P<high>{_NUMBER}){_END})", _range),
    (rf"(?i)\b{_DAY} ?- ?{_DAY}(?!\w)", _days),
    # A minus: "-$20", "$-20" and, on a receipt, "20.00-".
    (r"(?<![\w-])-(?=[$£€¥₹] ?\d|(?:RM|Rs|USD|EUR)\.? ?\d)", f" {print_words.MINUS} "),
    (rf"{_SIGN} ?-(?=\d)", rf" {print_words.MINUS} \g<sign>"),
    (r"(?<![\w.])([$£€¥₹]?\d[\d,]*\.\d\d)-(?= |$)", rf"{print_words.MINUS} \1"),
    # Amounts.
    (
        rf"{_START}(?:(?P<whole>\d+)(?: +|-))?(?P<above>[1-7])(?P<bar>{_BAR})(?P<below>[23458]){_END}"
        r" ?(?P<noun>[^\W\d]+)?",
        _fraction,
    ),
    (_BAR, "/"),
    (rf"(?:(?<=\d)(?! ?/ ?\d)|(?<=[a-zA-Z%])) ?/ ?(?P<number>{_NUMBER} ?)?(?P<unit>{_PER_WHAT})", _per),
    (rf"{_SIGN} ?(?P<amount>{_NUMBER})(?: ?(?P<scale>(?i:{_any_of(print_words.SCALES)}))\b)?", _price),
    (rf"(?P<amount>{_NUMBER}) ?{_SIGN}", _price),
    (r"(?<=\d) ?[xX](?= ?\d|\b)", f" {print_words.TIMES} "),
    (rf"(?<![\w.,])({_NUMBER}) ?({_UNIT})", lambda found: _counted(found[1], _UNITS[found[2]])),
    # Signs. Doubled ones are ornaments.
    (r"<{2,}|>{2,}", " "),
    (r"<(?=-\d)", "< "),
    (_any_of(print_words.SYMBOLS), lambda found: f" {print_words.SYMBOLS[found[0]]} "),
    (r"\b[Nn][Oo]\. ?(?=\d)", f"{print_words.NUMBER} "),
    # Words that espeak gets wrong. A hyphen keeps "A" a letter, and a saint has no house number.
    (rf"({_BEFORE_LETTER}A) (?=\w)", r"\1-"),
    (
        rf"({_BEFORE_LETTER})(I[Il]{{1,2}}|ll|IV)\b",
        lambda found: f"{found[1]}{print_words.ROMAN[found[2].replace('l', 'I')]}",
    ),
    (
        rf"(\b\d+[A-Za-z]?,? (?:[A-Z]\w+ ){{1,3}})(?=[A-Z])((?i:{_any_of(print_words.STREETS)}))\b(?!\.? [A-Z][a-z])",
        lambda found: found[1] + print_words.STREETS[found[2].lower()],
    ),
    (rf"\b({_any_of(print_words.ABBREVIATIONS)})\b\.?", lambda found: print_words.ABBREVIATIONS[found[1]]),
    (
        rf"(?<=[A-Z]{{2}} )(?<!THE ){_any_of(print_words.SPELLED_IN_CAPITALS)}\b|\bIT(?= IS\b|'S)",
        lambda found: found[0].lower(),
    ),
]
