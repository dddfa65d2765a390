"""A receipt's total, and a thing's price."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from edgecap_runtime.language.en import print_cues as cues
from edgecap_runtime.language.en.print_answers import Lead
from edgecap_runtime.language.en.print_dates import find_dates
from edgecap_runtime.language.en.print_messages import STRUCK, UNREADABLE
from edgecap_runtime.reading.boxes import gaps_between, thickness_of
from edgecap_runtime.reading.facts.quote import Quote, joined, part_at, quote_of
from edgecap_runtime.reading.page import Line, Page
from edgecap_runtime.reading.reading_order import in_reading_order

_WHOLE = r"\d{1,3}(?:[,.']\d{2,3})*[,.']\d{3}|\d{1,7}"
_AMOUNT = re.compile(
    rf"(?P<before>-?{cues.CURRENCY} ?)?(?<![\d,])(?<!\d[.:/])-?(?P<whole>{_WHOLE})(?:[.,] ?(?P<cents>\d\d))?"
    rf"(?![.,:/]?\d| ?%|{STRUCK})(?P<after> ?(?:{cues.CURRENCY}|[p¢円元]\b|:-))?(?P<credit>-| ?CR\b)?"
)
_MOST_CUE_WORDS = 8
_CLEARLY_LARGER = 1.3  # the height of the price that is meant, against that of any other
_NEAR = 1.0  # in heights of the price's line


class _Amount(NamedTuple):
    value: Decimal
    text: str
    parts: tuple[Line, ...]
    is_money: bool  # whether cents or a currency show that it is no count
    has_currency: bool
    start: int


class _Entry(NamedTuple):
    """A row of a receipt."""

    words: str
    amount: _Amount | None


def find_total(page: Page) -> Quote | None:
    entries = list(_entries(page))
    totals = [index for index, entry in enumerate(entries) if _is_total(entry)]
    if not totals:
        subtotals = [entry for entry in entries if entry.amount and cues.SUBTOTAL.search(entry.words)]
        return _quote(subtotals[-1], Lead.ONLY_SUBTOTAL, is_guess=True) if subtotals else None
    # What follows the payment is a table of taxes, which has totals of its own.
    end = next((index for index in range(totals[0] + 1, len(entries)) if _ends_the_sum(entries[index])), len(entries))
    candidates = [entries[index] for index in totals if index < end]
    candidates = [entry for entry in candidates if entry.amount and entry.amount.is_money] or candidates
    owed = _paid_less_change(entries[totals[0] :])
    rounded = [entry for entry in entries[totals[0] : end] if cues.ROUNDED.search(entry.words)]
    rounded = [entry for entry in rounded if _value(entry) > 1 and abs(_value(entry) - _value(candidates[-1])) < 1]
    agreed = [entry for entry in [entries[index] for index in totals] + rounded if _value(entry) == owed]
    final = [entry for entry in candidates if cues.FINAL_TOTAL.search(entry.words) and _value(entry)]
    best = (agreed[:1] or final or rounded or [entry for entry in candidates if _value(entry)] or candidates)[-1]
    is_guess = not agreed and (owed is not None or (not final and _value(best) < max(map(_value, candidates)) - 1))
    return _quote(best, Lead.SAYS, is_guess or not (best.amount and best.amount.is_money))


def find_price(page: Page) -> Quote | None:
    found = [(amount, row) for row in page.rows for amount in _amounts(row) if amount.is_money]
    marked = [(amount, row) for amount, row in found if amount.has_currency or cues.PRICE.search(joined(row))]
    if not found:
        return None
    ranked = sorted(marked or found, key=lambda each: -thickness_of(each[0].parts[0].box))
    best = ranked[0][0]
    box = best.parts[0].box
    terms = [
        part
        for part in page.parts
        if any(part is each for each in best.parts)
        or (max(gaps_between(box, part.box)) < _NEAR * thickness_of(box) and part.score)
    ]
    rivals = [
        amount
        for amount, _ in ranked
        if amount.value != best.value and not any(amount.parts[0] is part for part in terms)
    ]
    is_one = not rivals or thickness_of(box) >= _CLEARLY_LARGER * thickness_of(rivals[0].parts[0].box)
    ordered = [part for row in in_reading_order(terms) for part in row]
    quote = quote_of(ordered, Lead.SAYS if is_one else Lead.ONE_OF_SEVERAL, is_guess=not (is_one and marked))
    return quote._replace(is_passage=len(ordered) > 1)


def _amounts(parts: tuple[Line, ...]) -> list[_Amount]:
    text = joined(parts)
    dates = find_dates(text)
    amounts = []
    for found in _AMOUNT.finditer(text):
        if any(date.start < found.end() and found.start() < date.end for date in dates):
            continue
        value = Decimal(re.sub(r"\D", "", found["whole"]) + "." + (found["cents"] or "0"))
        has_currency = bool(found["before"] or found["after"])
        is_money = has_currency or bool(found["cents"]) or not found["whole"].isdigit()
        printed = re.sub(r"(?<=\d[.,]) ", "", found[0])
        amounts.append(_Amount(value, printed, part_at(parts, *found.span()), is_money, has_currency, found.start()))
    return amounts


def _entries(page: Page) -> Iterator[_Entry]:
    for index, row in enumerate(page.rows):
        text = joined(row)
        cue = cues.FINAL_TOTAL.search(text) or cues.TOTAL.search(text)
        amounts = [amount for amount in _amounts(row) if not cue or amount.start >= cue.end()]
        amount = next((each for each in reversed(amounts) if each.is_money), None)
        words = text[: amount.start] if amount else text
        if cue and not amount and index + 1 < len(page.rows):  # in a box on a bill, the figure is under its name
            below = page.rows[index + 1]
            alone = [each for each in _amounts(below) if each.is_money and each.text == joined(below)]
            amount = alone[0] if alone else None
        if not amount and amounts and text.endswith(amounts[-1].text):
            amount = amounts[-1]
            words = text[: amount.start]
        if cue:  # the row may start with another matter, as in "Items 3   Total 9.50"
            first = part_at(row, *cue.span())[0]
            is_own_cell = cues.NOT_THE_TOTAL.search(words) and any(map(str.isdigit, words[: words.find(first.text)]))
            words = words[words.find(first.text) :] if is_own_cell and first.text in words else words
        yield _Entry(" ".join(words.replace(UNREADABLE, " ").split()), amount)


def _is_total(entry: _Entry) -> bool:
    has_cue = cues.FINAL_TOTAL.search(entry.words) or cues.TOTAL.search(entry.words)
    is_short = len(entry.words.split()) <= _MOST_CUE_WORDS
    return bool(entry.amount and has_cue and is_short and not cues.NOT_THE_TOTAL.search(entry.words))


def _ends_the_sum(entry: _Entry) -> bool:
    is_payment = entry.amount and (cues.PAID.search(entry.words) or cues.CHANGE.search(entry.words))
    is_final = cues.FINAL_TOTAL.search(entry.words)
    return bool((is_payment and not is_final) or cues.TAX_SUMMARY.search(entry.words))


def _paid_less_change(entries: list[_Entry]) -> Decimal | None:
    """The till's own arithmetic, which checks both the choice of a row and its reading."""
    paid = None
    for entry in (entry for entry in entries if entry.amount and entry.amount.is_money):
        if cues.CHANGE.search(entry.words):
            return paid - _value(entry) if paid and paid > _value(entry) else None
        if cues.PAID.search(entry.words) and not cues.FINAL_TOTAL.search(entry.words):
            paid = _value(entry) or paid
    return None


def _value(entry: _Entry) -> Decimal:
    return entry.amount.value if entry.amount else Decimal(0)


def _quote(entry: _Entry, lead: Lead, is_guess: bool) -> Quote | None:
    if not (amount := entry.amount):
        return None
    holders = tuple(part for part in amount.parts if any(map(str.isdigit, part.text)))
    return Quote(f"{entry.words} {amount.text}", holders, holders[-1].confirms(amount.text), lead, is_guess)
