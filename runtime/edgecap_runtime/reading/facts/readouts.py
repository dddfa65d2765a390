"""What a display shows."""

import re

from edgecap_runtime.language.en.display_units import UNIT
from edgecap_runtime.language.en.print_answers import Lead
from edgecap_runtime.reading.boxes import height_of, thickness_of
from edgecap_runtime.reading.facts.quote import Quote, quote_of
from edgecap_runtime.reading.page import Page, text_of
from edgecap_runtime.reading.reading_order import in_reading_order

_MOST_QUOTED = 3  # as on a blood pressure monitor
_LIKE_SIZE = 0.45  # of the tallest digits. Smaller ones are a date or a memory's number
_STANDS_OUT = 1.5  # times the height of all other print
_LONE_FIGURE = re.compile(rf"-?\d+(?:[.,:]\d+)? ?(?:{UNIT.pattern})?")


def find_readout(page: Page) -> Quote | None:
    if not page.displays:
        return _largest_figure(page)
    least_height = _LIKE_SIZE * height_of(page.displays[0].box)
    chosen = [each for each in page.displays[:_MOST_QUOTED] if height_of(each.box) >= least_height]
    if not any(each.text for each in chosen):
        return None
    parts = tuple(part for row in in_reading_order([each.line for each in chosen]) for part in row)
    is_firm = all(each.is_firm for each in chosen)
    # A second frame would share a doubt such as a cut-off digit, and so cannot lift it.
    text = ", ".join(text_of([part]) for part in parts)
    return Quote(text, parts, is_firm, Lead.DISPLAY, is_guess=not is_firm)


def _largest_figure(page: Page) -> Quote | None:
    """A screen with ordinary type shows its reading far larger than all else, as the marks of a dial do not."""
    parts = sorted(page.parts, key=lambda part: -thickness_of(part.box))
    if not parts or not _LONE_FIGURE.fullmatch(parts[0].text):
        return None
    if len(parts) > 1 and thickness_of(parts[0].box) < _STANDS_OUT * thickness_of(parts[1].box):
        return None
    return quote_of(parts[:1], Lead.LARGEST_FIGURE, is_guess=True)._replace(is_passage=False)
