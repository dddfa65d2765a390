"""The request in progress: its handler, and the step that it waits on."""

import math
from dataclasses import replace

from edgecap_runtime.intent import Intent
from edgecap_runtime.narration.replies import Replies
from edgecap_runtime.requests.place import Place
from edgecap_runtime.requests.session import Session
from edgecap_runtime.requests.steps import Background, Begin, Listen, Say, Steps, Wait, Waiting
from edgecap_runtime.utterance import Utterance


class Task:
    def __init__(self, steps: Steps[None], session: Session, replies: Replies) -> None:
        """Runs the handler as far as its first wait."""
        self._steps = steps
        self._session = session
        self._replies = replies
        self._echo = ""
        self.intent = Intent("")
        self.step: Waiting | None = None  # None once it is over
        self.due_at = math.inf  # the end of a wait
        self.frame_time: float | None = None  # of the look that it is being resumed with
        self._describes_from = math.inf
        self.is_endless = False
        self.resume(None)

    @property
    def describes(self) -> bool:
        """Whether descriptions go on meanwhile."""
        return self._session.now >= self._describes_from

    @property
    def is_listening(self) -> bool:
        return isinstance(self.step, Listen)

    def resume(self, outcome: object, frame_time: float | None = None) -> None:
        """With its step's result, or with an error to raise in the handler."""
        self.frame_time = frame_time
        try:
            step = self._steps.throw(outcome) if isinstance(outcome, Exception) else self._steps.send(outcome)
            while isinstance(step, Begin | Say | Background):
                self._take(step)
                step = next(self._steps)
        except StopIteration:
            self.step = None
            self.due_at = math.inf
            return
        self.step = step
        self.due_at = self._session.now + step.seconds if isinstance(step, Wait) else math.inf

    def cancel(self) -> None:
        self._steps.close()
        self.step = None
        self.due_at = math.inf

    def _take(self, step: Begin | Say | Background) -> None:
        if isinstance(step, Begin):
            self.intent = step.intent
            self._echo = step.echo
            self._describes_from = math.inf
            self.is_endless = False
        elif isinstance(step, Background):
            self._describes_from = self._session.now + step.after_s if step.describes else math.inf
            self.is_endless = step.is_endless
        else:
            spoken = step.reply.spoken or [self._in_one_breath(step.reply.text)]
            utterances = [replace(each, request=self.intent.text) for each in spoken]
            if step.is_repeatable and any(each.printed for each in utterances):
                self._session.place = Place(self._session.now)
                utterances = self._session.place.add(utterances)
            self._replies.add(utterances, self._session.now, step.is_repeatable)

    def _in_one_breath(self, text: str) -> Utterance:
        echo = self._echo
        self._echo = ""
        return Utterance("answer", f"{echo} {text}".strip(), self.frame_time)
