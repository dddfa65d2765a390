"""From a question and a page to what the wearer hears. Only `answer_fact` needs the OCR models."""

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edgecap_runtime.camera.frame_filter import assess
from edgecap_runtime.camera.preprocess import Pixels, in_colour
from edgecap_runtime.language.en import messages
from edgecap_runtime.language.en import print_answers as say
from edgecap_runtime.language.en import print_cues as cues
from edgecap_runtime.language.en.print_answers import Lead
from edgecap_runtime.language.en.print_messages import END_OF_TEXT, NO_TEXT, UNREADABLE, Edge, runs_off
from edgecap_runtime.language.en.print_questions import FactKind, FactQuestion, parse_question
from edgecap_runtime.reading.boxes import thickness_of
from edgecap_runtime.reading.facts import amounts, banknotes, dates, fields, people, readouts, sections
from edgecap_runtime.reading.facts.quote import Quote, has
from edgecap_runtime.reading.page import Line, Page

if TYPE_CHECKING:  # only the process that reads may load ONNX Runtime for it
    from edgecap_runtime.reading.ocr import TextReader

_FINDERS: dict[FactKind, Callable[[Page, FactQuestion], Quote | None]] = {
    "expiry": lambda page, _: dates.find_date(page, "expiry"),
    "made": lambda page, _: dates.find_date(page, "made"),
    "due": lambda page, _: dates.find_date(page, "due"),
    "date": lambda page, _: dates.find_date(page, "date"),
    "total": lambda page, _: amounts.find_total(page),
    "price": lambda page, _: amounts.find_total(page) or amounts.find_price(page),
    "money": lambda page, _: amounts.find_total(page),  # a "bill" that is no banknote
    "sender": lambda page, _: people.find_sender(page),
    "recipient": lambda page, _: people.find_recipient(page),
    "address": lambda page, _: people.find_address(page),
    "author": lambda page, _: people.find_author(page),
    "telephone": lambda page, question: fields.find_telephone(page, wants_fax=bool(question.terms)),
    "email": lambda page, _: fields.find_email(page),
    "website": lambda page, _: fields.find_website(page),
    "name": lambda page, _: fields.find_name(page),
    "flavour": lambda page, _: fields.find_flavour(page),
    "size": lambda page, _: fields.find_size(page),
    "strength": lambda page, _: fields.find_strength(page),
    "nutrient": lambda page, question: fields.find_nutrients(page, question.terms),
    "number": lambda page, question: fields.find_number(page, question.terms),
    "display": lambda page, _: readouts.find_readout(page),
    "dose": lambda page, _: sections.find_dose(page),
    "directions": lambda page, _: sections.find_directions(page),
    "cooking": lambda page, _: sections.find_cooking(page),
    "ingredients": lambda page, _: sections.find_ingredients(page),
    "contains": lambda page, question: sections.find_ingredients(page, question.terms),
}
_NEAR: dict[FactKind, re.Pattern[str]] = {  # the words that stand beside each
    "expiry": cues.EXPIRES,
    "date": cues.EXPIRES,
    "made": cues.MADE,
    "due": cues.DUE,
    "total": cues.TOTAL,
    "price": cues.PRICE,
    "telephone": cues.TELEPHONE,
    "money": cues.ISSUER,
}
_WHOLE_SECTIONS: tuple[FactKind, ...] = "dose", "directions", "cooking", "ingredients", "contains"
_DATES: tuple[FactKind, ...] = "expiry", "made", "due", "date"
_OF_NOTES: tuple[FactKind, ...] = "money", "price", "total"
_MUCH_UNREAD = 1 / 3  # of a page's parts


class Progress(Enum):
    """For a search that goes on over many frames."""

    FOUND = auto()  # a further look would not better it
    NEAR = auto()  # the words that go with it are in view, or it was read with a doubt
    NOT_IN_VIEW = auto()


class Fact(NamedTuple):
    question: FactQuestion
    progress: Progress
    page: Page
    quote: Quote | None = None  # None if it was not read
    is_sure: bool = False  # whether it was read, and no doubt is spoken
    before: tuple[str, ...] = ()  # the device's own sentences, ahead of the quotation and after it
    after: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        """The whole answer, with its figures as digits."""
        quotation = [say.quoted(self.quote.lead, self.quote.text)] if self.quote else []
        ending = [END_OF_TEXT.text] if self.quote and self.quote.is_passage else []
        return " ".join([*self.before, *quotation, *ending, *self.after])

    @property
    def may_be_of_a_note(self) -> bool:
        """Whether the answer would change if the view were known to be of money."""
        is_settled = banknotes.has_money_words(self.page) or amounts.find_total(self.page)
        return self.question.kind in _OF_NOTES and not is_settled


def answer_fact(
    reader: "TextReader",
    frame: Pixels,
    question: str | FactQuestion,
    earlier: Fact | None = None,
    looks_like_money: bool = False,
    page: Page | None = None,
) -> Fact:
    """`earlier` is the answer from another frame, whose figures may confirm these. `page` is this frame's, if known."""
    asked = parse_question(question) if isinstance(question, str) else question

    def look(view: Pixels, page: Page) -> Fact:
        fact = find_fact(page, asked, earlier, looks_like_money)
        if wanted := _worth_a_second_reading(fact, looks_like_money):
            fact = find_fact(reader.checked(view, page, wanted), asked, earlier, looks_like_money)
        return fact

    read = reader.display_page if asked.kind == "display" else reader.page
    fact = look(frame, page or read(frame))
    if _is_about_a_note(fact.page, asked, looks_like_money) and not banknotes.find_note(fact.page):
        # A lone figure has no line to show which way up it is, and a note is held any way up.
        view = np.ascontiguousarray(np.rot90(frame))
        turned = look(view, reader.page(view))
        return turned._replace(page=fact.page) if turned.quote else fact
    if not fact.page.lines and (flaw := assess(in_colour(frame)).flaw) in ("dark", "blurred"):
        return fact._replace(before=(say.not_in_view(asked.kind), messages.as_sentence(messages.HINTS[flaw])))
    return fact


def find_fact(page: Page, question: FactQuestion, earlier: Fact | None = None, looks_like_money: bool = False) -> Fact:
    """A figure is firm only if the page, or `earlier`, has a second reading of it."""
    if _is_about_a_note(page, question, looks_like_money):
        return _of_note(page, question)
    quote = _FINDERS.get(question.kind, fields.find_passage)(page, question)
    if quote is None:
        return _not_found(page, question)
    is_confirmed = quote.is_confirmed or bool(earlier and earlier.quote and _agree(quote, earlier.quote))
    quote = quote._replace(is_confirmed=is_confirmed)
    if question.kind in _WHOLE_SECTIONS:
        return _of_section(page, question, quote)
    edges = _edges_at(page, quote)
    is_sure = is_confirmed and not quote.is_guess and not edges and UNREADABLE not in quote.text
    after = [] if is_sure else [say.UNSURE]
    if quote.lead is Lead.ONLY_MADE:
        after = [say.UNSURE] if not is_confirmed else []
        after += [say.not_in_view(question.kind), say.way_to_turn(question.kind)]
    if edges:
        after.append(runs_off(edges))
    if question.kind == "strength":
        after.append(say.CHECK_THE_DOSE)
    return Fact(question, Progress.FOUND if is_sure else Progress.NEAR, page, quote, is_sure, after=tuple(after))


def _worth_a_second_reading(fact: Fact, looks_like_money: bool) -> list[Line]:
    if _is_about_a_note(fact.page, fact.question, looks_like_money):
        return banknotes.figures_on(fact.page)
    wanted = list(fact.quote.parts) if fact.quote and not fact.quote.is_confirmed else []
    if fact.question.kind in _DATES and (not fact.quote or fact.quote.is_guess):
        wanted += dates.likely_stamps(fact.page)
    return list({id(part): part for part in wanted}.values())


def _agree(quote: Quote, other: Quote) -> bool:
    """A camera that has frozen gives the same box, and that is no second reading."""
    is_same_view = all(np.array_equal(one.box, two.box) for one, two in zip(quote.parts, other.parts, strict=False))
    return not is_same_view and re.findall(r"\d+", quote.text) == re.findall(r"\d+", other.text)


def _edges_at(page: Page, quote: Quote) -> tuple[Edge, ...]:
    """Those that cut the page's text and that the quotation's figures reach: 12.50 may be the end of 112.50."""
    if not quote.parts:
        return ()
    corners = np.concatenate([part.box for part in quote.parts])
    left, top = corners.min(axis=0)
    right, bottom = page.size - corners.max(axis=0)
    margins = {"left": left, "top": top, "right": right, "bottom": bottom}
    return tuple(edge for edge in page.cut_off if margins[edge] < thickness_of(quote.parts[0].box) / 4)


def _of_section(page: Page, question: FactQuestion, quote: Quote) -> Fact:
    """What is wrong with it comes first, since the wearer may rather aim again than hear it."""
    before = []
    after = [] if quote.is_confirmed else [say.UNSURE_OF_FIGURES]
    is_whole = quote.is_confirmed and not page.cut_off and UNREADABLE not in quote.text
    is_sure = is_whole
    if question.kind == "contains":
        names = sections.names_in(quote.text, question.terms)
        before.append(say.mentions(names) if names else say.NOT_MENTIONED)
        is_sure = is_whole and bool(names)
    if page.cut_off:
        before += [runs_off(page.cut_off), say.MAY_BE_MORE]
    if question.kind in ("contains", "ingredients") and not has(cues.INGREDIENTS, page):
        after += [say.not_in_view(question.kind), say.way_to_turn(question.kind)]
        is_sure = is_whole = False
    if question.kind == "dose" or (question.kind == "directions" and cues.MEDICINE.search(quote.text)):
        after.append(say.CHECK_THE_DOSE)
    progress = Progress.FOUND if is_whole else Progress.NEAR
    return Fact(question, progress, page, quote, is_sure, tuple(before), tuple(after))


def _not_found(page: Page, question: FactQuestion) -> Fact:
    kind = question.kind
    if kind not in _FINDERS:
        return Fact(question, Progress.NOT_IN_VIEW, page, before=(say.OFFER_TO_READ if page.lines else NO_TEXT,))
    said = [say.CANNOT_TELL] if kind == "contains" else []
    said.append(say.not_in_view(kind))
    is_near = bool(page.displays) if kind == "display" else kind in _NEAR and has(_NEAR[kind], page)
    if kind in ("expiry", "date") and (pointer := dates.pointer_to_date(page)):
        said.append(say.quoted(Lead.SAYS, pointer))
    elif page.cut_off and (is_near or kind not in _DATES):
        said.append(runs_off(page.cut_off))
    elif is_near and sum(not part.score for part in page.parts) > _MUCH_UNREAD * len(page.parts):
        said.append(say.COME_CLOSER)
    else:
        said.append(say.way_to_turn(kind))
    return Fact(question, Progress.NEAR if is_near else Progress.NOT_IN_VIEW, page, before=tuple(said))


def _is_about_a_note(page: Page, question: FactQuestion, looks_like_money: bool) -> bool:
    may_be_one = question.kind in _OF_NOTES and (looks_like_money or banknotes.has_money_words(page))
    return may_be_one and not amounts.find_total(page)  # a bank's letter names the bank too


def _of_note(page: Page, question: FactQuestion) -> Fact:
    note = banknotes.find_note(page)
    if note is None:
        return Fact(question, Progress.NEAR, page, before=(messages.MONEY, say.way_to_turn("money")))
    if note.value is None:
        return Fact(question, Progress.NEAR, page, before=(say.SEVERAL_NOTES,))
    quote = Quote(say.note_value(note.value, note.currency), (), note.is_sure)
    before = (say.NO_ADDING,) if question.kind == "total" else ()
    if note.is_sure:
        return Fact(question, Progress.FOUND, page, quote, True, before)
    return Fact(question, Progress.NEAR, page, quote, False, before, (say.UNSURE,))
