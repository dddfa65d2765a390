"""Chooses the next utterance: faults first, then replies to the wearer, then notices, then the scene.

The owner reports events with the `on_` methods, and calls `next_utterance` several times a second. What a request
means is the business of its handler, in requests/.
"""

import math
from collections.abc import Sequence

from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages
from edgecap_runtime.narration.faults import CAMERA_FAULTS, RECOVERIES, Fault, FaultDetector, Health
from edgecap_runtime.narration.scene_changes import CHATTY, NORMAL
from edgecap_runtime.narration.state import NarratorState
from edgecap_runtime.narration.tasks import Task
from edgecap_runtime.requests import table
from edgecap_runtime.requests.session import Session
from edgecap_runtime.requests.steps import FaultError, Look, Steps, TakeFrame, UntilSaid, Wait, Waiting
from edgecap_runtime.scene.observation import Observation, Query
from edgecap_runtime.settings import HOLD_S, Command, Settings
from edgecap_runtime.utterance import Utterance


class Narrator:
    def __init__(self, settings: Settings, now: float, button_help: Sequence[str] = ()) -> None:
        self._settings = settings.narrator
        self._state = NarratorState(settings, button_help)
        self._replies = self._state.replies
        self.levels = self._state.levels
        self.session = Session(self._state, settings, now=now)
        self._task: Task | None = None
        self._faults = FaultDetector(now)
        self._fault: Fault | None = None  # now
        self._told_fault: Fault | None = None  # the last that was announced, until its end is
        self._saying: Utterance | None = None
        self._heard_at = now
        self._quiet_until = -math.inf

    @property
    def task(self) -> Task | None:
        """The request in progress."""
        return self._task if self._task and self._task.step else None

    @property
    def step(self) -> Waiting | None:
        """What that request waits on. The narrator sees to looks and to time, and the owner to the rest."""
        return self._task.step if self._task else None

    @property
    def shutting_down(self) -> bool:
        return self._state.is_shutting_down

    @property
    def owes_an_answer(self) -> bool:
        """Whether a new request would cut off one whose answer has not begun."""
        if self.task:
            return not self.task.is_endless
        return self._replies.are_waiting and not self._replies.has_begun

    @property
    def has_answered(self) -> bool:
        """Whether the last request's answer has been heard to its end."""
        is_being_said = self._saying is not None and self._saying.kind not in ("caption", "hint")
        return not (self.owes_an_answer or self._replies.are_waiting or is_being_said)

    @property
    def query(self) -> Query:
        target = None if self.levels.is_paused else self._state.sought
        if isinstance(self.step, Look) and self.step.job:
            return Query(job=self.step.job)
        return Query(target, self._state.may_download) if target else Query()

    @property
    def interval_s(self) -> float:
        """How long the model may rest between two looks."""
        if isinstance(self.step, Look) and not self._is_in_background:
            return 0.0
        if not self._wants_observations:
            return math.inf
        return self._state.pacer.interval_s(is_finding=self.query.target is not None)

    @property
    def _is_in_background(self) -> bool:
        """Whether the scene may be told: no request is in progress, or it lets descriptions go on."""
        return self.task is None or self.task.describes

    @property
    def _wants_observations(self) -> bool:
        if isinstance(self.step, Look):
            return True
        return self._is_in_background and (self.levels.describes_unasked or self.query.target is not None)

    def announce(self, notice: Utterance) -> None:
        """Say this at the next gap, even while paused."""
        self._replies.announce(notice)

    def on_audio_connected(self) -> None:
        """The wearer has just got sound, and has heard nothing of what came before."""
        self._state.reset_scene()
        self._told_fault = None
        self._saying = None
        self._replies.greet([messages.READY, messages.PAUSED] if self.levels.is_paused else [messages.READY])

    def on_button_down(self, now: float) -> None:
        """Keep quiet until it is clear what the press means."""
        if not self.shutting_down:
            self._drop_request(now)
            self._quiet_until = now + 2 * HOLD_S

    def on_command(self, command: Command, now: float) -> None:
        self._begin(table.press(command, self.session), now)

    def on_text(self, text: str, now: float) -> None:
        """A typed request."""
        self._begin(table.hear(self.session, text), now)

    def on_intent(self, intent: Intent, now: float) -> None:
        """A request that has been understood already."""
        self._begin(table.handle(intent, self.session), now)

    def on_done(self, step: Waiting, outcome: object, now: float) -> None:
        """A step's result, or its error. It is dropped if the wearer has asked for something else since."""
        if self._task and step is self._task.step:
            self.session.now = now
            if isinstance(step, TakeFrame) and self._fault in CAMERA_FAULTS:  # it is no longer what the wearer holds
                self._fail_for(self._task, self._fault)
            else:
                self._task.resume(outcome)

    def _begin(self, steps: Steps[None], now: float) -> None:
        if not self.shutting_down:
            self._drop_request(now)
            self._quiet_until = now
            self._task = Task(steps, self.session, self._replies)

    def _drop_request(self, now: float) -> None:
        self.session.now = now
        self._forget_old_print(now)
        if self._task:
            self._task.cancel()
        self._replies.start_afresh()
        self._saying = None
        self._state.scheduler.on_silence(now)

    def next_utterance(
        self, now: float, health: Health, observation: Observation | None, speaking: bool
    ) -> Utterance | None:
        """What to say at once, cutting in if `speaking`. Give each observation once, as it comes."""
        self.session.now = now
        is_awaited = health.has_ended and isinstance(self.step, Look)  # a video's last frame does not grow old
        if observation and now - observation.frame_time > self._settings.max_frame_age_s and not is_awaited:
            observation = None
        if observation and not observation.is_still:
            self._state.pacer.update(observation.seen)
        self._follow_reading(now, speaking)
        if not speaking:
            self._saying = None
            self._replies.on_silence()
            self._state.scheduler.on_silence(now)
        keeps_up = observation is not None or not self._wants_observations or (health.has_ended and not is_awaited)
        self._fault = self._faults.diagnose(now, health, keeps_up)
        if self.task and self.task.is_listening:  # the microphone would hear it, so even a fault waits
            self._heard_at = now
            return None
        utterance = self._choose(now, health, observation, speaking)
        self._saying = utterance or self._saying
        if utterance and utterance.passage is not None and self.session.place:
            self.session.place.on_started(utterance.passage, now)
        if utterance and utterance.kind == "caption":  # which "it" would now be taken to mean
            self.session.vlm.last = None
        if self._saying and self._saying.kind == "answer":
            self._state.scheduler.start_gap(now)
            self._state.answered_at = now
        elif utterance:
            self._state.answered_at = -math.inf
        if utterance or speaking:
            self._heard_at = now
        elif now - self._heard_at >= (self._settings.tick_after_s or math.inf):
            self._heard_at = now
            return self._told_fault.value if self._told_fault else messages.TICK  # a tick would say that all is well
        return utterance

    def _follow_reading(self, now: float, speaking: bool) -> None:
        if self.session.place and self._saying and self._saying.passage is not None and not speaking:
            self.session.place.on_heard(self._saying.passage, now)
        self._forget_old_print(now)

    def _forget_old_print(self, now: float) -> None:
        session = self.session
        if session.place and session.place.is_old(now):
            session.place = None
            self._replies.forget_print()
        if session.page and session.page.place.is_old(now):
            session.page = None

    def _choose(self, now: float, health: Health, observation: Observation | None, speaking: bool) -> Utterance | None:
        if self._fault and self._fault != self._told_fault and not self.shutting_down:
            return self._tell_fault(self._fault, now)
        is_free = not speaking and now >= self._quiet_until
        if is_free and (recovery := self._recovery(now, health)):
            return recovery
        self._advance_task(now, health, observation, is_free)
        if is_free and (reply := self._replies.next_reply()):
            return reply
        if self.shutting_down or (self.task and self.task.is_listening):
            return None
        may_warn = self._is_in_background or (self.task is not None and self.task.is_endless)
        if is_free and may_warn and (notice := self._replies.next_notice(now)):
            return notice
        if not observation or self.levels.is_paused:
            return None
        return self._unasked(observation, now, may_start=is_free and self._is_in_background)

    def _tell_fault(self, fault: Fault, now: float) -> Utterance:
        self._told_fault = fault
        self._replies.interrupt()
        if not self._replies.are_waiting:
            self._replies.keep([fault.value], now)
        if self.task and self._is_stopped_by(fault):
            self.task.resume(FaultError(messages.NOT_FINISHED))
        self._state.scheduler.on_silence(now)
        self._state.reset_scene()
        return fault.value

    def _is_stopped_by(self, fault: Fault) -> bool:
        return isinstance(self.step, Look) or (isinstance(self.step, TakeFrame) and fault in CAMERA_FAULTS)

    def _fail_for(self, task: Task, fault: Fault) -> None:
        """The wearer hears of a fault once, be it as news or as the answer."""
        task.resume(FaultError(fault.value if fault == self._told_fault else messages.NOT_FINISHED))

    def _recovery(self, now: float, health: Health) -> Utterance | None:
        if self._fault or health.frame_time is None or self._replies.are_waiting or self.shutting_down:
            return None
        recovery = RECOVERIES.get(self._told_fault) if self._told_fault else None
        self._told_fault = None
        if recovery:
            self._replies.keep([recovery], now)
        return recovery

    def _advance_task(self, now: float, health: Health, observation: Observation | None, is_free: bool) -> None:
        """Ends the steps that are the narrator's own: a wait, or a look."""
        task = self.task
        if not task:
            return
        is_said = is_free and not self._replies.are_waiting
        if self._fault and self._is_stopped_by(self._fault):
            self._fail_for(task, self._fault)
        elif health.has_ended and task.is_endless:
            task.resume(FaultError(messages.VIDEO_ENDED))
        elif isinstance(task.step, Wait) and now >= task.due_at:
            task.resume(not health.has_ended)
        elif isinstance(task.step, UntilSaid) and is_said:
            task.resume(None)
        elif isinstance(task.step, Look) and is_said and observation and observation.seen.query == self.query:
            self._state.looked = observation
            task.resume(observation.seen.result if task.step.job else observation, observation.frame_time)

    def _unasked(self, observation: Observation, now: float, may_start: bool) -> Utterance | None:
        tracker = self._state.tracker
        scheduler = self._state.scheduler
        utterance = tracker.on_observation(observation, may_start, may_cut_in=scheduler.is_speaking)
        if utterance:
            scheduler.yield_to_find(observation)
        elif self.levels.describes_unasked or (tracker.query_target and observation.seen.description.flaw):
            verbosity = CHATTY if self.levels.talkativeness == "chatty" else NORMAL
            utterance = scheduler.on_observation(observation, verbosity, may_start and not tracker.is_about_to_announce)
        if utterance and utterance.kind != "status":
            self._replies.keep([utterance], now)
        return utterance
