"""Questions about the view. The functions that take `answers` run in the model's process."""

import itertools
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from edgecap_runtime import safety
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import grammar, messages
from edgecap_runtime.model.lexicon import PERSON
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests import codes, facts, reading
from edgecap_runtime.requests.session import Offer, Session
from edgecap_runtime.requests.steps import Steps, decline, look, observe, say, start, take_frame
from edgecap_runtime.scene import questions
from edgecap_runtime.scene.describe import Description
from edgecap_runtime.scene.describe import describe as describe_view
from edgecap_runtime.scene.held import Label
from edgecap_runtime.scene.light import light_in
from edgecap_runtime.scene.resemblance import Recognition
from edgecap_runtime.scene.thing_words import NO_WORDS

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View
    from edgecap_runtime.scene.answers import Answers, Unread

_DETAIL_WITHIN_S = 3.0  # of the end of a description


class InHand(NamedTuple):
    """What one look tells of the thing that is held."""

    held: questions.Held
    unread: "Unread | None"
    label: Label


def describe(intent: Intent, session: Session) -> Steps[None]:
    description, unread = yield from look(_description, closely=True)
    if own := (yield from _recognised(unread)):
        description = yield from look(partial(_description_of, own))
    yield from _say_description(description, session)


def _description(answers: "Answers", view: "View") -> tuple[Description, "Unread | None"]:
    return describe_view(view, answers.gendered), answers.likely_own(view)


def _description_of(own: Recognition, answers: "Answers", view: "View") -> Description:
    return describe_view(view, answers.gendered, own)


def _recognised(unread: "Unread | None", ruled_out: Collection[str] = ()) -> Steps[Recognition | None]:
    if not unread:
        return None
    words = (yield from reading.words_on(unread.label)) if unread.resemblance.needs_words else NO_WORDS
    return unread.resemblance.given(words, ruled_out)


def describe_or_detail(intent: Intent, session: Session) -> Steps[None]:
    """The button. It takes the narrator's own description, which a still view already has."""
    if session.offer and session.now - session.running.answered_at < _DETAIL_WITHIN_S:
        session.offer = None
        yield from detail(intent, session)
    else:
        session.offer = Offer("describe", session.now)
        observation = yield from observe()
        if observation.seen.names_own or observation.seen.is_reading:  # its label must be read afresh
            yield from describe(intent, session)
        else:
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
    yield from start(codes.SCANNER)
    thing = yield from look(thing_in_hand, closely=True)
    yield from say_held(thing, (yield from codes.held_code(session)))


def say_held(thing: InHand, code: codes.Told | None) -> Steps[None]:
    """A barcode knows a product better than its look does."""
    held, unread, label = thing
    if code and code.names_a_product:
        yield from say(code.reply)
        return
    if held.wants_label and (own := (yield from _recognised(unread, code.ruled_out if code else ()))):
        held = questions.held_own(own)
    if held.is_money:
        yield from facts.value_of_note(held.reply)
    elif held.pack:
        largest = yield from reading.label_words(label.pixels)
        yield from say(held.given(largest))
        yield from reading.say_label(largest)
    else:
        if held.reply.answers or not code:
            yield from say(held.reply)
        if held.wants_label:
            yield from reading.say_label((yield from reading.label_words(label.pixels)))
    if code:
        yield from say(code.reply)


def thing_in_hand(answers: "Answers", view: "View") -> InHand:
    shown = answers.in_hand(view)
    return InHand(questions.held(view, answers.gendered, shown.view), answers.likely_own(view, shown), shown.label)


def place(intent: Intent, session: Session) -> Steps[None]:
    yield from say((yield from look(_place)))


def _place(answers: "Answers", view: "View") -> Reply:
    return questions.place(view)


def light(intent: Intent, session: Session) -> Steps[None]:
    yield from say(light_in((yield from take_frame())))


def colour(intent: Intent, session: Session) -> Steps[None]:
    yield from say((yield from look(colour_in_hand, closely=True)))


def colour_in_hand(answers: "Answers", view: "View") -> Reply:
    return questions.colour(view, answers.in_hand(view).view)


def people(intent: Intent, session: Session) -> Steps[None]:
    job = _how_many_people if grammar.asks_how_many(intent.text) else _people
    if not grammar.asks_more_than_presence(intent.text):
        yield from say((yield from look(job)))
        return
    reply, shows_someone = yield from look(partial(_with_presence, job))
    if reply.answers and shows_someone:
        yield from decline(messages.ONLY_PEOPLE_IN_VIEW)
    yield from say(reply)


def _with_presence(job: Callable[["Answers", "View"], Reply], answers: "Answers", view: "View") -> tuple[Reply, bool]:
    return job(answers, view), view.detections.probability(PERSON) >= safety.PERSON_POSSIBLE


def _people(answers: "Answers", view: "View") -> Reply:
    return questions.people(view)


def _how_many_people(answers: "Answers", view: "View") -> Reply:
    return questions.how_many_people(view)
