"""Chooses the next utterance: faults first, then replies to the wearer, then notices, then the scene."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, get_args

from edgecap_runtime import messages
from edgecap_runtime.messages import Utterance
from edgecap_runtime.narration.faults import MENDED, Faults, Health
from edgecap_runtime.narration.scene_changes import CHATTY, NORMAL
from edgecap_runtime.narration.scheduler import CaptionScheduler
from edgecap_runtime.narration.target_tracker import TargetTracker
from edgecap_runtime.scene.observation import Observation, Query
from edgecap_runtime.settings import FASTEST_RATE, HOLD_S, SLOWEST_RATE, Command, Settings, Talkativeness

_CONFIRM_WITHIN_S = 8.0
_EARLIER_AFTER_S = 10.0  # an older sentence, repeated plainly, would pass for the present view
_DETAIL_WITHIN_S = 3.0  # of the end of a description
_RATE_STEP = 25


class Narrator:
    def __init__(self, settings: Settings, now: float) -> None:
        self._settings, self._confirms_shutdown = settings.narrator, settings.controls.power_off
        self.rate = settings.speech.rate
        self.talkativeness = settings.narrator.talkativeness
        self.paused = False
        self.shutting_down = False
        self.request: Command | Literal["detail"] | None = None  # one that waits for the model or the reader
        self._scheduler, self._faults = CaptionScheduler(settings.narrator.repeat_after_s), Faults(now)
        self._tracker = TargetTracker(settings.find.targets, settings.find.at_start)
        self._offers_detail = False  # whether the last thing said was the answer to `describe`
        self._to_repeat: tuple[Sequence[str], float] | None = None
        self._fault: Utterance | None = None
        self._saying: Utterance | None = None
        self._last_notice: Utterance | None = None
        self._replies: list[Utterance] = []
        self._notices: list[Utterance] = []
        self._heard_at = now
        self._quiet_until = self._shutdown_asked_at = -math.inf

    @property
    def comments(self) -> bool:
        """Whether the scene is described unasked."""
        return not self.paused and self.talkativeness != "on-request"

    @property
    def wants_observations(self) -> bool:
        if self.request:
            return self.request != "read"
        return self.comments or self.query.target is not None

    @property
    def query(self) -> Query:
        return Query(detail=True) if self.request == "detail" else Query(None if self.paused else self._tracker.wanted)

    def announce(self, notice: Utterance) -> None:
        """Say this at the next gap, even while paused."""
        if notice not in self._notices:
            self._notices.append(notice)

    def greet(self) -> None:
        """The wearer has just got sound, and has heard nothing of what came before."""
        self._forget_scene()
        self._fault, self._replies, self.request = None, [], None
        self._notices = [messages.READY, *[messages.PAUSED] * self.paused, *self._notices]

    def button_down(self, now: float) -> None:
        """Keep quiet until it is clear what the press means. A warning that it cuts off is given again."""
        if self._saying and self._saying is self._last_notice and self._saying is not messages.READY:
            self.announce(self._saying)
        self._saying = None
        self._quiet_until, self._replies, self.request = now + 2 * HOLD_S, [], None
        self._scheduler.fell_silent(now)

    def obey(self, command: Command, now: float) -> None:
        if self.shutting_down:
            return
        asked_before, self._shutdown_asked_at = now - self._shutdown_asked_at < _CONFIRM_WITHIN_S, -math.inf
        self._quiet_until, self._replies, self.request = now, [], None
        is_second_press, self._offers_detail = self._offers_detail and now - self._heard_at < _DETAIL_WITHIN_S, False
        if command == "describe":
            self.request, self._offers_detail = "detail" if is_second_press else command, not is_second_press
        elif command == "find":
            self._replies = list(filter(None, [self._tracker.step() or self._fault]))
            self.paused &= self._tracker.target is None
        elif command == "read":
            self.request, self._replies = command, [messages.READING]
        elif command == "repeat":
            self._replies = self._repetition(now)
        elif command == "recap":
            scenes = [Utterance("answer", text) for text in self._scheduler.recap.sentences(now)]
            self._replies = scenes or [messages.NOTHING_TO_RECAP]
        elif command == "pause":
            self.paused = not self.paused
            self._replies = [messages.PAUSED if self.paused else messages.TALKATIVENESS[self.talkativeness]]
            self._forget_scene()
        elif command == "talk":
            levels = get_args(Talkativeness)
            self.talkativeness, self.paused = levels[(levels.index(self.talkativeness) + 1) % len(levels)], False
            self._replies = [messages.TALKATIVENESS[self.talkativeness]]
            self._forget_scene()
        elif command in ("faster", "slower"):
            faster = command == "faster"
            self.rate = min(max(self.rate + (_RATE_STEP if faster else -_RATE_STEP), SLOWEST_RATE), FASTEST_RATE)
            self._replies = [messages.new_rate(faster, self.rate in (SLOWEST_RATE, FASTEST_RATE))]
        elif command == "shutdown":
            self.shutting_down = asked_before or not self._confirms_shutdown
            self._replies = [messages.SHUTTING_DOWN if self.shutting_down else messages.CONFIRM_SHUTDOWN]
            self._shutdown_asked_at = now

    def recite(self, passages: Sequence[Utterance], now: float) -> None:
        """The answer to `read`. It is dropped if the wearer has asked for something else since."""
        if self.request == "read":
            self.request, self._replies = None, list(passages)
            self._to_repeat = [passage.text for passage in passages], now

    def next_utterance(
        self, now: float, health: Health, observation: Observation | None, speaking: bool
    ) -> Utterance | None:
        """What to say at once, cutting in if `speaking`. Give each sighting once, as it comes."""
        if observation and now - observation.frame_time > self._settings.max_frame_age_s:
            observation = None
        if not speaking:
            self._scheduler.fell_silent(now)
        utterance = self._choose(now, health, observation, speaking)
        self._saying = utterance or (self._saying if speaking else None)
        if self._saying and self._saying.kind == "answer":
            self._scheduler.rest(now)
        elif utterance:
            self._offers_detail = False
        if utterance or speaking:
            self._heard_at = now
        elif now - self._heard_at >= (self._settings.tick_after_s or math.inf):
            self._heard_at = now
            return self._fault or messages.TICK  # a tick would say that all is well
        return utterance

    def _choose(self, now: float, health: Health, observation: Observation | None, speaking: bool) -> Utterance | None:
        fault = self._faults.diagnose(now, health, observation is not None or not self.wants_observations)
        if fault and fault != self._fault and not self.shutting_down:
            self._fault, self.request, self._to_repeat = fault, None, ([fault.text], now)
            self._scheduler.fell_silent(now)
            self._forget_scene()
            return fault
        is_free = not speaking and now >= self._quiet_until
        if is_free and (due := self._due(now, health, fault, observation)):
            return due
        if not observation or self.paused or self.shutting_down:
            return None
        may_start = is_free and not self.request
        comment = self._tracker.on_observation(observation, may_start, may_cut_in=self._scheduler.is_speaking)
        if comment:
            self._scheduler.give_way(observation)
        elif self.comments or (self._tracker.wanted and observation.seen.description.kind == "hint"):
            may_start &= not self._tracker.is_about_to_tell
            comment = self._scheduler.on_observation(
                observation, CHATTY if self.talkativeness == "chatty" else NORMAL, may_start
            )
        if comment and comment.kind != "status":
            self._to_repeat = [comment.text], now
        return comment

    def _due(
        self, now: float, health: Health, fault: Utterance | None, observation: Observation | None
    ) -> Utterance | None:
        if fault and self.request and (self.request != "read" or fault != messages.MODEL_STOPPED):
            self.request, self._replies = None, [fault]
        if self._replies or self.shutting_down:
            return self._replies.pop(0) if self._replies else None
        if self._fault and not fault and health.frame_time is not None:
            mended, self._fault = self._fault, None
            if mended in MENDED:
                self._to_repeat = [MENDED[mended].text], now
                return MENDED[mended]
        if self.request == "describe":
            return self._answer(now, observation) if observation else None
        if self.request == "detail":
            return self._detail(now, observation) if observation and observation.seen.query.detail else None
        if self._notices:
            self._to_repeat = [self._notices[0].text], now
            self._last_notice = self._notices.pop(0)
            return self._last_notice
        return None

    def _answer(self, now: float, observation: Observation) -> Utterance:
        self.request, description = None, observation.seen.description
        answer = (
            self._scheduler.tell(observation, description, asked=True) if description.spoken else messages.CANNOT_TELL
        )
        self._to_repeat = [answer.text], now
        return answer

    def _detail(self, now: float, observation: Observation) -> Utterance:
        seen = observation.seen
        if seen.description.kind == "hint":
            return self._answer(now, observation)
        sides = [
            messages.as_sentence(f"{messages.SIDES[side]}, {', '.join(region.text for region in regions)}")
            for side, regions in itertools.groupby(seen.regions, lambda region: region.where)
        ]
        text = " ".join(sides) or seen.refusal or messages.NO_DETAIL
        self.request, self._to_repeat = None, ([text], now)
        return Utterance("answer", text, observation.frame_time)

    def _forget_scene(self) -> None:
        self._scheduler.forget()
        self._tracker.forget()

    def _repetition(self, now: float) -> list[Utterance]:
        if self._to_repeat is None:
            return [messages.NOTHING_TO_REPEAT]
        (first, *rest), said_at = self._to_repeat
        texts = [f"Earlier: {first}" if now - said_at > _EARLIER_AFTER_S else first, *rest]
        return [Utterance("answer", text) for text in texts]
