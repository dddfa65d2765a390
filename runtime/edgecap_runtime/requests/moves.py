"""Moves within a reading."""

import difflib
import itertools
from collections.abc import Sequence
from dataclasses import replace

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import move_messages, print_messages
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests import commands, reading, searches
from edgecap_runtime.requests.place import Place
from edgecap_runtime.requests.session import Session
from edgecap_runtime.requests.steps import Steps, decline, say, tell
from edgecap_runtime.utterance import Utterance

_MISHEARD = 0.8  # how alike a printed word's letters must be to those that were heard


def forward(intent: Intent, session: Session) -> Steps[None]:
    place = _place(session)
    numbers = place.of_print()
    following = next((number for number in numbers if number > place.current), numbers[-1] + 1)
    if following < len(place.passages):  # after the print comes its ending, and perhaps a caution
        yield from _play(place, following, session, skips_context=True)
    else:
        place.leave()
        yield from tell(print_messages.END_OF_TEXT)


def back(intent: Intent, session: Session) -> Steps[None]:
    place = _place(session)
    numbers = place.of_print()
    earlier = [number for number in numbers if number < place.current]
    yield from _play(place, earlier[-1] if earlier else numbers[0], session)


def start_over(intent: Intent, session: Session) -> Steps[None]:
    yield from _play(_place(session), 0, session)


def again(intent: Intent, session: Session) -> Steps[None]:
    """Within a reading, from the start of the passage. Otherwise the whole of whatever was said last."""
    if place := _long_reading(session):
        yield from _play(place, _last_of_print(place), session)
    else:
        yield from commands.repeat(intent, session)


def pause(intent: Intent, session: Session) -> Steps[None]:
    place = _open_place(session)
    if place and place.is_playing:
        place.is_playing = False
        place.is_paused = True
        place.was_device_paused = session.running.levels.is_paused
    yield from commands.pause(intent, session)


def resume(intent: Intent, session: Session) -> Steps[None]:
    """The last quotation, or the page that a follow-up question interrupted. With neither, the descriptions."""
    places = [session.place, session.page.place if session.page else None]
    place = next((each for each in places if each and each.has_more), None)
    if not place:
        yield from commands.resume(intent, session)
        return
    if not (place.is_paused and place.was_device_paused):
        session.running.pause(False)
    yield from _play(place, place.unheard, session)


def carry_on(session: Session) -> Steps[None]:
    """With a reading that a change of rate or volume has cut off."""
    if session.place and session.place.is_playing:
        yield from _play(session.place, session.place.unheard, session)


def stop(intent: Intent, session: Session) -> Steps[None]:
    for place in filter(None, [session.place, session.page.place if session.page else None]):
        place.unheard = len(place.passages)
    yield from commands.stop(intent, session)


def spell(intent: Intent, session: Session) -> Steps[None]:
    """A printed word that the request names, or else the passage that was last heard."""
    place = _place(session)
    printed = [word for each in place.passages for word in move_messages.words_in(each.printed)]
    asked = move_messages.words_to_spell(intent.text)
    named = [found for word in asked if (found := _like(word, printed))]
    if asked and not named:
        yield from decline(move_messages.not_found(" ".join(asked)))
        return
    words = named or move_messages.words_in(place.passages[_last_of_print(place)].printed)
    yield from tell(*move_messages.spelled(words))


def find_word(intent: Intent, session: Session) -> Steps[None]:
    """In the reading that goes on, from the next passage round to this one. With none, in the view."""
    if going_on := _long_reading(session):
        current = going_on.current
        numbers = sorted(going_on.of_print(), key=lambda number: number <= current)
        yield from _play(going_on, _first_with(intent.target, numbers, going_on.passages), session)
        return
    page, reply = yield from reading.read_view(session)
    if not reply.answers:
        yield from say(reply)
        return
    place = Place(session.now, is_playing=False)
    place.add(reply.spoken)
    if session.device:
        session.place = place
        reading.keep_page(session, page, reply)
    found = _first_with(intent.target, place.of_print(), place.passages)
    if session.device:
        yield from _play(place, found, session)
    else:
        yield from say(Reply("quotation", place.passages[found].resumed, reply.is_hedged))


def _first_with(phrase: str, numbers: Sequence[int], passages: Sequence[Utterance]) -> int:
    """An exact match comes before a like one, since the phrase may have been misheard."""
    wanted = [word.casefold() for word in move_messages.words_in(phrase)]
    words = {number: move_messages.words_in(passages[number].printed.casefold()) for number in numbers}
    exact = (number for number in numbers if set(wanted) <= set(words[number]))
    like = (number for number in numbers if all(_like(word, words[number]) for word in wanted))
    for number in itertools.chain(exact, like):
        return number
    raise PhraseError(move_messages.not_found(phrase))


def _like(word: str, printed: Sequence[str]) -> str | None:
    """A figure is like no other figure."""
    by_letters = {each.casefold(): each for each in printed}
    least = _MISHEARD if word.isalpha() else 1.0
    close = difflib.get_close_matches(word.casefold(), by_letters, 1, least)
    return by_letters[close[0]] if close else None


def press_pause(intent: Intent, session: Session) -> Steps[None]:
    place = _open_place(session)
    is_paused = place.is_paused if place else session.running.levels.is_paused
    if not is_paused:
        yield from pause(intent, session)
    elif place:
        yield from resume(intent, session)
    else:
        yield from commands.resume(intent, session)


def press_find(intent: Intent, session: Session) -> Steps[None]:
    handler = forward if _long_reading(session) else searches.next_target
    yield from handler(intent, session)


def press_recap(intent: Intent, session: Session) -> Steps[None]:
    handler = back if _long_reading(session) else commands.recap
    yield from handler(intent, session)


def _place(session: Session) -> Place:
    if not (session.place and session.place.of_print()):
        raise PhraseError(move_messages.NOTHING_READ)
    return session.place


def _open_place(session: Session) -> Place | None:
    return session.place if session.place and session.place.is_open else None


def _long_reading(session: Session) -> Place | None:
    """One that goes on, and has somewhere to move to. A label or a date is simply an answer."""
    place = _open_place(session)
    return place if place and len(place.of_print()) > 1 else None


def _last_of_print(place: Place) -> int:
    numbers = place.of_print()
    return max((number for number in numbers if number <= place.current), default=numbers[0])


def _play(place: Place, number: int, session: Session, skips_context: bool = False) -> Steps[None]:
    """A passage is marked as print again, and comes with the start of its sentence, or with a word that it does not."""
    first, *rest = place.passages[number:]
    text = first.resumed or first.text
    if skips_context and first.is_continued:
        text = move_messages.in_mid_sentence(first.printed)
    session.place = place
    place.on_started(number, session.now)
    yield from tell(replace(first, text=text), *rest)
