"""Questions about one fact in print. The functions that take `reader` run in the reader's process."""

from functools import partial
from typing import TYPE_CHECKING

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import move_messages, print_answers, watch_messages
from edgecap_runtime.language.en.print_answers import Lead
from edgecap_runtime.language.en.print_messages import runs_off
from edgecap_runtime.language.en.print_questions import NEEDS_NEW_LOOK, FactQuestion, parse_question
from edgecap_runtime.reading.facts.answer import Fact, Progress, answer_fact, find_fact
from edgecap_runtime.reading.facts.dates import pointer_to_date
from edgecap_runtime.reading.page import Page
from edgecap_runtime.reading.passages import fact_reply
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests.reading import READER, keep_page, steady_frame
from edgecap_runtime.requests.session import Session
from edgecap_runtime.requests.steps import Steps, look, say, take_frame, work
from edgecap_runtime.requests.watching import Attempt, Outcome, keep_looking
from edgecap_runtime.scene import questions

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View
    from edgecap_runtime.reading.ocr import TextReader
    from edgecap_runtime.scene.answers import Answers

_VALUE = FactQuestion("money")


def fact(intent: Intent, session: Session) -> Steps[None]:
    question = parse_question(intent.text)
    sought = print_answers.name_of(question.kind)
    if sought and watch_messages.asks_to_search(intent.text):
        yield from _search(intent, session, question, sought)
    else:
        yield from _answer(question, session)


def money(intent: Intent, session: Session) -> Steps[None]:
    """Asked how much this is, it may be shown a note, a receipt or a price."""
    question = parse_question(intent.text)
    yield from _answer(question if question.kind in ("price", "total") else _VALUE, session)


def value_of_note(otherwise: Reply) -> Steps[None]:
    """For a thing in the hand that looks like money."""
    frame = yield from take_frame()
    found = yield from work(READER, partial(_of_note, frame, _VALUE, None))
    yield from say(fact_reply(found._replace(before=(print_answers.LOOKS_LIKE_MONEY,))) if found.quote else otherwise)


def _answer(question: FactQuestion, session: Session) -> Steps[None]:
    frame = yield from steady_frame(session)
    found = yield from one_look(frame, question)
    kept = session.page
    if not (kept and kept.holds(found.page)):
        yield from say(reply := fact_reply(found))
        keep_page(session, found.page, reply)
        return
    if not found.quote and question.kind not in NEEDS_NEW_LOOK and (before := find_fact(kept.page, question)).quote:
        found = before._replace(before=(move_messages.FROM_THE_PAGE, *before.before))
    yield from say(fact_reply(found))


def _search(intent: Intent, session: Session, question: FactQuestion, sought: str) -> Steps[None]:
    """Each frame may confirm the figures that were last read."""
    earlier = None
    is_first = True

    def attempt() -> Steps[Attempt]:
        nonlocal earlier, is_first
        frame = yield from (steady_frame(session) if is_first else take_frame())
        is_first = False
        found = yield from one_look(frame, question, earlier)
        if found.quote:
            earlier = found
        return _as_attempt(found)

    session.page = None  # the pack will be turned, so that page is no longer the one in hand
    yield from keep_looking(intent, session, sought, attempt)
    if earlier:
        keep_page(session, earlier.page, fact_reply(earlier))


def _as_attempt(found: Fact) -> Attempt:
    reply = fact_reply(found)
    if found.quote and found.quote.lead is not Lead.ONLY_MADE:  # the day it was made is not the one sought
        return Attempt(Outcome.READ if found.progress is Progress.FOUND else Outcome.DOUBTFUL, reply)
    if found.progress is Progress.NOT_IN_VIEW:
        return Attempt(Outcome.NOTHING, reply)
    if found.question.kind in ("expiry", "date") and (pointer := pointer_to_date(found.page)):  # "see lid"
        return Attempt(Outcome.NEAR, reply, print_answers.quoted(Lead.SAYS, pointer))
    return Attempt(Outcome.NEAR, reply, runs_off(found.page.cut_off) if found.page.cut_off else "")


def one_look(frame: Pixels, question: FactQuestion, earlier: Fact | None = None) -> Steps[Fact]:
    """The model is asked whether the view is of money only if the print leaves that open."""
    found = yield from work(READER, partial(_read, frame, question, earlier))
    if found.may_be_of_a_note and (yield from look(_is_money)):
        found = yield from work(READER, partial(_of_note, frame, question, found.page))
    return found


def _read(frame: Pixels, question: FactQuestion, earlier: Fact | None, reader: "TextReader") -> Fact:
    return answer_fact(reader, frame, question, earlier)


def _of_note(frame: Pixels, question: FactQuestion, page: Page | None, reader: "TextReader") -> Fact:
    return answer_fact(reader, frame, question, looks_like_money=True, page=page)


def _is_money(answers: "Answers", view: "View") -> bool:
    return questions.is_money(view)
