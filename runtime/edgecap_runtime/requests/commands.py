"""Commands for the running program."""

from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages
from edgecap_runtime.requests.session import Offer, Session
from edgecap_runtime.requests.steps import Steps, tell

_CONFIRM_AFTER_S = 1.0  # a press that comes sooner is a held or doubled key
_CONFIRM_WITHIN_S = 8.0


def repeat(intent: Intent, session: Session) -> Steps[None]:
    yield from tell(*session.running.repetition(session.now))


def recap(intent: Intent, session: Session) -> Steps[None]:
    yield from tell(*session.running.recap(session.now))


def louder(intent: Intent, session: Session) -> Steps[None]:
    yield from _adjusted("louder", session.running.levels.step_volume(+1))


def quieter(intent: Intent, session: Session) -> Steps[None]:
    yield from _adjusted("quieter", session.running.levels.step_volume(-1))


def faster(intent: Intent, session: Session) -> Steps[None]:
    yield from _adjusted("faster", session.running.levels.step_rate(+1))


def slower(intent: Intent, session: Session) -> Steps[None]:
    yield from _adjusted("slower", session.running.levels.step_rate(-1))


def _adjusted(way: str, is_at_limit: bool) -> Steps[None]:
    yield from tell(messages.AT_LIMIT[way] if is_at_limit else messages.ADJUSTED[way])


def talk_more(intent: Intent, session: Session) -> Steps[None]:
    session.running.levels.step_talkativeness(+1)
    yield from _describe_again(session)


def talk_less(intent: Intent, session: Session) -> Steps[None]:
    session.running.levels.step_talkativeness(-1)
    yield from _describe_again(session)


def cycle_talkativeness(intent: Intent, session: Session) -> Steps[None]:
    session.running.levels.cycle_talkativeness()
    yield from _describe_again(session)


def stop(intent: Intent, session: Session) -> Steps[None]:
    """Speech and the request before have ended already, as they do at any request."""
    was_searching = session.running.sought is not None
    session.running.search(None)
    yield from tell(messages.NOT_LOOKING if was_searching else messages.STOPPED_ON_REQUEST)


def pause(intent: Intent, session: Session) -> Steps[None]:
    session.running.pause(True)
    yield from tell(messages.PAUSED)


def resume(intent: Intent, session: Session) -> Steps[None]:
    yield from _describe_again(session)


def _describe_again(session: Session) -> Steps[None]:
    session.running.pause(False)
    yield from tell(messages.TALKATIVENESS[session.running.levels.talkativeness])


def shut_down(intent: Intent, session: Session) -> Steps[None]:
    offer = session.offer
    is_confirmed = offer is not None and _CONFIRM_AFTER_S <= session.now - offer.at < _CONFIRM_WITHIN_S
    if is_confirmed or not session.settings.controls.power_off:
        session.running.is_shutting_down = True
        yield from tell(messages.SHUTTING_DOWN)
    else:
        session.offer = Offer("shutdown", session.now)
        yield from tell(messages.CONFIRM_SHUTDOWN)
