"""What is said around a fact that is quoted from print."""

from collections.abc import Sequence
from enum import Enum

from edgecap_runtime.language.en.messages import listed
from edgecap_runtime.language.en.print_messages import quotable
from edgecap_runtime.language.en.print_questions import FactKind


class Lead(Enum):
    """How a quotation is brought in, which tells why it was chosen."""

    SAYS = "It says: {}"
    ONLY_DATE = "The only date that I read is {}"
    LATER_DATE = "The latest date that I read is {}"
    EARLIER_DATE = "The earliest date that I read is {}"
    MAY_BE_DATE = "This may be the date: {}"
    ONLY_MADE = "I read only when it was made: {}"
    ONLY_SUBTOTAL = "I read no total, only this: {}"
    LARGEST_WORDS = "The largest words are: {}"
    AT_THE_TOP = "At the top it says: {}"
    ADDRESS = "The address says: {}"
    ONE_OF_SEVERAL = "There are several. The largest says: {}"
    DISPLAY = "The display says: {}"
    LARGEST_FIGURE = "The largest figure is {}"


_NAMES: dict[FactKind, str] = {
    "expiry": "an expiry date",
    "made": "the day that it was made",
    "due": "a due date",
    "date": "a date",
    "total": "a total",
    "price": "a price",
    "money": "a value on it",
    "sender": "who it is from",
    "recipient": "who it is for",
    "address": "an address",
    "telephone": "a telephone number",
    "email": "an email address",
    "website": "a web address",
    "name": "a name",
    "author": "an author",
    "flavour": "a flavour or a scent",
    "size": "a size or a weight",
    "strength": "its strength",
    "dose": "the dose",
    "directions": "the directions",
    "cooking": "cooking instructions",
    "ingredients": "the ingredients",
    "contains": "the ingredients",
    "nutrient": "that figure",
    "number": "that number",
    "display": "a display",
}
_TURN_OVER = "Turn it over, and ask again."
_TRY_THE_BACK = "Turn the pack to its back or its side."
_TRY_THE_FRONT = "Show me the front, from a little further off."
_WAYS: dict[FactKind, str] = {
    **dict.fromkeys(("expiry", "made"), "Turn it slowly, and try the lid, the base and the seams."),
    "display": "Face it squarely, with all of it in view, and tilt it away from the light.",
    "total": "Show me the lower part of the page.",
    "money": "Hold one note flat, with its corners in view, or turn it over.",
    **dict.fromkeys(("name", "author", "flavour", "strength", "size"), _TRY_THE_FRONT),
    **dict.fromkeys(("dose", "directions", "cooking", "ingredients", "contains", "nutrient"), _TRY_THE_BACK),
}

CANNOT_TELL = "I cannot tell."
NOT_MENTIONED = "I cannot tell. I did not read that word, but it may be printed under another name."
OFFER_TO_READ = 'I did not find the answer in the print. Say "read this" to hear all of it.'
COME_CLOSER = "Some print is too small or too blurred. Bring it closer, and hold it still."
UNSURE = "I am not sure of that."
UNSURE_OF_FIGURES = "I am not sure of the figures."
MAY_BE_MORE = "Some of it may be missing."
CHECK_THE_DOSE = "I can misread, so check the dose with a pharmacist."
LOOKS_LIKE_MONEY = "Looks like money."
NO_ADDING = "I do not add up notes."
SEVERAL_NOTES = "I read more than one value. Show me one note at a time."


def name_of(kind: FactKind) -> str | None:
    return _NAMES.get(kind)


def not_in_view(kind: FactKind) -> str:
    return f"I could not read {_NAMES.get(kind, 'that')}."


def way_to_turn(kind: FactKind) -> str:
    return _WAYS.get(kind, _TURN_OVER)


def quoted(lead: Lead, text: str) -> str:
    sentence = lead.value.format(quotable(text).rstrip(",;: "))
    return sentence if sentence.endswith((".", "!", "?")) else f"{sentence}."


def note_value(value: int, currency: Sequence[str] | None) -> str:
    return f"{value} {currency[value != 1]}" if currency else str(value)


def mentions(names: Sequence[str]) -> str:
    """Which says neither that it has them nor that it has not."""
    return f"The print mentions {listed(names)}."
