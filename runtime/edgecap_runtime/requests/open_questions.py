"""Requests that a vision-language model has a part in. Print, taught things and our own heads come first."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from edgecap_runtime import safety
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages, open_messages, open_questions, print_answers
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.model.vlm_folder import can_prepare, find_vlm
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests import codes, facts, reading, view, vlm
from edgecap_runtime.requests.session import Session, Sight
from edgecap_runtime.requests.steps import Steps, decline, do, look, replies_of, say, start, work
from edgecap_runtime.scene import questions
from edgecap_runtime.scene.describe import describe
from edgecap_runtime.vlm import checks
from edgecap_runtime.vlm.confidence import Evidence
from edgecap_runtime.vlm.more import lacking_a_colour, news_in

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View
    from edgecap_runtime.scene.answers import Answers
    from edgecap_runtime.vlm.answerer import Answerer

# For "tell me more".
_FEWEST_SENTENCES = 2
_MOST_SENTENCES = 3


def open_question(intent: Intent, session: Session) -> Steps[None]:
    form = open_questions.form_of(intent.text)
    has_server = session.settings.server.url is not None
    refusal = safety.model_refusal(intent.text, form, has_server)
    if refusal in (Refusal.YES_OR_NO, Refusal.CHOICE) and open_questions.suggests_a_name(intent.text):
        yield from decline(open_messages.ONLY_WHAT_I_SEE)
        yield from view.holding(intent, session)
    elif refusal:
        yield from decline(refusal.value)
    elif has_server or (yield from _has_model(intent, session)):
        yield from _answer_openly(intent.text, session)


def _has_model(intent: Intent, session: Session) -> Steps[bool]:
    """If it has none yet, the wearer has been told why."""
    state = session.vlm
    if not state.folder:
        state.folder = yield from do(partial(find_vlm, session.settings.model.bundle), open_messages.MODEL_FAILED)
    if state.folder:
        return True
    if not can_prepare():
        yield from decline(open_messages.NOT_INSTALLED)
    elif intent.is_confirmed or state.is_downloading:
        return (yield from vlm.download(session))
    else:
        yield from vlm.offer_download(intent, session)
    return False


def _answer_openly(question: str, session: Session) -> Steps[None]:
    if last := vlm.last_sight(question, session):
        yield from _follow_up(question, last, session, may_send=True)
        return
    if session.vlm.folder and not session.settings.server.url:
        yield from start(vlm.model_service(session.vlm.folder))
    sight = yield from vlm.take_sight(session)
    if flaw := sight.evidence.quality.flaw:
        yield from say(questions.hint(flaw))
    elif reply := (yield from vlm.answer(question, sight, session, may_send=True)):
        yield from say(reply)
    else:
        yield from decline(_why_not(question, sight))
        if open_questions.asks_for_a_kind(question):
            yield from reading.say_label((yield from reading.label_words(sight.frame)))


def _follow_up(question: str, sight: Sight, session: Session, may_send: bool) -> Steps[None]:
    question = open_questions.about(question, sight.topic)
    reply = yield from vlm.answer(question, sight, session, may_send)
    reply = reply or Reply("declined", _why_not(question, sight))
    yield from say(replace(reply, text=f"{open_messages.OF_THE_LAST_VIEW} {reply.text}"))


def _why_not(question: str, sight: Sight) -> str:
    refusal = checks.view_refusal(question, sight.evidence, sight.printed or ())
    refusal = refusal or safety.model_refusal(question, open_questions.form_of(question))
    return refusal.value if refusal else open_messages.NOT_SURE


def colour(intent: Intent, session: Session) -> Steps[None]:
    """Our own head tells the colour of the middle of the view, and the model that of a thing that is named."""
    is_asked = session.vlm.folder and open_questions.form_of(intent.text) == "colour"
    if safety.model_refusal(intent.text, "colour") is Refusal.LOOKS:
        yield from decline(Refusal.LOOKS.value)
    elif is_asked and (last := vlm.last_sight(intent.text, session)):
        yield from _follow_up(intent.text, last, session, may_send=False)
    elif is_asked and open_questions.names_a_thing(intent.text):
        frame = yield from vlm.frame_to_ask_about(session)
        own, evidence = yield from look(_own_colour, closely=True)
        reply = yield from vlm.answer(intent.text, vlm.keep_sight(session, frame, evidence), session)
        if not reply and own.answers and not open_questions.points_at_it(intent.text):
            reply = Reply("declined", open_messages.NOT_SURE)  # the middle of the view may be something else
        yield from say(reply or own)
    else:
        yield from view.colour(intent, session)


def _own_colour(answers: "Answers", seen: "View") -> tuple[Reply, Evidence]:
    return view.colour_in_hand(answers, seen), vlm.evidence_of(answers, seen)


def holding(intent: Intent, session: Session) -> Steps[None]:
    if open_questions.form_of(intent.text) in ("look", "activity"):  # a thing's name would answer another question
        yield from open_question(intent, session)
    else:
        yield from _with_model_if_any(view.holding, _holding_with_model, intent, session)


def fact(intent: Intent, session: Session) -> Steps[None]:
    """The model reads a stylised title or flavour that OCR misses. No other fact is its to tell."""
    if open_questions.form_of(intent.text) == "name":
        yield from _with_model_if_any(facts.fact, _fact_with_model, intent, session)
    else:
        yield from facts.fact(intent, session)


def _with_model_if_any(
    alone: Callable[[Intent, Session], Steps[None]],
    with_model: Callable[[Intent, Session], Steps[None]],
    intent: Intent,
    session: Session,
) -> Steps[None]:
    """`with_model` first answers as `alone` would. The model adds only what that has not told."""
    if intent.is_confirmed and not (yield from _has_model(intent, session)):
        return
    if session.vlm.folder or _may_send(intent, session):
        yield from with_model(intent, session)
        return
    replies = yield from replies_of(alone(intent, session))
    is_in_doubt = not any(each.is_sure or each.kind in ("quotation", "hint") for each in replies)
    if open_questions.asks_for_a_kind(intent.text) and is_in_doubt and not session.vlm.has_offered and can_prepare():
        yield from vlm.offer_download(intent, session)


def _may_send(intent: Intent, session: Session) -> bool:
    return open_questions.asks_for_a_kind(intent.text) and session.settings.server.url is not None


def _holding_with_model(intent: Intent, session: Session) -> Steps[None]:
    yield from start(codes.SCANNER)
    frame = yield from vlm.frame_to_ask_about(session)
    thing, evidence = yield from look(_own_name, closely=True)
    sight = vlm.keep_sight(session, frame, evidence)
    code = yield from codes.held_code(session)
    replies = yield from replies_of(view.say_held(thing, code), holds_back=True)
    if code and code.names_a_product:
        return
    answers = [each for each in replies if each.answers]
    is_taught = any(each.source == "taught" for each in answers)
    is_named = any(each.is_sure for each in answers[:1] if each.kind == "answer")
    wants_kind = open_questions.asks_for_a_kind(intent.text)
    is_settled = is_taught or (is_named and not wants_kind and not evidence.shows_a_pack)
    if not is_settled and (reply := (yield from _addition(answers, sight, intent, session))):
        yield from say(reply)
    elif not answers:
        yield from _say_refusals(replies)
    elif _lacks_the_name(intent.text, answers):
        yield from decline(print_answers.not_in_view("name"))


def _own_name(answers: "Answers", seen: "View") -> tuple[view.InHand, Evidence]:
    return view.thing_in_hand(answers, seen), vlm.evidence_of(answers, seen)


def _fact_with_model(intent: Intent, session: Session) -> Steps[None]:
    sight = yield from vlm.take_sight(session)
    replies = yield from replies_of(facts.fact(intent, session), holds_back=True)
    answers = [each for each in replies if each.answers]
    if any(each.is_sure for each in answers):
        return
    reply = yield from _addition(answers, sight, intent, session)
    if reply and not (yield from _has_named_code(session)):
        yield from say(reply)
    elif not answers:
        yield from _say_refusals(replies)


def _addition(answers: list[Reply], sight: Sight, intent: Intent, session: Session) -> Steps[Reply | None]:
    reply = yield from vlm.answer(intent.text, sight, session, _may_send(intent, session))
    return reply if reply and checks.adds_to(answers, reply, sight.evidence.detections) else None


def _say_refusals(held_back: list[Reply]) -> Steps[None]:
    for refusal in (each for each in held_back if each.kind == "declined"):
        yield from say(refusal)


def _lacks_the_name(question: str, answers: list[Reply]) -> bool:
    """A thing's own name alone would pass for the answer to "what brand is this jacket"."""
    has_print = any(each.kind == "quotation" for each in answers)
    return open_questions.form_of(question) == "name" and not has_print


def _has_named_code(session: Session) -> Steps[bool]:
    code = yield from codes.held_code(session)
    return bool(code and code.names_a_product)


def more(intent: Intent, session: Session) -> Steps[None]:
    """Each sentence is spoken while the next is made. The parts of the view make up for too few."""
    sentences = (yield from _more_from_model(session.vlm.folder, session)) if session.vlm.folder else 0
    if sentences < _FEWEST_SENTENCES:
        yield from replies_of(view.detail(intent, session), holds_back=sentences > 0)


def _more_from_model(folder: Path, session: Session) -> Steps[int]:
    """Other things, and then the colours of things. Returns how many sentences it said."""
    frame = yield from vlm.frame_to_ask_about(session)
    caption, evidence = yield from look(_caption)
    sight = vlm.keep_sight(session, frame, evidence)
    if evidence.quality.flaw or checks.view_refusal("", evidence):
        return 0
    said: list[str] = []

    def add(sentence: str) -> Steps[None]:
        said.append(sentence)
        yield from say(Reply("description", sentence, is_hedged=True, source="model"))

    session.vlm.asked_at = session.now
    for prompt in open_questions.MORE:
        words = yield from work(vlm.model_service(folder), partial(_sentence, frame, prompt))
        if phrases := news_in(words, evidence.detections, " ".join([caption, *said])):
            yield from add(prompt.spoken.format(messages.listed(phrases)))
    for noun in lacking_a_colour(" ".join([caption, *said]), evidence.detections):
        if len(said) >= _MOST_SENTENCES:
            break
        if reply := (yield from vlm.answer(open_questions.ask_colour(noun), sight, session)):
            yield from add(open_questions.looks_coloured(noun, reply.text))
    return len(said)


def _caption(answers: "Answers", view: "View") -> tuple[str, Evidence]:
    return describe(view, answers.gendered).spoken or "", vlm.evidence_of(answers, view)


def _sentence(frame: Pixels, prompt: open_questions.Prompt, answerer: "Answerer") -> str:
    return answerer.sentence(frame, prompt)
