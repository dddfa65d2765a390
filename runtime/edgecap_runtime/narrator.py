"""Decides what to say from frames, captions, the wearer's commands and a clock. It does no I/O."""

import math
from dataclasses import dataclass

from edgecap_runtime import phrases
from edgecap_runtime.phrases import Utterance
from edgecap_runtime.settings import FASTEST_RATE, HOLD_S, SLOWEST_RATE, Command, Settings
from edgecap_runtime.sources import OPEN_TIMEOUT_S

_CAMERA_DEADLINE_S = 2.0
_CAPTION_DEADLINE_S = 5.0
_CONFIRM_WITHIN_S = 8.0
_EARLIER_AFTER_S = 10.0  # an older sentence, repeated plainly, would pass for the present view
_RATE_STEP = 25
_CAMERA_FAULTS = (phrases.NO_CAMERA, phrases.CAMERA_STOPPED)


@dataclass(frozen=True)
class Sighting:
    text: str
    frame_number: int
    frame_time: float


class Narrator:
    def __init__(self, settings: Settings, now: float) -> None:
        self._settings, self._confirms_shutdown = settings.narrator, settings.controls.power_off
        self.rate = settings.speech.rate
        self.paused = False
        self.asked_to_describe = False
        self.shutting_down = False
        self._started_at = self._kept_up_at = now
        self._said_at: dict[str, float] = {}
        self._last_caption: str | None = None
        self._to_repeat: tuple[str, float] | None = None
        self._fault: Utterance | None = None
        self._reply: Utterance | None = None
        self._notices: list[Utterance] = []
        self._quiet_until = self._shutdown_asked_at = -math.inf

    def announce(self, notice: Utterance) -> None:
        """Say this at the next gap, even while paused."""
        if notice not in self._notices:
            self._notices.append(notice)

    def greet(self) -> None:
        """The wearer has just got sound, and has heard nothing of what came before."""
        self._forget_captions()
        self._fault = None
        self._notices = [phrases.READY, *[phrases.PAUSED] * self.paused, *self._notices]

    def button_down(self, now: float) -> None:
        """Keep quiet until it is clear whether this is a tap or a hold."""
        self._quiet_until = now + 2 * HOLD_S

    def obey(self, command: Command, now: float) -> None:
        if self.shutting_down:
            return
        asked_before, self._shutdown_asked_at = now - self._shutdown_asked_at < _CONFIRM_WITHIN_S, -math.inf
        self._quiet_until, self._reply, self.asked_to_describe = now, None, command == "describe"
        if command == "repeat":
            self._reply = self._repetition(now)
        elif command == "pause":
            self.paused = not self.paused
            self._reply = phrases.PAUSED if self.paused else phrases.RESUMED
            self._forget_captions()
        elif command in ("faster", "slower"):
            faster = command == "faster"
            self.rate = min(max(self.rate + (_RATE_STEP if faster else -_RATE_STEP), SLOWEST_RATE), FASTEST_RATE)
            self._reply = phrases.new_rate(faster, self.rate in (SLOWEST_RATE, FASTEST_RATE))
        elif command == "shutdown":
            self.shutting_down = asked_before or not self._confirms_shutdown
            self._reply = phrases.SHUTTING_DOWN if self.shutting_down else phrases.CONFIRM_SHUTDOWN
            self._shutdown_asked_at = now

    def next_utterance(
        self, now: float, frame_time: float | None, sighting: Sighting | None, speaking: bool
    ) -> Utterance | None:
        """What to say at once. Only a new fault is returned while `speaking`, and it should cut in.

        `frame_time` is when the newest frame came, or None before the first.
        """
        if sighting and now - sighting.frame_time > self._settings.max_frame_age_s:
            sighting = None
        fault = self._diagnose(now, frame_time, sighting)
        if fault and fault != self._fault and not self.shutting_down:
            self._fault, self.asked_to_describe = fault, False
            self._forget_captions()  # afterwards the wearer needs the scene again, even if it is the same
            self._to_repeat = fault.text, now
            return fault
        if speaking or now < self._quiet_until:
            return None
        if self._reply or self.shutting_down:
            reply, self._reply = self._reply, None
            return reply
        if not fault and frame_time is not None:
            mended, self._fault = self._fault, None
            if mended in _CAMERA_FAULTS:
                return phrases.CAMERA_BACK
        if self.asked_to_describe:
            answer = fault or (self._answer(now, sighting) if sighting else None)
            self.asked_to_describe = answer is None
            return answer
        if self._notices:
            self._to_repeat = self._notices[0].text, now
            return self._notices.pop(0)
        return self._describe(now, sighting) if sighting and not self.paused else None

    def _diagnose(self, now: float, frame_time: float | None, sighting: Sighting | None) -> Utterance | None:
        if frame_time is None:
            self._kept_up_at = now
            return phrases.NO_CAMERA if now - self._started_at > OPEN_TIMEOUT_S else None
        camera_stopped = now - frame_time > _CAMERA_DEADLINE_S
        if sighting or camera_stopped or (self.paused and not self.asked_to_describe):
            self._kept_up_at = now
        if camera_stopped:
            return phrases.CAMERA_STOPPED
        return phrases.FALLING_BEHIND if now - self._kept_up_at > _CAPTION_DEADLINE_S else None

    def _answer(self, now: float, sighting: Sighting) -> Utterance:
        if text := phrases.wording(sighting.text):
            self._remember(text, now)
            return Utterance("answer", text, sighting.frame_time)
        return phrases.CANNOT_TELL

    def _describe(self, now: float, sighting: Sighting) -> Utterance | None:
        self._said_at = {text: at for text, at in self._said_at.items() if now - at < self._settings.repeat_after_s}
        text = phrases.wording(sighting.text)
        if text is None or text == self._last_caption or text in self._said_at:
            return None
        self._remember(text, now)
        return Utterance("caption", text, sighting.frame_time)

    def _repetition(self, now: float) -> Utterance:
        if self._to_repeat is None:
            return phrases.NOTHING_TO_REPEAT
        text, said_at = self._to_repeat
        return Utterance("answer", f"Earlier: {text}" if now - said_at > _EARLIER_AFTER_S else text)

    def _remember(self, text: str, now: float) -> None:
        self._last_caption, self._said_at[text], self._to_repeat = text, now, (text, now)

    def _forget_captions(self) -> None:
        self._last_caption = None
        self._said_at.clear()
