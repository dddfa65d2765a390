"""How any handler consults a vision-language model. Functions that take `answerer` run in that model's process."""

import logging
from concurrent.futures import Future
from functools import cache, partial
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

import cv2

from edgecap_runtime import safety
from edgecap_runtime.camera.frame_filter import assess
from edgecap_runtime.camera.pipeline import cores
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import open_messages, open_questions
from edgecap_runtime.model.vlm_folder import prepare_vlm
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests import reading
from edgecap_runtime.requests.everyday import confirm
from edgecap_runtime.requests.session import VIEW_KEPT_S, Session, Sight
from edgecap_runtime.requests.steps import (
    FaultError,
    Service,
    Steps,
    do,
    in_background,
    look,
    say,
    start,
    take_frame,
    wait,
    work,
)
from edgecap_runtime.settings import ServerSettings
from edgecap_runtime.vlm import checks
from edgecap_runtime.vlm.confidence import Evidence, Guess

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View
    from edgecap_runtime.reading.ocr import TextReader
    from edgecap_runtime.scene.answers import Answers
    from edgecap_runtime.vlm.answerer import Answerer

_log = logging.getLogger(__name__)
_DEADLINE_S = 60.0
_QUIET_S = 1.5  # before descriptions go on, so that none starts just ahead of a quick answer
_CHECKED_PX = 224
_THUMBNAIL_PX = 24
_SAME_VIEW = 12  # the mean difference of two thumbnails, in grey levels
_SHARP_ENOUGH = 0.85  # as a share of the later frame's sharpness, since the press itself shakes the camera
_DOWNLOAD_POLL_S = 1.0


def _open_answerer(folder: Path, threads: int | None) -> "Answerer":
    from edgecap_runtime.vlm.answerer import Answerer

    return Answerer(folder, threads)


@cache
def model_service(folder: Path) -> Service["Answerer"]:
    opener = partial(_open_answerer, folder)
    return Service("The vision-language model", opener, open_messages.MODEL_FAILED, _DEADLINE_S, VIEW_KEPT_S)


def look_ahead(session: Session) -> Steps[None]:
    """At the press, so that the view is encoded while the wearer speaks. It never loads the model for that."""
    state = session.vlm
    state.at_press = None
    if state.folder and session.now - state.asked_at < VIEW_KEPT_S and cores() > 1:
        try:
            state.at_press = yield from take_frame()
        except FaultError:  # the request may need no camera
            return
        yield from start(model_service(state.folder), partial(_prefill, state.at_press))


def _prefill(frame: Pixels, answerer: "Answerer") -> None:
    answerer.prefill(frame)


def turn_to(intent: Intent, session: Session) -> None:
    """After any other request about the view, "it" no longer means what the model was last asked about."""
    if intent.action not in ("open", "colour") or not open_questions.is_follow_up(intent.text):
        session.vlm.last = None


def last_sight(question: str, session: Session) -> Sight | None:
    """The view that a follow-up is about. A photo is always asked about itself."""
    session.vlm.expire(session.now)
    return session.vlm.last if session.device and open_questions.is_follow_up(question) else None


def take_sight(session: Session) -> Steps[Sight]:
    frame = yield from frame_to_ask_about(session)
    return keep_sight(session, frame, (yield from look(evidence_of)))


def frame_to_ask_about(session: Session) -> Steps[Pixels]:
    """That of the press, unless the wearer has brought something else into view since, or has steadied it."""
    at_press = session.vlm.at_press
    session.vlm.at_press = None
    frame = yield from take_frame()
    return at_press if at_press is not None and _will_do_for(at_press, frame) else frame


def _will_do_for(early: Pixels, now: Pixels) -> bool:
    squares = [preprocess(each, _CHECKED_PX) for each in (early, now)]
    first, second = (preprocess(each, _THUMBNAIL_PX) for each in squares)
    is_as_sharp = assess(squares[0]).sharpness >= _SHARP_ENOUGH * assess(squares[1]).sharpness
    return bool(is_as_sharp and cv2.absdiff(first, second).mean() < _SAME_VIEW)


def evidence_of(answers: "Answers", view: "View") -> Evidence:
    return Evidence.of(view, answers.captioner.model.encoder_id)


def keep_sight(session: Session, frame: Pixels, evidence: Evidence) -> Sight:
    sight = Sight(frame, evidence, session.now)
    if session.device:
        session.vlm.last = sight
    return sight


def answer(question: str, sight: Sight, session: Session, may_send: bool = False) -> Steps[Reply | None]:
    """A checked answer, or None. With `may_send`, a server that is set is asked in place of our own model."""
    form = open_questions.form_of(question)
    is_sent = may_send and session.settings.server.url is not None
    if safety.model_refusal(question, form, is_sent) or checks.view_refusal(question, sight.evidence):
        return None
    if sight.evidence.quality.flaw:
        return None
    gendered = session.settings.narrator.gendered_words
    yield from in_background(after_s=_QUIET_S)
    if is_sent:
        printed = yield from _lines_in(sight)  # first, so that a medicine's label is never sent
        if checks.view_refusal(question, sight.evidence, printed):
            return None
        if text := (yield from _server_text(question, sight, session)):
            return checks.checked_server_answer(question, text, sight.evidence, printed, gendered)
        yield from say(Reply.of(open_messages.SERVER_FAILED, kind="declined"))
    if not session.vlm.folder or safety.model_refusal(question, form):
        return None
    session.vlm.asked_at = session.now
    picture = sight.evidence.picture_for(question, sight.frame)
    guess = yield from work(model_service(session.vlm.folder), partial(_guess, picture, question))
    printed = (yield from _lines_in(sight)) if checks.needs_print(question, guess, sight.evidence) else []
    reply = checks.checked_answer(question, guess, sight.evidence, printed, gendered)
    if reply and form == "thing":
        sight.topic = guess.text
    return reply


def _guess(frame: Pixels, question: str, answerer: "Answerer") -> Guess:
    return answerer.guess(frame, question)


def _lines_in(sight: Sight) -> Steps[list[str]]:
    if sight.printed is None:
        sight.printed = yield from work(reading.READER, partial(_read_lines, sight.frame))
    return sight.printed


def _read_lines(frame: Pixels, reader: "TextReader") -> list[str]:
    return reader.read(frame)


def _server_text(question: str, sight: Sight, session: Session) -> Steps[str]:
    """Empty if it is slow, dead or garbled."""
    prompt = open_questions.FOR_A_SERVER.format(open_questions.as_asked(question))
    try:
        return (yield from work(_server_service(session.settings.server), partial(_ask_server, sight.frame, prompt)))
    except FaultError:
        return ""


@cache
def _server_service(server: ServerSettings) -> Service[ServerSettings]:
    """In a child too, since only that lets a press end a connection, or a name's look-up, at once."""
    opener = partial(_open_server, server)
    return Service("The server's client", opener, open_messages.SERVER_FAILED, server.timeout_s + 1, computes=False)


def _open_server(server: ServerSettings, threads: int | None) -> ServerSettings:
    return server


def _ask_server(frame: Pixels, prompt: str, server: ServerSettings) -> str:
    from edgecap_runtime.vlm.server import ServerError, ask_server

    try:
        return ask_server(server, frame, prompt)
    except ServerError as error:
        _log.warning("%s", error)
        return ""


def offer_download(intent: Intent, session: Session) -> Steps[None]:
    session.vlm.has_offered = True
    yield from confirm(intent, session, open_messages.CONFIRM_DOWNLOAD, open_messages.NOT_DOWNLOADED)


def download(session: Session) -> Steps[bool]:
    """Returns whether the view is still the one that was asked about, as a photo is.

    In the running program it goes on through other requests, which only lose the word that it is ready.
    """
    state = session.vlm
    if not session.device:
        state.folder = yield from do(prepare_vlm, open_messages.DOWNLOAD_FAILED)
        return True
    if not state.is_downloading:
        state.download = yield from do(_start_download, open_messages.DOWNLOAD_FAILED)
    assert state.download
    yield from say(Reply("answer", open_messages.DOWNLOADING))
    yield from in_background(is_endless=True)
    while state.is_downloading:
        yield from wait(_DOWNLOAD_POLL_S)
    state.folder = yield from do(state.download.result, open_messages.DOWNLOAD_FAILED)
    yield from say(Reply("answer", open_messages.DOWNLOADED))
    return False


def _start_download() -> Future[Path]:
    """Not on an executor, whose threads the program would wait for as it ends."""
    future: Future[Path] = Future()

    def run() -> None:
        try:
            future.set_result(prepare_vlm())
        except (EdgecapError, OSError) as error:
            future.set_exception(error)

    Thread(target=run, name="The download", daemon=True).start()
    return future
