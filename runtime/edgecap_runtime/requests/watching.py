"""Keeps looking for a barcode or a fact while the wearer turns the pack, until it is read or stopped."""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import watch_messages
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests.session import Session
from edgecap_runtime.requests.steps import FaultError, Steps, cue, in_background, next_view, say

_LEAST_REST_S = 0.15
_BETWEEN_TONES_S = 0.6
_WORD_EVERY_S = 10.0
_NEW_ADVICE_AFTER_S = 6.0  # of the last word, which itself takes a few
_DOUBT_FOR_S = 3.0  # how long a doubtful reading waits for a better one


class Outcome(Enum):
    READ = auto()
    DOUBTFUL = auto()  # read, but another look may better it
    NEAR = auto()
    NOTHING = auto()


class Attempt(NamedTuple):
    outcome: Outcome
    reply: Reply  # the answer, if this look is to be the last
    advice: str = ""  # what may help, said now and then
    rest_s: float = 0.0  # before the next look


def keep_looking(intent: Intent, session: Session, sought: str, attempt: Callable[[], Steps[Attempt]]) -> Steps[None]:
    """`attempt` takes one look. A photo gets only that one. `sought` is as in "looking for a barcode"."""
    last = yield from attempt()
    if session.device and last.outcome is not Outcome.READ:
        # If another request cuts in, this is left set, and the table decides whether the watch goes on after it.
        session.watch = intent
        try:
            last = yield from _watch(session, sought, attempt, last)
        except FaultError as error:
            session.watch = None
            yield from say(Reply.of(error.utterance, watch_messages.NO_LONGER_LOOKING, kind="declined"))
            return
        session.watch = None
    yield from say(last.reply)


def _watch(session: Session, sought: str, attempt: Callable[[], Steps[Attempt]], last: Attempt) -> Steps[Attempt]:
    yield from in_background(describes=False, is_endless=True)
    if last.outcome is not Outcome.DOUBTFUL:  # or else the wearer should hold it just as it is
        yield from cue(watch_messages.looking_for(sought))
    spoke_at = session.now
    advice = ""
    sounded_at = -math.inf
    doubtful = None
    give_in_at = math.inf
    while last.outcome is not Outcome.READ:
        if last.outcome is Outcome.DOUBTFUL:
            doubtful = last
            give_in_at = min(give_in_at, session.now + _DOUBT_FOR_S)
        if doubtful and session.now >= give_in_at:
            return doubtful
        is_news = last.advice and last.advice != advice
        if session.now - spoke_at >= (_NEW_ADVICE_AFTER_S if is_news else _WORD_EVERY_S):
            spoke_at = session.now
            advice = last.advice
            yield from cue(watch_messages.still_looking(sought, last.advice))
        elif last.outcome is not Outcome.NOTHING and session.now - sounded_at >= _BETWEEN_TONES_S:
            sounded_at = session.now
            yield from cue(watch_messages.NEAR)
        yield from next_view(max(last.rest_s, _LEAST_REST_S))
        last = yield from attempt()
    return last
