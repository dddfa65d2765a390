"""Short facts that have a form of their own or a name beside them, and the sentence that answers any other question."""

import re
from collections.abc import Sequence

from edgecap_runtime.language.en import print_cues as cues
from edgecap_runtime.language.en.print_answers import Lead
from edgecap_runtime.language.en.print_dates import find_dates
from edgecap_runtime.language.en.print_questions import NUMBERS, NUTRIENTS, NUTRITION_BASIS, FactQuestion, term_pattern
from edgecap_runtime.reading.boxes import thickness_of
from edgecap_runtime.reading.facts.quote import (
    Quote,
    Sentence,
    joined,
    part_at,
    phrases,
    quote_of,
    sentences,
    with_qualifiers,
)
from edgecap_runtime.reading.label import label_lines, largest_lines, prominence
from edgecap_runtime.reading.page import Line, Page

_TELEPHONE = re.compile(r"(?<![\w.,/-])(?:\+ ?)?\(?\d(?:[ .()-]{0,3}\d){5,14}(?![\w%]|[.,]\d)")
_WELL_FORMED = re.compile(
    r"\+.{9,}|\(\d{2,5}\).{6,}|(?:1[ .-])?\d{3}[ .-]\d{3}[ .-]\d{4}|0[1-9]\d{0,3}(?:[ .-]+\d{2,8}){1,4}"
)
_LEAST_DIGITS = 9  # in a number that no word calls a telephone's
_EMAIL = re.compile(r"[\w.+-]+ ?@ ?[\w-]+(?:\.[\w-]+)+")
_WEBSITE = re.compile(
    r"(?i)(?<![\w@.-])(?:(?:https?://|www\.)[\w./-]*\w|[\w.-]{3,}\.(?:com|org|net|gov|edu|co\.\w\w)\b[\w/]*)"
)
_STRENGTH = re.compile(r"(?i)\d ?(?:mg|mcg|[μµ]g|iu|micrograms?|milligrams?)(?![a-z])")
_QUANTITY = re.compile(r"(?i)\d ?(?:k?g|[mc]?l|(?:fl\.? ?)?oz|lbs?|litres?|liters?|pints?|[gt]b)(?![a-z])|\d ?ge\b")
_MOST_QUOTED = 3  # telephone numbers or addresses
_LONG_SENTENCE = 40  # in words. A longer one is a block of print with no full stops
_NUTRITION = re.compile("(?i)" + "|".join(rf"\b(?:{printed})\b" for printed in NUTRIENTS.values()))


def find_telephone(page: Page, wants_fax: bool) -> Quote | None:
    named: list[Sentence] = []
    bare: list[Sentence] = []
    for row in page.rows:
        text = joined(row)
        end = 0
        for found in _TELEPHONE.finditer(text):
            before = text[end : found.start()]
            end = found.end()
            last_words = " ".join(before.split()[-5:])
            parts = part_at(row, *found.span())
            if find_dates(found[0]) or bool(cues.FAX.search(" ".join(before.split()[-2:]))) != wants_fax:
                continue
            if wants_fax or cues.TELEPHONE.search(last_words):
                named.append(Sentence(f"{last_words} {found[0]}".strip(), parts))
            elif _WELL_FORMED.fullmatch(found[0]) and sum(map(str.isdigit, found[0])) >= _LEAST_DIGITS:
                bare.append(Sentence(f"{last_words} {found[0]}".strip(), parts))
    return _short((named or bare)[:_MOST_QUOTED])


def find_email(page: Page) -> Quote | None:
    return _matches(page, _EMAIL)


def find_website(page: Page) -> Quote | None:
    return _matches(page, _WEBSITE)


def find_number(page: Page, names: Sequence[str]) -> Quote | None:
    named = re.compile(rf"(?i)(?<![a-z])(?:{'|'.join(NUMBERS[name] for name in names)})(?![a-z])\D{{0,14}}\d")
    for index, row in enumerate(page.rows):
        below = page.rows[index + 1] if index + 1 < len(page.rows) else ()
        for parts in (row, row + below):
            found = named.search(joined(parts))
            if names and found and found.start() < len(joined(row)):
                return _short(part_at(parts, *found.span()), is_guess=parts is not row)
    return None


def find_nutrients(page: Page, names: Sequence[str]) -> Quote | None:
    """With the rows that say what amount of the food they are for."""
    named = re.compile(rf"(?i)(?<![a-z])(?:{'|'.join(NUTRIENTS[name] for name in names)})(?![a-z])")
    rows = [Sentence(joined(row), row) for row in page.rows]
    figures = [row for row in rows if named.search(row.text) and re.search(r"\d", row.text)]
    if not figures:
        return None
    return quote_of(row for row in rows if any(row is each for each in figures) or NUTRITION_BASIS.search(row.text))


def find_strength(page: Page) -> Quote | None:
    return _largest_with(page, _STRENGTH)


def find_size(page: Page) -> Quote | None:
    for row in page.rows:
        text = joined(row)
        if (cue := cues.NET_CONTENTS.search(text)) and not _NUTRITION.search(text) and cue.end() < len(text) - 1:
            return _short(part_at(row, cue.start(), len(text)))
    quote = _largest_with(page, _QUANTITY)
    return quote and quote._replace(is_guess=any(map(_NUTRITION.search, page.lines)))


def find_flavour(page: Page) -> Quote | None:
    """An ingredient is no flavour, so only large print counts, or print that says what it is."""
    tallest = max((thickness_of(part.box) for part in page.parts if part.score), default=0)
    named = [
        part
        for part in page.parts
        if (cues.FLAVOUR.search(part.text) or cues.FLAVOURS.search(part.text))
        and thickness_of(part.box) > tallest / 4
        and part.text.count(",") < 2
        and not cues.INGREDIENTS.search(part.text)
    ]
    best = max(named, key=lambda part: prominence(page.size, part.box), default=None)
    if best is None or not prominence(page.size, best.box):
        return None
    beside = [part for part in largest_lines(page.size, named, first=best) if part is not best]
    return _in_its_sentence(page, [best, *beside])


def find_name(page: Page) -> Quote | None:
    chosen = largest_lines(page.size, page.parts)
    quote = _in_its_sentence(page, chosen) if chosen else None
    return quote and quote._replace(lead=Lead.LARGEST_WORDS)


def find_passage(page: Page, question: FactQuestion) -> Quote | None:
    """The one sentence that has most of the question's words, if one clearly does."""
    patterns = [term_pattern(term) for term in question.terms]
    everything = sentences(page)
    counts = [sum(bool(pattern.search(each.text)) for pattern in patterns) for each in everything]
    most = max(counts, default=0)
    if not most or (most <= len(patterns) / 2 and not question.is_choice):
        return None
    best = [each for each, count in zip(everything, counts, strict=True) if count == most]
    if len(best) > _MOST_QUOTED:
        return None
    if any(len(each.text.split()) > _LONG_SENTENCE for each in best):
        parts = [part for each in best for part in each.parts if any(one.search(part.text) for one in patterns)]
        return _in_its_sentence(page, parts) if 0 < len(parts) <= _MOST_QUOTED else None
    chosen = {id(each): each for sentence in best for each in with_qualifiers(sentence, everything)}
    return quote_of(chosen.values())


def _matches(page: Page, pattern: re.Pattern[str]) -> Quote | None:
    found = [
        Sentence(match[0], part_at(parts, *match.span()))
        for parts in phrases(page)
        for match in pattern.finditer(joined(parts))
    ]
    return _short(found[:_MOST_QUOTED])


def _largest_with(page: Page, pattern: re.Pattern[str]) -> Quote | None:
    found = [parts for parts in phrases(page) if pattern.search(joined(parts))]
    if not found:
        return None
    best = max(found, key=lambda parts: thickness_of(parts[0].box))
    quote = _in_its_sentence(page, list(best))
    are_several = len({re.sub(r"\D", "", joined(parts)) for parts in found}) > 1
    return quote and quote._replace(lead=Lead.ONE_OF_SEVERAL if are_several else Lead.SAYS)


def _in_its_sentence(page: Page, parts: list[Line]) -> Quote | None:
    label = label_lines(parts, page.parts)
    return _short([Sentence(joined(label), tuple(label))]) if label else None


def _short(pieces: Sequence[Sentence | Line], is_guess: bool = False) -> Quote | None:
    if not pieces:
        return None
    quote = quote_of(pieces, is_guess=is_guess)
    return quote._replace(is_passage=bool(cues.FULL_STOP.search(quote.text)))
