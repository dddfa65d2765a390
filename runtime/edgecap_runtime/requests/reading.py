"""Requests about print. The functions that take `reader` run in the reader's process."""

from functools import partial
from typing import TYPE_CHECKING

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages, print_messages
from edgecap_runtime.reading.own_things import read_words
from edgecap_runtime.reading.page import Page
from edgecap_runtime.reading.passages import label_reply, page_reply
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests.codes import with_codes
from edgecap_runtime.requests.place import KeptPage, Place
from edgecap_runtime.requests.session import Session
from edgecap_runtime.requests.steps import Service, Steps, cue, say, start, take_frame, wait, work
from edgecap_runtime.scene.held import Label
from edgecap_runtime.scene.thing_store import ThingStore
from edgecap_runtime.scene.thing_words import Words

if TYPE_CHECKING:
    from edgecap_runtime.reading.ocr import TextReader

_STEADY_S = 0.2  # the press itself shakes the camera


def _open_reader(threads: int | None) -> "TextReader":
    from edgecap_runtime.reading.ocr import TextReader

    return TextReader(threads)


# Its models take a moment to load, and over a hundred megabytes to keep.
READER = Service("The text reader", _open_reader, messages.READING_FAILED, deadline_s=30.0, kept_s=60.0)


def read(intent: Intent, session: Session) -> Steps[None]:
    page, reply = yield from read_view(session)
    yield from say(reply)
    keep_page(session, page, reply)


def read_view(session: Session) -> Steps[tuple[Page, Reply]]:
    frame = yield from steady_frame(session)
    return (yield from work(READER, partial(_read_page, frame, session.things)))


def keep_page(session: Session, page: Page, said: Reply) -> None:
    """For a follow-up question. Photos have none, since the next one may be of anything."""
    if session.device and page.lines:
        session.page = KeptPage(page, session.place if said.answers and session.place else Place(session.now))


def steady_frame(session: Session) -> Steps[Pixels]:
    """The view to read. It is taken on time, however long the reader takes to start."""
    yield from take_frame()  # a camera that has stopped is told of in place of "Reading"
    yield from start(READER)
    yield from cue(print_messages.READING)
    if session.device:
        session.device.mark_read(session.now)
    yield from wait(_STEADY_S)
    return (yield from take_frame())


def _read_page(frame: Pixels, things: ThingStore, reader: "TextReader") -> tuple[Page, Reply]:
    page = reader.checked(frame, reader.page(frame))
    return page, with_codes(page_reply(page, frame), frame, things)


def label_words(crop: Pixels) -> Steps[str]:
    """The largest words on a thing, if any are sure."""
    return (yield from work(READER, partial(_read_label, crop)))


def words_on(label: Label) -> Steps[Words]:
    """All of them, by which a taught thing is known."""
    return (yield from work(READER, partial(read_words, label)))


def say_label(words: str) -> Steps[None]:
    if words:
        yield from say(label_reply(words))


def _read_label(frame: Pixels, reader: "TextReader") -> str:
    return reader.label(frame)
