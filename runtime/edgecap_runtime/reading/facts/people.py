"""Who a letter is from or for, and who wrote a book."""

import re

import numpy as np

from edgecap_runtime.language.en import print_cues as cues
from edgecap_runtime.language.en.print_answers import Lead
from edgecap_runtime.reading.boxes import axes_of, gaps_between, offset_of, thickness_of, width_of
from edgecap_runtime.reading.facts.quote import Quote, quote_of
from edgecap_runtime.reading.page import Line, Page

_MOST_LINES = 6  # in an address
# In heights of a line.
_NEXT_LINE = 0.7
_SIGNATURE = 4.0  # the room that is left for one
_TOP = 0.25  # the share of the print's height that holds a letterhead


def find_sender(page: Page) -> Quote | None:
    if named := _after(page, cues.SENDER):
        is_signed = _depth(page, named[0]) > 1 / 2
        head = _letterhead(page) if is_signed else None
        return quote_of([head, *named] if head else named)
    if head := _letterhead(page):
        return quote_of([head], Lead.AT_THE_TOP)
    addresses = _addresses(page)
    # On an envelope, the sender's address is the one above the other.
    return quote_of(addresses[0][:2], Lead.AT_THE_TOP, is_guess=True) if len(addresses) > 1 else None


def find_recipient(page: Page) -> Quote | None:
    address = _recipients_address(page)
    if address and cues.TITLED_NAME.match(address[0].text):
        return quote_of(address[:2], Lead.ADDRESS)
    if named := _after(page, cues.RECIPIENT):
        return quote_of(named)
    return quote_of(address[:2], Lead.ADDRESS, is_guess=len(_addresses(page)) < 2) if address else None


def find_address(page: Page) -> Quote | None:
    addresses = _addresses(page)[:2]
    return quote_of(part for address in addresses for part in address) if addresses else None


def find_author(page: Page) -> Quote | None:
    named = _after(page, cues.AUTHOR)
    return quote_of(named) if named else None


def _after(page: Page, cue: re.Pattern[str]) -> list[Line]:
    """The first line with the cue, and the two under it if it has no name itself."""
    for part in page.parts:
        found = cue.search(part.text)
        if not found or len(part.text[: found.start()].split()) > 2:
            continue
        rest = part.text[found.end() :].strip(" ,.:")
        if rest[:1].isupper():
            return [part]
        row = next(row for row in page.rows if any(part is each for each in row))
        beside = [each for each in row if offset_of(part.box, each.box)[0] > 0 and part.text.endswith(":")]
        following = beside[:1] or _column(page, part, _SIGNATURE)[1:3]
        if not rest and following:
            return [part, *following]
    return []


def _column(page: Page, first: Line, first_gap: float = _NEXT_LINE) -> list[Line]:
    """It and the lines that follow close under it."""
    column = [first]
    while len(column) < _MOST_LINES:
        box = column[-1].box
        reach = (first_gap if len(column) == 1 else _NEXT_LINE) * thickness_of(box)
        under = [
            part
            for part in page.parts
            if part.score and offset_of(box, part.box)[1] > thickness_of(box) / 2
            if gaps_between(box, part.box)[0] < 0 and gaps_between(box, part.box)[1] < reach
        ]
        if not under:
            break
        column.append(min(under, key=lambda part: offset_of(box, part.box)[1]))
    return column


def _addresses(page: Page) -> list[list[Line]]:
    """From the top. Each ends at its postcode, or at its street's next line."""
    found: list[list[Line]] = []
    for part in page.parts:
        if not part.score or len(part.text.split()) > 8 or any(part is each for known in found for each in known):
            continue
        column = _column(page, part)
        streets = [index for index, each in enumerate(column) if cues.STREET.search(each.text)]
        codes = [index for index, each in enumerate(column) if cues.POSTCODE.search(each.text)]
        if (streets or codes) and len(column) > 1:
            found.append(column[: (codes[0] if codes else streets[0] + 1) + 1])
    return found


def _recipients_address(page: Page) -> list[Line]:
    addresses = [each for each in _addresses(page) if not cues.SENDER.search(each[0].text)]
    titled = [each for each in addresses if cues.TITLED_NAME.match(each[0].text)]
    private = [each for each in addresses if not cues.ORGANISATION.search(each[0].text)]
    return titled[0] if titled else private[-1] if private else []


def _letterhead(page: Page) -> Line | None:
    recipient = _recipients_address(page)
    top = [
        part
        for part in page.parts
        if _depth(page, part) < _TOP and cues.ORGANISATION.search(part.text) and len(part.text.split()) <= 8
        if not any(part is each for each in recipient)
    ]
    return max(top, key=lambda part: thickness_of(part.box), default=None)


def _depth(page: Page, part: Line) -> float:
    """From 0 at the top of the print to 1 at its foot."""
    down = axes_of(max((each.box for each in page.parts), key=width_of))[1]
    depths = np.array([each.box.mean(axis=0) @ down for each in page.parts])
    return float((part.box.mean(axis=0) @ down - depths.min()) / (np.ptp(depths) or 1))
