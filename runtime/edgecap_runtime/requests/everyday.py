"""Requests that need no view: the time, the battery, help, a confirmation, and whatever is declined."""

from datetime import datetime

from edgecap_runtime import safety
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests.session import Confirmation, Session
from edgecap_runtime.requests.steps import Steps, decline, do, say, tell
from edgecap_runtime.system import board
from edgecap_runtime.utterance import Utterance


def time_of_day(intent: Intent, session: Session) -> Steps[None]:
    now, is_set = yield from do(_read_clock, messages.NO_CLOCK)
    yield from say(Reply("answer", messages.clock_says(messages.time_of_day(now), is_set), is_hedged=not is_set))


def date(intent: Intent, session: Session) -> Steps[None]:
    now, is_set = yield from do(_read_clock, messages.NO_CLOCK)
    yield from say(Reply("answer", messages.clock_says(messages.date(now), is_set), is_hedged=not is_set))


def _read_clock() -> tuple[datetime, bool]:
    return datetime.now(), board.clock_is_set()


def battery(intent: Intent, session: Session) -> Steps[None]:
    if state := (yield from do(board.battery, messages.NO_BATTERY)):
        yield from say(Reply("answer", messages.battery(state.percent, state.is_plugged_in)))
    else:
        yield from say(Reply.of(messages.NO_BATTERY, kind="declined"))


def courtesy(intent: Intent, session: Session) -> Steps[None]:
    yield from tell(messages.COURTESY)


def give_help(intent: Intent, session: Session) -> Steps[None]:
    sentences = [*messages.HELP]
    if session.device:
        sentences += session.device.button_help
    yield from tell(*(Utterance("answer", text) for text in sentences))


def confirm(intent: Intent, session: Session, question: str, if_refused: str) -> Steps[None]:
    """Asks. After a yes, `intent` is handled again, with `is_confirmed` set."""
    session.confirmation = Confirmation(intent, if_refused, session.now)
    yield from say(Reply("answer", question))


def no(intent: Intent, session: Session) -> Steps[None]:
    if confirmation := session.take_confirmation():
        yield from say(Reply("answer", confirmation.if_refused))
    else:
        yield from decline(messages.NOTHING_TO_CONFIRM)


def refuse(intent: Intent, session: Session) -> Steps[None]:
    yield from decline(safety.answer_to(intent))


def unable(intent: Intent, session: Session) -> Steps[None]:
    yield from decline(messages.UNABLE)


def not_understood(intent: Intent, session: Session) -> Steps[None]:
    yield from say(Reply.of(messages.not_understood(intent.text), kind="declined"), is_repeatable=False)
