"""Directions, ingredients and warnings, which are never cut short.

A sentence is left out only if it stands under another heading and has no word that could bear on the question.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from edgecap_runtime.language.en import print_cues as cues
from edgecap_runtime.language.en.print_messages import UNREADABLE
from edgecap_runtime.language.en.print_questions import ALLERGENS, other_names, term_pattern
from edgecap_runtime.reading.facts.quote import Quote, Sentence, quote_of, sentences
from edgecap_runtime.reading.page import Page

_SHORT_PREAMBLE = 30  # in words. More than this before any heading is advertising
_HEADINGS = cues.INGREDIENTS, cues.COOKING, cues.DIRECTIONS, cues.WARNINGS, cues.OTHER_HEADINGS


class _Topic(NamedTuple):
    headings: tuple[re.Pattern[str], ...]
    signs: tuple[re.Pattern[str], ...]  # that the page has it at all
    bearing: tuple[re.Pattern[str], ...]  # on it, under any heading


_ALLERGEN = cues.words("; ".join(f"{word}s?" for group in ALLERGENS for word in group.split() if word != "sugar"))
_DOSE = _Topic(
    (cues.DIRECTIONS, cues.WARNINGS, cues.COOKING),
    (cues.DIRECTIONS, cues.DOSE_VERBS),
    (cues.DOSING, cues.DIRECTIONS, cues.WARNINGS, cues.QUALIFIER),
)
_COOKING = _Topic(
    (cues.COOKING, cues.DIRECTIONS, cues.WARNINGS),
    (cues.COOKING, cues.COOKING_VERBS),
    (cues.COOKING, cues.COOKING_VERBS),
)
_DIRECTIONS = _Topic(_DOSE.headings, (*_DOSE.signs, *_COOKING.signs, cues.WARNINGS), _DOSE.bearing + _COOKING.bearing)
_INGREDIENTS = _Topic(
    (cues.INGREDIENTS, cues.WARNINGS),
    (cues.INGREDIENTS, cues.ALLERGY),
    (cues.ALLERGY, cues.WARNINGS, cues.QUALIFIER, _ALLERGEN),
)


def find_dose(page: Page) -> Quote | None:
    return _whole(page, _DOSE)


def find_directions(page: Page) -> Quote | None:
    return _whole(page, _DIRECTIONS)


def find_cooking(page: Page) -> Quote | None:
    return _whole(page, _COOKING)


def find_ingredients(page: Page, terms: Sequence[str] = ()) -> Quote | None:
    """With the warnings, and with every sentence that names one of the terms."""
    named = tuple(term_pattern(name) for term in terms for name in other_names(term))
    return _whole(page, _Topic(_INGREDIENTS.headings, _INGREDIENTS.signs + named, _INGREDIENTS.bearing + named))


def names_in(text: str, terms: Sequence[str]) -> list[str]:
    """The terms that it has, or for one that it lacks, the other names of that allergen."""
    found: list[str] = []
    for term in terms:
        others = [name for name in other_names(term) if term_pattern(name).search(text)]
        found += [term] if term_pattern(term).search(text) else others[:2]
    return list(dict.fromkeys(found))


def _whole(page: Page, topic: _Topic) -> Quote | None:
    everything = sentences(page)
    if not any(sign.search(each.text) for sign in topic.signs for each in everything):
        return None
    headed = _with_headings(everything)
    preamble = sum(len(each.text.split()) for heading, each in headed if heading is None)
    keeps_preamble = preamble <= _SHORT_PREAMBLE or not any(heading in topic.headings for heading, _ in headed)
    chosen = [
        each
        for heading, each in headed
        if heading in topic.headings
        or (heading is None and keeps_preamble)
        or UNREADABLE in each.text
        or any(cue.search(each.text) for cue in topic.bearing + topic.signs)
    ]
    return quote_of(chosen)


def _with_headings(everything: list[Sentence]) -> list[tuple[re.Pattern[str] | None, Sentence]]:
    headed = []
    heading = None
    for sentence in everything:
        if found := cues.HEADING.match(sentence.text):
            heading = next((each for each in _HEADINGS if each.search(found[0])), heading)
        headed.append((heading, sentence))
    return headed
