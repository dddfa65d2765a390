"""Questions about the view. The functions that take `answers` run in the model's process."""

import itertools
from functools import partial
from typing import TYPE_CHECKING

from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests import codes, facts, reading
from edgecap_runtime.requests.session import Offer, Session
from edgecap_runtime.requests.steps import Steps, look, observe, say, start, take_frame
from edgecap_runtime.scene import questions
from edgecap_runtime.scene.describe import Description
from edgecap_runtime.scene.light import light_in

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View
    from edgecap_runtime.scene.answers import Answers

_DETAIL_WITHIN_S = 3.0  # of the end of a description


def describe(intent: Intent, session: Session) -> Steps[None]:
    description = yield from look(_description)
    yield from _say_description(description, session)


def _description(answers: "Answers", view: "View") -> Description:
    return answers.describe(view)


def describe_or_detail(intent: Intent, session: Session) -> Steps[None]:
    """The button. It takes the narrator's own description, which a still view already has."""
    if session.offer and session.now - session.running.answered_at < _DETAIL_WITHIN_S:
        session.offer = None
        yield from detail(intent, session)
    else:
        session.offer = Offer("describe", session.now)
        observation = yield from observe()
        yield from _say_description(observation.seen.description, session)


def _say_description(description: Description, session: Session) -> Steps[None]:
    if session.device and description.spoken:
        session.device.mark_described(description)
    yield from say(questions.as_reply(description))


def detail(intent: Intent, session: Session) -> Steps[None]:
    yield from say((yield from look(_regions)))


def _regions(answers: "Answers", view: "View") -> Reply:
    if view.quality.flaw:
        return questions.hint(view.quality.flaw)
    regions = answers.regions.describe(view)
    if not regions:
        return Reply("declined", messages.NO_DETAIL)
    by_side = itertools.groupby(regions, lambda region: region.where)
    sentences = [messages.detail(side, (region.text for region in group)) for side, group in by_side]
    return Reply("description", " ".join(sentences), is_hedged=not all(region.is_sure for region in regions))


def holding(intent: Intent, session: Session) -> Steps[None]:
    """A barcode knows a product better than its look does."""
    yield from start(codes.SCANNER)
    held = yield from look(partial(_held, frozenset()))
    code = yield from codes.held_code(session)
    if code and code.names_a_product:
        yield from say(code.reply)
        return
    if code and code.ruled_out:
        held = yield from look(partial(_held, code.ruled_out))
    if held.is_money:
        yield from facts.value_of_note(held.reply)
    elif held.pack:
        words = yield from reading.label_words()
        yield from say(held.given(words))
        yield from reading.say_label(words)
    else:
        if held.reply.answers or not code:
            yield from say(held.reply)
        if held.wants_label:
            yield from reading.say_label((yield from reading.label_words()))
    if code:
        yield from say(code.reply)


def _held(ruled_out: frozenset[str], answers: "Answers", view: "View") -> questions.Held:
    own = answers.recognise(view)
    return questions.held(view, answers.gendered, own if own and own.name not in ruled_out else None)


def place(intent: Intent, session: Session) -> Steps[None]:
    yield from say((yield from look(_place)))


def _place(answers: "Answers", view: "View") -> Reply:
    return questions.place(view)


def light(intent: Intent, session: Session) -> Steps[None]:
    yield from say(light_in((yield from take_frame())))


def colour(intent: Intent, session: Session) -> Steps[None]:
    yield from say((yield from look(_colour)))


def _colour(answers: "Answers", view: "View") -> Reply:
    return questions.colour(view)


def people(intent: Intent, session: Session) -> Steps[None]:
    from edgecap_runtime.language.en import grammar  # a program that only describes does without the grammar

    yield from say((yield from look(_how_many_people if grammar.asks_how_many(intent.text) else _people)))


def _people(answers: "Answers", view: "View") -> Reply:
    return questions.people(view)


def _how_many_people(answers: "Answers", view: "View") -> Reply:
    return questions.how_many_people(view)
