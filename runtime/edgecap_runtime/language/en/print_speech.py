"""Rewrites print as a person would read it aloud. The words come from the catalogue of messages.

espeak skips "<" and ">", spells out units, and reads "$4.50" as "dollar four point five zero". A rule applies only
where the meaning is clear: anything else keeps its digits and signs.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable

from edgecap_runtime.language.en import print_messages, print_words


def normalize(text: str) -> str:
    # NFKC turns full-width and other look-alikes into ASCII, but would run "1½" together as "11/2", and "10²" as "102".
    text = re.sub(r"[¼-¾⅐-⅞]", r" \g<0>", text)
    text = re.sub(r"(?<=\d)[⁰¹²³⁴-⁹]+", r"^\g<0>", text)
    text = re.sub("º(?=[CF])", "°", text)
    text = unicodedata.normalize("NFKC", text).translate(_ASCII)
    for pattern, replacement in _RULES:
        text = re.sub(pattern, replacement, text)
    return " ".join(re.sub(r" +(?=[,.;:!?])", "", text).split())


def _any_of(words: Iterable[str]) -> str:
    return "(?:" + "|".join(map(re.escape, sorted(words, key=len, reverse=True))) + ")"


def _counted(number: str, names: tuple[str, str]) -> str:
    return f"{number} {names[number != '1']}"


def _digit_by_digit(found: re.Match[str]) -> str:
    groups = [
        group for run in re.findall(r"\+|\d+", found["number"]) for group in re.findall(r"\+|\d{3}(?=\d\d)|\d+", run)
    ]
    return found[0].removesuffix(found["number"]) + " " + ", ".join(map(" ".join, groups)).replace("+,", "+")


def _price(found: re.Match[str]) -> str:
    major, minor = print_words.CURRENCIES[found["sign"]]
    amount, scale = found["amount"], found.groupdict().get("scale")
    if scale:
        return f" {amount} {print_words.SCALES[scale.lower()]} {major[1]}"
    whole, _, cents = amount.partition(".")
    if not minor or len(cents) != 2:
        return f" {_counted(amount, major)} "
    parts = [_counted(whole, major)] if whole.strip("0") or not int(cents) else []
    parts += [_counted(str(int(cents)), minor)] if int(cents) else []
    return f" {print_words.joined(parts)} "


def _fraction(found: re.Match[str]) -> str:
    numerator, denominator, noun = int(found["above"]), int(found["below"]), found["noun"] or ""
    if numerator >= denominator or re.search(_BEFORE_DATE, found.string[: found.start()]):
        return found[0]
    if found["whole"] is None and (noun in _UNITS or noun.lower() in print_words.MEASURES):
        return print_words.fraction_of(numerator, denominator, _UNITS[noun][0] if noun in _UNITS else noun)
    noun = _UNITS[noun][1] if noun in _UNITS else noun
    return f"{print_words.fraction(found['whole'], numerator, denominator)} {noun}"


def _per(found: re.Match[str]) -> str:
    unit = found["unit"]
    return f" {print_words.PER} " + (found["number"] + unit if found["number"] else _UNITS.get(unit, (unit,))[0])


_ASCII = str.maketrans({"\N{FRACTION SLASH}": "/", "\N{EN DASH}": "-", "\N{MINUS SIGN}": "-"})
# Labels are often in capitals, but "5G" and "3M" are no amounts.
_UNITS = {unit.upper(): names for unit, names in print_words.UNITS.items() if len(unit) > 1 and unit.isascii()}
_UNITS |= print_words.UNITS
_UNIT = rf"{_any_of(_UNITS)}(?![\w'+])"
_PER_WHAT = rf"(?<!\b[A-Z]/){_UNIT}|{_any_of(print_words.PERIODS)}\b"
_SIGN = rf"(?P<sign>{_any_of(print_words.CURRENCIES)})"
_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
_START, _END = r"(?<![\w/])(?<!\d[.,:-])", r"(?![.,:/-]?\d)"  # of a figure that is not part of a date or a code
_NO_AMOUNT = rf"{_END}(?! ?(?:{_UNIT}|[%€]))"
_TELEPHONE = [
    r"\+\d{1,3}(?:[ .-]?\(?\d\)?){7,12}",
    r"\(?0\d{1,4}\)?(?:[ -]?\d){6,9}(?<!\d\d-\d\d-\d{4})",
    r"0\d(?:\.\d\d){4}",
    r"(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}",
    r"(?!\d\d0-\d{3}0)\d{3}-\d{4}",  # not a round range, such as 500-1000
    r"(?<![$£€¥₹])\d{7,}",
]
_BEFORE_DATE = rf"(?i)\b{_any_of(print_words.BEFORE_DATE)}[.: ]*$"
_TIME = r"\d\d?(?:[:.]\d\d(?: ?[ap]m)?| ?[ap]m)"
_FOREIGN = r"[^\W\d_\x00-\u03ff\u1e00-\u1eff]"  # a letter that is neither Latin nor Greek

# In order: each rule leaves digits and signs for the later ones.
_RULES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (rf"{_FOREIGN}+(?:\W{{1,2}}{_FOREIGN}+)*", f" {print_messages.FOREIGN_SCRIPT} "),
    # Decimals: ".5", "1.234,50" and "2,5".
    (r"(?<![\w.])\.(?=\d)", "0."),
    (rf"(?<![\w,.])(\d{{1,3}})\.(\d{{3}}),(?=\d\d{_END})", r"\1,\2."),
    (rf"(?<![\w,.])(\d+),(?=\d\d?{_END}|(?<=\b0,)\d)", r"\1."),
    # Telephone numbers and codes.
    (rf"{_START}(?P<number>{'|'.join(_TELEPHONE)}){_NO_AMOUNT}", _digit_by_digit),
    (
        rf"(?i:\b{_any_of(print_words.BEFORE_DIGITS)}[.:]* ?)(?P<number>\d{{3,}}(?:[ -]\d{{3,}})*){_NO_AMOUNT}",
        _digit_by_digit,
    ),
    # Ranges. "1-1/2" is one and a half, and "05-2027" a date.
    (r"(?<=[\d%]) ?- ?(?=[$£€¥₹]\d)", f" {print_words.TO} "),
    (rf"(?i){_START}({_TIME}) ?- ?(?={_TIME}{_END})", rf"\1 {print_words.TO} "),
    (rf"{_START}(\d/\d) ?- ?(?=\d(?:/\d)?{_END})", rf"\1 {print_words.TO} "),
    (rf"{_START}(?!0\d|\d\d?-20\d\d\b)({_NUMBER}) ?- ?(?=(?!0\d){_NUMBER}{_END})", rf"\1 {print_words.TO} "),
    # Amounts.
    (rf"{_START}(?:(?P<whole>\d+)(?: +|-))?(?P<above>[1-7])/(?P<below>[23458]){_END} ?(?P<noun>[^\W\d]+)?", _fraction),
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
]
