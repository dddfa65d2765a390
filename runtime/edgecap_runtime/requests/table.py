"""One row for each request. `edgecap run`, `edgecap ask` and `Assistant` all go through `handle`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.intent import Action, Intent
from edgecap_runtime.language.en import messages, move_messages
from edgecap_runtime.language.en.grammar import plain
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests import (
    codes,
    commands,
    everyday,
    facts,
    guiding,
    moves,
    open_questions,
    reading,
    searches,
    things,
    view,
    vlm,
)
from edgecap_runtime.requests.session import Session
from edgecap_runtime.requests.steps import Begin, FaultError, Steps, decline, listen, say, until_said
from edgecap_runtime.settings import Command

Handler = Callable[[Intent, Session], Steps[None]]
Needs = Literal[
    "nothing",
    "running",  # the running program
    "view",  # a photo, of which the model's own size will do
    "detail",  # a photo that is looked at closely
    "pixels",  # a photo at its full size
    "views",  # several photos of one thing, which get one answer
]


@dataclass(frozen=True)
class Row:
    handler: Handler
    needs: Needs = "nothing"
    no_target: str = ""  # for a request that takes a target: what is said if it has none
    echo: str = ""  # said ahead of its answer on the wearable, so that a misheard question shows
    keeps_confirmation: bool = False  # whether a question that waits for a yes or a no still stands
    keeps_place: bool = False  # whether the wearer is still within a reading that it cuts off
    wordings: tuple[str, ...] = ()  # exact ones, for a request that the matcher has no examples of


def handle(intent: Intent, session: Session) -> Steps[None]:
    """Every way through ends in an answer, or in why there is none."""
    session.offer = None
    waiting = session.confirmation
    parts = parts_of(intent)
    watch = _take_watch(session)
    if watch and intent.action == "resume":  # "keep looking"
        parts = (watch,)
    for part in parts:
        yield from _answer(part, session)
    if all(part.action in _LEVELS for part in parts):
        yield from _go_on(watch, session)
    elif watch and watch.action == "guide" and all(part.action in ("whereabouts", "repeat") for part in parts):
        yield from _answer(watch, session)
    has_asked = session.confirmation is not None and session.confirmation is not waiting
    if has_asked and intent.is_spoken and session.device:  # so that "yes" needs no press
        yield from until_said()
        yield from hear(session)


def hear(session: Session, text: str | None = None, is_held: bool = False) -> Steps[None]:
    """A request that is yet to be understood: a typed text, or with None whatever the wearer says next."""
    intent = by_wording(text) if text else None
    try:
        intent = intent or (yield from listen(text, is_held))
    except FaultError as error:
        session.watch = None
        yield Begin(Intent(text or ""), echo="")
        yield from say(Reply.of(error.utterance, kind="declined"))
        return
    yield from handle(by_wording(intent.text) or intent, session)


def press(command: Command, session: Session) -> Steps[None]:
    if session.offer and session.offer.command != command:
        session.offer = None
    if command not in ("listen", "repeat"):
        session.confirmation = None
    watch = None if command == "listen" else _take_watch(session)
    if session.place and command not in (*_LEVELS, "listen", "repeat", "pause", "find", "recap"):
        session.place.leave()
    yield from _guarded(BUTTONS[command](Intent(""), session))
    if command in _LEVELS:
        yield from _go_on(watch, session)


def _go_on(watch: Intent | None, session: Session) -> Steps[None]:
    """With the watch, the guidance or the reading that a change of rate or volume has cut off."""
    if watch:
        yield from _answer(watch, session)
    else:
        yield from moves.carry_on(session)


def _take_watch(session: Session) -> Intent | None:
    watch = session.watch
    session.watch = None
    return watch


def parts_of(intent: Intent) -> tuple[Intent, ...]:
    """A refusal of the whole stands for all of its parts."""
    if not intent.parts or intent.parts[0].action != intent.action:
        return (intent,)
    return intent.parts


def row_of(intent: Intent) -> Row:
    return TABLE[intent.action] if intent.action else _UNCLEAR


def needs_of(intent: Intent) -> Needs:
    """The most that any of its parts needs."""
    needs: list[Needs] = [row_of(each).needs for each in parts_of(intent)]
    return max(needs, key=get_args(Needs).index)


def by_wording(text: str) -> Intent | None:
    for action, row in TABLE.items():
        if row.wordings and plain(text) in map(plain, row.wordings):
            return Intent(text, action)
    return None


def _answer(intent: Intent, session: Session) -> Steps[None]:
    row = row_of(intent)
    yield Begin(intent, row.echo)
    if not row.keeps_confirmation:
        session.confirmation = None
    if session.place and not row.keeps_place:
        session.place.leave()
    if row.needs == "running" and not session.device:
        yield from decline(messages.ONLY_WHILE_RUNNING)
    elif row.no_target and not intent.target:
        yield from decline(row.no_target)
    else:
        yield from _guarded(row.handler(intent, session))


def _guarded(steps: Steps[None]) -> Steps[None]:
    try:
        yield from steps
    except FaultError as error:
        yield from say(Reply.of(error.utterance, kind="declined"))
    except PhraseError as error:
        yield from decline(error.cause)


def _yes(intent: Intent, session: Session) -> Steps[None]:
    if confirmation := session.take_confirmation():
        yield from _answer(confirmation.confirmed, session)
    else:
        yield from decline(messages.NOTHING_TO_CONFIRM)


def _listen(intent: Intent, session: Session) -> Steps[None]:
    yield from vlm.look_ahead(session)
    yield from hear(session, is_held=True)


_LEVELS = ("louder", "quieter", "faster", "slower")
_UNCLEAR = Row(everyday.not_understood, keeps_confirmation=True, keeps_place=True)
TABLE: dict[Action, Row] = {
    "describe": Row(view.describe, "detail", echo=messages.UNDERSTOOD["describe"]),
    "more": Row(open_questions.more, "detail"),
    "holding": Row(open_questions.holding, "pixels", echo=messages.UNDERSTOOD["holding"]),
    "place": Row(view.place, "view", echo=messages.UNDERSTOOD["place"]),
    "colour": Row(open_questions.colour, "detail", echo=messages.UNDERSTOOD["colour"]),
    "people": Row(view.people, "view", echo=messages.UNDERSTOOD["people"]),
    "open": Row(open_questions.open_question, "pixels"),
    "light": Row(view.light, "view"),
    "find": Row(searches.find, "detail", no_target=messages.TARGET_NEEDED),
    "guide": Row(guiding.guide, "running"),
    "whereabouts": Row(guiding.whereabouts, "running"),
    "read": Row(reading.read, "pixels"),
    "code": Row(codes.code, "pixels"),
    "fact": Row(open_questions.fact, "pixels"),
    "money": Row(facts.money, "pixels", echo=messages.UNDERSTOOD["money"]),
    "next": Row(moves.forward, "running"),
    "back": Row(moves.back, "running"),
    "start_over": Row(moves.start_over, "running"),
    "spell": Row(moves.spell, "running"),
    "find_word": Row(moves.find_word, "pixels", no_target=move_messages.WORD_NEEDED, keeps_place=True),
    "remember": Row(things.remember, "views", no_target=messages.NAME_NEEDED),
    "forget": Row(things.forget, no_target=messages.NAME_TO_FORGET_NEEDED),
    "undo": Row(things.undo),
    "list": Row(things.list_names),
    "yes": Row(_yes, keeps_confirmation=True),
    "no": Row(everyday.no, keeps_confirmation=True),
    "time": Row(everyday.time_of_day),
    "date": Row(everyday.date),
    "battery": Row(everyday.battery),
    "courtesy": Row(everyday.courtesy),
    "help": Row(everyday.give_help),
    "safety": Row(everyday.refuse),
    "unseen": Row(everyday.refuse),
    "emergency": Row(everyday.refuse),
    "unable": Row(everyday.unable),
    "repeat": Row(moves.again, "running", keeps_confirmation=True, keeps_place=True),
    "recap": Row(commands.recap, "running"),
    "louder": Row(commands.louder, "running", keeps_place=True),
    "quieter": Row(commands.quieter, "running", keeps_place=True),
    "faster": Row(commands.faster, "running", keeps_place=True),
    "slower": Row(commands.slower, "running", keeps_place=True),
    "talk_more": Row(commands.talk_more, "running"),
    "talk_less": Row(commands.talk_less, "running"),
    "stop": Row(moves.stop, "running"),
    "pause": Row(moves.pause, "running", keeps_place=True),
    "resume": Row(moves.resume, "running", keeps_place=True),
}
BUTTONS: dict[Command, Handler] = {
    "listen": _listen,
    "describe": view.describe_or_detail,
    "read": reading.read,
    "find": moves.press_find,
    "help": everyday.give_help,
    "repeat": moves.again,
    "recap": moves.press_recap,
    "louder": commands.louder,
    "quieter": commands.quieter,
    "faster": commands.faster,
    "slower": commands.slower,
    "talk": commands.cycle_talkativeness,
    "pause": moves.press_pause,
    "shutdown": commands.shut_down,
}
