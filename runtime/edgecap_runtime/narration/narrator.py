"""Chooses the next utterance: faults first, then replies to the wearer, then notices, then the scene.

The owner reports events with the `on_` methods, and calls `next_utterance` several times a second.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, cast, get_args

from edgecap_runtime import safety
from edgecap_runtime.intent import Intent, Question
from edgecap_runtime.language.en import messages, print_messages, thing_messages
from edgecap_runtime.narration import lesson
from edgecap_runtime.narration.faults import RECOVERIES, FaultDetector, Health
from edgecap_runtime.narration.lesson import Lesson
from edgecap_runtime.narration.pacing import Pacer
from edgecap_runtime.narration.scene_changes import CHATTY, NORMAL, CaptionScheduler
from edgecap_runtime.narration.target_tracker import TargetTracker
from edgecap_runtime.scene.observation import Observation, Query
from edgecap_runtime.settings import FASTEST_RATE, HOLD_S, SLOWEST_RATE, Command, Settings, Talkativeness
from edgecap_runtime.utterance import Utterance

_CONFIRM_AFTER_S, _CONFIRM_WITHIN_S = 1.0, 8.0  # a request that comes sooner is a held or doubled key
_EARLIER_AFTER_S = 10.0  # an older sentence, repeated plainly, would pass for the present view
_DETAIL_WITHIN_S = 3.0  # of the end of a description
_RATE_STEPS = {"faster": 25, "slower": -25}  # words a minute
_VOLUME_STEPS = {"louder": 2**0.5, "quieter": 2**-0.5}  # 3 dB
_TALK_STEPS = {"talk_more": 1, "talk_less": -1}
_QUIET_TO_CHATTY: tuple[Talkativeness, ...] = "on-request", "normal", "chatty"
_QUIETEST, _LOUDEST = 1 / 16, 2.0  # never silent, since the wearer could not hear their way back
_CAMERA_FAULTS = messages.NO_CAMERA, messages.CAMERA_STOPPED
# What the wearer is waiting for.
Request = Literal["describe", "detail", "question", "lesson", "read", "label", "listen"]
NEED_NO_MODEL = ("read", "label", "listen")


class Narrator:
    def __init__(self, settings: Settings, now: float, button_help: Sequence[str] = ()) -> None:
        self._settings, self._confirms_shutdown = settings.narrator, settings.controls.power_off
        self.rate, self.volume = settings.speech.rate, settings.speech.volume
        self.talkativeness = settings.narrator.talkativeness
        self.paused = False
        self.shutting_down = False
        self.request: Request | None = None
        self._question: Question | None = None
        self._lesson = Lesson("")
        self._finished_lesson: Lesson | None = None
        self._help = [Utterance("answer", text) for text in (*messages.HELP, *button_help)]
        self._pacer = Pacer(1 / settings.model.captions_per_s)
        self._scheduler, self._faults = CaptionScheduler(settings.narrator.repeat_after_s), FaultDetector(now)
        self._tracker = TargetTracker(settings.find.targets, settings.find.at_start)
        self._offers_detail = False  # whether the last thing said was the answer to `describe`
        self._to_repeat: tuple[Sequence[Utterance], float] | None = None
        self._fault: Utterance | None = None  # the last that was announced, until its end is
        self._camera_fault: Utterance | None = None  # now
        self._saying: Utterance | None = None
        self._last_notice: Utterance | None = None
        self._replies: list[Utterance] = []
        self._notices: list[Utterance] = []
        self._heard_at = now
        self._quiet_until = self._shutdown_asked_at = -math.inf

    @property
    def describes_unasked(self) -> bool:
        return not self.paused and self.talkativeness != "on-request"

    @property
    def wants_observations(self) -> bool:
        if self.request:
            return self.request not in NEED_NO_MODEL
        return self.describes_unasked or self.query.target is not None

    @property
    def interval_s(self) -> float:
        """How long the model may rest between two looks."""
        if not self.wants_observations:
            return math.inf
        if self.request:
            return lesson.INTERVAL_S if self.request == "lesson" else 0.0
        return self._pacer.interval_s(is_finding=self.query.target is not None)

    @property
    def query(self) -> Query:
        if self.request == "question":
            return Query(question=self._question)
        if self.request in ("detail", "lesson"):
            return Query(detail=self.request == "detail", sample=self.request == "lesson")
        return Query(None if self.paused else self._tracker.query_target)

    def take_lesson(self) -> Lesson | None:
        """One that has just ended. The owner stores it, and tells `on_reply` how that went."""
        finished, self._finished_lesson = self._finished_lesson, None
        return finished

    def announce(self, notice: Utterance) -> None:
        """Say this at the next gap, even while paused."""
        if notice not in self._notices:
            self._notices.append(notice)

    def on_audio_connected(self) -> None:
        """The wearer has just got sound, and has heard nothing of what came before."""
        self._reset_scene()
        self._interrupt()
        self._fault, greeting = None, [messages.READY, *[messages.PAUSED] * self.paused]
        (self._replies if self._replies else self._notices)[:0] = greeting

    def on_button_down(self, now: float) -> None:
        """Keep quiet until it is clear what the press means. A warning that it cuts off is given again."""
        if self._saying and self._saying is self._last_notice and self._saying is not messages.READY:
            self.announce(self._saying)
        self._saying = None
        self._quiet_until, self._replies, self.request = now + 2 * HOLD_S, [], None
        self._scheduler.on_silence(now)

    def on_command(self, command: Command, now: float) -> None:
        if self.shutting_down:
            return
        asked_before = _CONFIRM_AFTER_S <= now - self._shutdown_asked_at < _CONFIRM_WITHIN_S
        self._start_afresh(now)
        is_second_press, self._offers_detail = self._offers_detail and now - self._heard_at < _DETAIL_WITHIN_S, False
        if command == "describe":
            self.request, self._offers_detail = "detail" if is_second_press else command, not is_second_press
        elif command == "listen":
            self.request = command
        elif command == "help":
            self._replies = list(self._help)
        elif command == "find":
            self._replies = list(filter(None, [self._tracker.next_target() or self._fault]))
            self.paused &= self._tracker.target is None
        elif command == "read" and self._camera_fault:  # its last frame is no longer what the wearer holds up
            self._replies = [self._camera_fault]
        elif command == "read":
            self.request, self._replies = command, [print_messages.READING]
            self._scheduler.on_text_read(now)
        elif command == "repeat":
            self._replies = self._repetition(now)
        elif command == "recap":
            self._replies = self._scheduler.recap.utterances(now)
        elif command == "pause":
            self._pause(not self.paused)
        elif command == "talk":
            levels = get_args(Talkativeness)
            self.talkativeness = levels[(levels.index(self.talkativeness) + 1) % len(levels)]
            self._pause(False)
        elif command in messages.ADJUSTED:
            is_at_limit = self._adjust(command)
            self._replies = [Utterance("status", (messages.AT_LIMIT if is_at_limit else messages.ADJUSTED)[command])]
        elif command == "shutdown":
            self.shutting_down = asked_before or not self._confirms_shutdown
            self._replies = [messages.SHUTTING_DOWN if self.shutting_down else messages.CONFIRM_SHUTDOWN]
            self._shutdown_asked_at = now

    def on_intent(self, intent: Intent, now: float) -> None:
        """A spoken or typed request. The owner answers "forget" and "list" itself, since they need the disk."""
        if self.shutting_down:
            return
        action = intent.action
        self._start_afresh(now)
        self._offers_detail = False
        if action is None:
            self._replies = [messages.not_understood(intent.text)]
        elif action in ("safety", "unseen", "emergency"):
            self._replies = [Utterance("answer", safety.answer_to(intent))]
        elif action in messages.UNDERSTOOD:
            self.request, self._question = "question", cast(Question, action)
        elif action == "find":
            self._tracker.look_for(intent.target)
            self.paused, self._replies = False, list(filter(None, [self._fault]))
            self._pacer.hurry()
        elif action == "remember":
            self.request, self._lesson = "lesson", Lesson(intent.target)
            self._replies = [thing_messages.learning(intent.target)]
        elif action == "stop":
            self._replies = [messages.NOT_LOOKING if self._tracker.query_target else messages.STOPPED_ON_REQUEST]
            self._tracker.look_for(None)
        elif action in ("pause", "resume"):
            self._pause(action == "pause")
        elif action in _TALK_STEPS:
            level = _QUIET_TO_CHATTY.index(self.talkativeness) + _TALK_STEPS[action]
            self.talkativeness = _QUIET_TO_CHATTY[min(max(level, 0), len(_QUIET_TO_CHATTY) - 1)]
            self._pause(False)
        else:
            self.on_command(cast(Command, action), now)

    def on_reply(self, reply: Utterance, now: float) -> None:
        """What the owner has to say to a request, such as that nothing was heard."""
        if not self.shutting_down:
            self._start_afresh(now)
            self._replies, self._to_repeat = [reply], ([reply], now)

    def on_text(self, passages: Sequence[Utterance], now: float) -> None:
        """The answer to `read`, or a label's words. It is dropped if the wearer has asked for something else since."""
        if self.request in ("read", "label"):
            before = self._to_repeat[0] if self._to_repeat and self.request == "label" else ()
            self.request, self._replies = None, list(passages)
            self._to_repeat = [*before, *passages], now

    def next_utterance(
        self, now: float, health: Health, observation: Observation | None, speaking: bool
    ) -> Utterance | None:
        """What to say at once, cutting in if `speaking`. Give each observation once, as it comes."""
        if observation and now - observation.frame_time > self._settings.max_frame_age_s:
            observation = None
        if observation and not observation.is_still:
            self._pacer.update(observation.seen)
        if not speaking:
            self._scheduler.on_silence(now)
        utterance = self._choose(now, health, observation, speaking)
        self._saying = utterance or (self._saying if speaking else None)
        if self._saying and self._saying.kind == "answer":
            self._scheduler.start_gap(now)
        elif utterance:
            self._offers_detail = False
        if utterance or speaking or self.request == "listen":
            self._heard_at = now
        elif now - self._heard_at >= (self._settings.tick_after_s or math.inf):
            self._heard_at = now
            return self._fault or messages.TICK  # a tick would say that all is well
        return utterance

    def _choose(self, now: float, health: Health, observation: Observation | None, speaking: bool) -> Utterance | None:
        fault = self._faults.diagnose(now, health, observation is not None or not self.wants_observations)
        self._camera_fault = fault if fault in _CAMERA_FAULTS else None
        if fault and fault != self._fault and not self.shutting_down:
            self._saying = self._saying if speaking else None
            self._interrupt()
            self._fault, self._to_repeat = fault, self._to_repeat if self._replies else ([fault], now)
            self._scheduler.on_silence(now)
            self._reset_scene()
            return fault
        if self.request == "listen":  # the microphone would hear it
            return None
        is_free = not speaking and now >= self._quiet_until
        if is_free and (reply := self._next_reply(now, health, fault, observation)):
            return reply
        if not observation or self.paused or self.shutting_down:
            return None
        may_start = is_free and not self.request
        unasked = self._tracker.on_observation(observation, may_start, may_cut_in=self._scheduler.is_speaking)
        if unasked:
            self._scheduler.yield_to_find(observation)
        elif self.describes_unasked or (self._tracker.query_target and observation.seen.description.flaw):
            may_start &= not self._tracker.is_about_to_announce
            unasked = self._scheduler.on_observation(
                observation, CHATTY if self.talkativeness == "chatty" else NORMAL, may_start
            )
        if unasked and unasked.kind != "status":
            self._to_repeat = [unasked], now
        return unasked

    def _next_reply(
        self, now: float, health: Health, fault: Utterance | None, observation: Observation | None
    ) -> Utterance | None:
        if fault and self.request and self.request not in NEED_NO_MODEL:
            self.request, self._replies = None, [fault]
        if self._replies or self.shutting_down:
            return self._replies.pop(0) if self._replies else None
        if self._fault and not fault and health.frame_time is not None:
            ended, self._fault = self._fault, None
            if ended in RECOVERIES:
                self._to_repeat = [RECOVERIES[ended]], now
                return RECOVERIES[ended]
        if self.request == "describe":
            return self._answer(now, observation) if observation else None
        if self.request == "detail":
            return self._detail(now, observation) if observation and observation.seen.query.detail else None
        if self.request == "question":
            return self._answer_question(now, observation) if observation else None
        if self.request == "lesson" and observation and self._lesson.add(observation):
            self.request, self._finished_lesson = None, self._lesson
            self._scheduler.start_gap(now)
        if self._notices and self.request != "lesson":
            self._to_repeat = [self._notices[0]], now
            self._last_notice = self._notices.pop(0)
            return self._last_notice
        return None

    def _answer(self, now: float, observation: Observation) -> Utterance:
        self.request, description = None, observation.seen.description
        answer = (
            self._scheduler.speak(observation, description, asked=True) if description.spoken else messages.CANNOT_TELL
        )
        self._to_repeat = [answer], now
        return answer

    def _answer_question(self, now: float, observation: Observation) -> Utterance | None:
        seen = observation.seen
        if not (question := self._question) or seen.query.question != question:
            return None
        if question == "describe" and seen.description.spoken:  # so that it is not told again, unasked
            self._scheduler.speak(observation, seen.description, asked=True)
        answer = Utterance("answer", f"{messages.UNDERSTOOD[question]} {seen.answer}", observation.frame_time)
        self.request, self._to_repeat = "label" if seen.wants_label else None, ([answer], now)
        return answer

    def _detail(self, now: float, observation: Observation) -> Utterance:
        seen = observation.seen
        if seen.description.flaw:
            return self._answer(now, observation)
        sides = [
            messages.detail(side, (region.text for region in regions))
            for side, regions in itertools.groupby(seen.regions, lambda region: region.where)
        ]
        answer = Utterance("answer", " ".join(sides) or seen.refusal or messages.NO_DETAIL, observation.frame_time)
        self.request, self._to_repeat = None, ([answer], now)
        return answer

    def _interrupt(self) -> None:
        """The device has cut in. Printed text goes on afterwards, from the passage that was cut; the rest is stale."""
        passages = [each for each in (self._saying, *self._replies) if each and each.resumed]
        self._replies = [replace(each, text=each.resumed) for each in passages[:1]] + passages[1:]
        self._saying, self.request = None, "read" if self.request == "read" else None

    def _start_afresh(self, now: float) -> None:
        self._shutdown_asked_at, self._saying = -math.inf, None
        self._quiet_until, self._replies, self.request = now, [], None

    def _pause(self, paused: bool) -> None:
        self.paused, self._replies = paused, [messages.PAUSED if paused else messages.TALKATIVENESS[self.talkativeness]]
        self._reset_scene()

    def _adjust(self, command: Command) -> bool:
        """Returns whether the rate or the volume has reached its limit."""
        if command in _RATE_STEPS:
            self.rate = min(max(self.rate + _RATE_STEPS[command], SLOWEST_RATE), FASTEST_RATE)
            return self.rate in (SLOWEST_RATE, FASTEST_RATE)
        self.volume = min(max(self.volume * _VOLUME_STEPS[command], min(self.volume, _QUIETEST)), _LOUDEST)
        return self.volume > 0.99 * _LOUDEST if command == "louder" else self.volume < 1.01 * _QUIETEST

    def _reset_scene(self) -> None:
        self._scheduler.reset()
        self._tracker.reset()

    def _repetition(self, now: float) -> list[Utterance]:
        if self._to_repeat is None:
            return [messages.NOTHING_TO_REPEAT]
        (first, *rest), said_at = self._to_repeat
        first = replace(first, text=messages.earlier(first.text)) if now - said_at > _EARLIER_AFTER_S else first
        return [Utterance("answer", each.text, resumed=each.resumed) for each in (first, *rest)]
