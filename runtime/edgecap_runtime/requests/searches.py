"""Requests to find a thing. On the wearable they start a search, which `narration/target_tracker.py` tells of."""

from functools import partial
from typing import TYPE_CHECKING

from edgecap_runtime.errors import DownloadNeededError, PhraseError
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import grammar, messages
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests import guiding
from edgecap_runtime.requests.everyday import confirm
from edgecap_runtime.requests.session import Device, Session, Sought
from edgecap_runtime.requests.steps import Steps, cue, in_background, look, observe, say, tell
from edgecap_runtime.scene import questions
from edgecap_runtime.scene.observation import Pending

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View
    from edgecap_runtime.scene.answers import Answers


def find(intent: Intent, session: Session) -> Steps[None]:
    may_download = intent.is_literal or intent.is_confirmed  # anything else may be misheard, or misunderstood
    try:
        if session.device:
            yield from _start_search(session.device, intent.target, may_download)
            session.sought = Sought(intent.target, may_download)
            if grammar.asks_to_be_guided(intent.text):
                yield from guiding.guide(intent, session)
        else:
            yield from say((yield from look(partial(_find_once, intent.target, may_download), closely=True)))
    except DownloadNeededError:
        yield from confirm(intent, session, messages.confirm_download(intent.target), messages.NOT_DOWNLOADED)


def _find_once(phrase: str, may_download: bool, answers: "Answers", view: "View") -> Reply:
    target = answers.target(phrase, may_download).result()
    if view.quality.flaw:
        return questions.hint(view.quality.flaw)
    return questions.found(answers.photo_search(target, view))


def _start_search(device: Device, phrase: str, may_download: bool) -> Steps[None]:
    device.search(phrase, may_download)
    finding = (yield from observe()).seen.finding
    if isinstance(finding, Pending):
        yield from cue(messages.preparing(phrase))
        yield from in_background(is_endless=True)
    while isinstance(finding, Pending):
        finding = (yield from observe()).seen.finding
    if isinstance(finding, PhraseError):
        device.search(None)
        raise finding


def next_target(intent: Intent, session: Session) -> Steps[None]:
    if nothing_sought := session.running.next_target():
        yield from tell(nothing_sought)
    else:
        yield from observe()  # so that a fault is told in place of silence
