"""Requests about barcodes and QR codes. The functions that take `scan` run in the scanner's process."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from edgecap_runtime.camera.frame_filter import assess
from edgecap_runtime.camera.preprocess import Pixels, in_colour
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import code_messages, messages
from edgecap_runtime.reading.code import Code, Scan
from edgecap_runtime.reply import Reply, joined
from edgecap_runtime.requests.session import Session
from edgecap_runtime.requests.steps import FaultError, Service, Steps, start, take_frame, work
from edgecap_runtime.requests.watching import Attempt, Outcome, keep_looking
from edgecap_runtime.scene.thing_store import ThingStore

Result = TypeVar("Result")
Scanner = Callable[[Pixels], Scan]
_REST_PER_WORK = 5.0  # so that a watch takes a sixth of a core, however slow the board


class Told(NamedTuple):
    """The codes of a view, in words."""

    reply: Reply
    names_a_product: bool  # whether the first is a product's barcode with a name
    ruled_out: frozenset[str]  # the taught things that have another barcode than the first


def _open_scanner(threads: int | None) -> Scanner:
    from edgecap_runtime.reading.codes import scan

    return scan


SCANNER = Service("The barcode scanner", _open_scanner, code_messages.SCANNER_FAILED, deadline_s=10.0)


def code(intent: Intent, session: Session) -> Steps[None]:
    def attempt() -> Steps[Attempt]:
        frame = yield from _frame(session)
        return (yield from work(SCANNER, partial(_attempt, frame, session.things)))

    yield from start(SCANNER)
    yield from keep_looking(intent, session, code_messages.SOUGHT, attempt)


def _frame(session: Session) -> Steps[Pixels]:
    frame = yield from take_frame()
    if session.device:  # grey is a third as much to send to another process
        return np.asarray(cv2.cvtColor(in_colour(frame), cv2.COLOR_BGR2GRAY))
    return frame


def _attempt(frame: Pixels, things: ThingStore, scan: Scanner) -> Attempt:
    started = time.process_time()
    found = scan(frame)
    if told := told_of(found.codes, things):
        return Attempt(Outcome.READ, told.reply)
    if found.near:
        unread = Attempt(Outcome.NEAR, Reply("hint", code_messages.UNREAD), code_messages.ADVICE)
    else:
        flaw = assess(in_colour(frame)).flaw
        hint = messages.as_sentence(messages.HINTS[flaw]) if flaw and flaw in ("dark", "blurred") else ""
        unread = Attempt(Outcome.NOTHING, Reply("declined", code_messages.none_found(hint)), hint)
    return unread._replace(rest_s=_REST_PER_WORK * (time.process_time() - started))


def told_of(codes: Sequence[Code], things: ThingStore) -> Told | None:
    """It reads files, so it is for a job, and not for a handler."""
    if not codes:
        return None
    from edgecap_runtime.reading.code_names import ruled_out_by, with_names
    from edgecap_runtime.reading.code_replies import codes_reply

    named = with_names(codes, things)
    return Told(codes_reply(named), bool(codes[0].gtin and named[0].name), ruled_out_by(codes[0], things))


def with_codes(reading: Reply, frame: Pixels, things: ThingStore) -> Reply:
    """For the reader's process. A product's name comes before the print, and any other code after it."""
    from edgecap_runtime.reading.codes import scan

    told = told_of(scan(frame).codes, things)
    if not told:
        return reading
    if not reading.answers:
        return told.reply
    return joined([told.reply, reading] if told.names_a_product else [reading, told.reply])


def held_code(session: Session) -> Steps[Told | None]:
    """The code on the thing in the middle of the view."""
    return (yield from _if_it_works(session, partial(_held_code, session.things)))


def _held_code(things: ThingStore, frame: Pixels, scan: Scanner) -> Told | None:
    return told_of([each for each in scan(frame).codes if each.is_held][:1], things)


def in_view(session: Session) -> Steps[Scan]:
    return (yield from _if_it_works(session, _scan)) or Scan()


def _scan(frame: Pixels, scan: Scanner) -> Scan:
    return scan(frame)


def _if_it_works(session: Session, job: Callable[[Pixels, Scanner], Result]) -> Steps[Result | None]:
    """For a request that is worth answering even if the scanner fails."""
    frame = yield from _frame(session)
    try:
        return (yield from work(SCANNER, partial(job, frame)))
    except FaultError:
        return None
