"""Requests about photos, from Python. It drives the handlers of the running program straight through."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError, PhraseError
from edgecap_runtime.intent import Action, Intent
from edgecap_runtime.listening.interpreter import understand
from edgecap_runtime.model.vlm_folder import find_vlm
from edgecap_runtime.reply import Reply, ReplyKind
from edgecap_runtime.requests import table
from edgecap_runtime.requests.session import Session
from edgecap_runtime.requests.steps import Do, Engine, Look, Say, Service, Step, TakeFrame, Wait, Work
from edgecap_runtime.settings import ModelSettings, NarratorSettings, ServerSettings, Settings
from edgecap_runtime.speech import FindSpeechModel
from edgecap_runtime.system.workstation import find_speech_model

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import Captioner, View
    from edgecap_runtime.scene.answers import Answers

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answer:
    request: str  # its words
    action: Action | None  # what they were taken for. None if they were not understood
    kind: ReplyKind
    text: str  # with its figures in digits
    sure: bool  # False if any doubt is spoken, or there is no answer
    replies: tuple[Reply, ...] = field(default=(), repr=False, compare=False)  # that make up `text`


class Assistant:
    def __init__(
        self,
        captioner: "Captioner | Callable[[], Captioner] | None" = None,
        *,
        gendered: bool = False,
        threads: int | None = None,
        find_model: FindSpeechModel = find_speech_model,
        bundle: str | None = None,
        server: ServerSettings | None = None,
    ) -> None:
        """`captioner` may be a function that loads one. That, or the default model, is loaded when first needed.

        `bundle` is the folder that such a function will load, which may hold the model for open questions.
        """
        if captioner and not callable(captioner) and captioner.bundle:
            bundle = str(captioner.bundle.folder)
        self._captioner = captioner
        self._threads = threads
        self._find_model = find_model
        settings = Settings(
            model=ModelSettings(bundle=bundle, threads=threads),
            narrator=NarratorSettings(gendered_words=gendered),
            server=server or ServerSettings(),
        )
        self.session = Session(settings=settings)
        self.session.vlm.folder = find_vlm(bundle)
        self._lock = threading.Lock()
        self._answers: Answers | None = None
        self._engines: dict[Service[Any], Any] = {}

    def understand(self, text: str) -> Intent:
        """To ask one thing of many photos, understand it once."""
        return table.by_wording(text) or understand(text, self._find_model)

    def settled(self, intent: Intent) -> Intent:
        """For a yes, the request that it confirms, which can then be asked of many photos."""
        self.session.now = time.time()
        if intent.action == "yes" and (confirmation := self.session.take_confirmation()):
            return confirmation.confirmed
        return intent

    def ask(self, request: str | Intent, *frames: Pixels) -> Answer:
        """Most requests take one frame, or none. A thing to remember takes several."""
        return self.ask_of(request, frames)

    def ask_of(self, request: str | Intent, frames: Iterable[Pixels]) -> Answer:
        """As `ask`, with frames that are read only as they are needed."""
        intent = self.understand(request) if isinstance(request, str) else request
        self.session.now = time.time()
        photos = _Photos(frames)
        replies: list[Reply] = []
        steps = table.handle(intent, self.session)
        outcome: object = None
        while True:
            try:
                step = steps.throw(outcome) if isinstance(outcome, PhraseError) else steps.send(outcome)
            except StopIteration:
                return _as_one(intent, replies)
            if isinstance(step, Say) and step.reply.text:
                replies.append(step.reply)
            try:
                outcome = self._carry_out(step, photos)
            except PhraseError as refusal:
                outcome = refusal

    def _carry_out(self, step: Step, photos: "_Photos") -> object:
        if isinstance(step, Look) and step.job:
            frame = photos.frame  # ahead of the model, which may take an export
            answers = self._fresh_answers()
            photos.view = photos.view or answers.captioner.look(frame)
            return step.job.function(answers, photos.view)
        if isinstance(step, TakeFrame):
            return photos.frame
        if isinstance(step, Wait):
            return step.moves_on and photos.move_on()
        if isinstance(step, Work) and step.job and step.is_awaited:
            return step.job(self.engine(step.service))
        if isinstance(step, Do):
            return step.function()
        return None

    def _fresh_answers(self) -> "Answers":
        from edgecap_runtime.model.captioner import Captioner
        from edgecap_runtime.reading.own_things import OwnThings
        from edgecap_runtime.scene.answers import Answers

        with self._lock:
            if not self._answers:
                captioner = self._captioner() if callable(self._captioner) else self._captioner
                captioner = captioner or Captioner.load(threads=self._threads)
                own = OwnThings(captioner, self.session.things, self._threads)
                for warning in own.warnings:
                    _log.warning("%s", warning)
                self._answers = Answers(captioner, self.session.settings.narrator.gendered_words, own=own)
            self._answers.refresh()
            return self._answers

    def engine(self, service: Service[Engine]) -> Engine:
        with self._lock:
            if service not in self._engines:
                self._engines[service] = service.open(self._threads)
            return self._engines[service]


class _Photos:
    """They stand in for the camera."""

    def __init__(self, frames: Iterable[Pixels]) -> None:
        self._frames = iter(frames)
        self._frame: Pixels | None = None
        self.view: View | None = None  # of that frame

    @property
    def frame(self) -> Pixels:
        if self._frame is None:
            self.move_on()
        if self._frame is None:
            raise EdgecapError("That request is about a view.", "Name a photo after it.")
        return self._frame

    def move_on(self) -> bool:
        following = next(self._frames, None)
        if following is None:
            return False
        self._frame = following
        self.view = None
        return True


def _as_one(intent: Intent, replies: list[Reply]) -> Answer:
    """Its kind is that of the first reply that answers, if any does."""
    leading = next((each for each in replies if each.answers), replies[0])
    text = " ".join(each.text for each in replies)
    return Answer(intent.text, intent.action, leading.kind, text, all(each.is_sure for each in replies), tuple(replies))
