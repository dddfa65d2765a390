"""Requests about the wearer's own things."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import thing_messages
from edgecap_runtime.reading.code_lessons import teach_with_codes
from edgecap_runtime.reading.own_things import labels_to_read
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests import codes, commands, reading
from edgecap_runtime.requests.everyday import confirm
from edgecap_runtime.requests.session import Session
from edgecap_runtime.requests.steps import FaultError, Steps, cue, decline, do, look, next_view, say, start
from edgecap_runtime.scene.own_things import Sample
from edgecap_runtime.scene.thing_store import checked_name, key_of
from edgecap_runtime.utterance import Utterance

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View
    from edgecap_runtime.scene.answers import Answers

_LESSON_S = 3.0
_BETWEEN_VIEWS_S = 0.25
_CANNOT_STORE = Utterance("answer", thing_messages.CANNOT_STORE)


def remember(intent: Intent, session: Session) -> Steps[None]:
    name = checked_name(intent.target)  # ahead of the lesson
    yield from start(codes.SCANNER)
    yield from start(reading.READER)
    yield from cue(thing_messages.learning(name))
    try:
        samples = [(yield from look(_sample, closely=True))]
        scans = [(yield from codes.in_view(session))]
        started_at = session.now
        while session.now - started_at < _LESSON_S and (yield from next_view(_BETWEEN_VIEWS_S)):
            samples.append((yield from look(_sample, closely=True)))
            scans.append((yield from codes.in_view(session)))
        for index, label in labels_to_read(samples).items():
            samples[index] = samples[index]._replace(words=(yield from reading.words_on(label)))
    except FaultError as error:
        yield from say(Reply.of(error.utterance, kind="declined"))
        yield from decline(thing_messages.NOT_LEARNED)
        return
    told = yield from do(partial(teach_with_codes, session.things, name, samples, scans), _CANNOT_STORE)
    yield from say(Reply("answer", told))


def _sample(answers: "Answers", view: "View") -> Sample:
    return answers.sample(view)


def forget(intent: Intent, session: Session) -> Steps[None]:
    """Always after a yes, since one clipped word turns "don't forget my mug" into this."""
    sought = session.device.sought if session.device else None
    if sought and not intent.is_confirmed and _is_same_thing(intent.target, sought):
        yield from commands.stop(intent, session)  # "forget the keys" calls off the search
    elif session.things.means_damaged(intent.target):
        yield from _clear_damaged(intent, session)
    elif intent.is_confirmed:
        name = yield from do(partial(session.things.forget, intent.target), _CANNOT_STORE)
        yield from say(Reply("answer", thing_messages.forgotten(name)))
    elif known := (yield from do(partial(session.things.named, intent.target), _CANNOT_STORE)):
        question = thing_messages.confirm_forgetting(known)
        yield from confirm(replace(intent, target=known), session, question, thing_messages.kept(known))
    else:
        reason = yield from do(partial(session.things.not_taught, intent.target), _CANNOT_STORE)
        yield from decline(reason)


def _is_same_thing(phrase: str, other: str) -> bool:
    return key_of(phrase).removesuffix("s") == key_of(other).removesuffix("s")


def _clear_damaged(intent: Intent, session: Session) -> Steps[None]:
    if not intent.is_confirmed and (yield from do(session.things.damaged, _CANNOT_STORE)):
        yield from confirm(intent, session, thing_messages.CONFIRM_CLEARING, thing_messages.DAMAGED_KEPT)
    else:
        count = yield from do(session.things.clear_damaged, _CANNOT_STORE)
        yield from say(Reply("answer", thing_messages.cleared(count)))


def undo(intent: Intent, session: Session) -> Steps[None]:
    name = yield from do(partial(session.things.undo, intent.target), _CANNOT_STORE)
    yield from say(Reply("answer", thing_messages.restored(name)))


def list_names(intent: Intent, session: Session) -> Steps[None]:
    yield from say(Reply("answer", (yield from do(session.things.summary, _CANNOT_STORE))))
