"""Decides what to say from frames, captions and a clock. It does no I/O."""

from dataclasses import dataclass
from typing import Literal

from edgecap_runtime.inference import Sighting
from edgecap_runtime.settings import NarratorSettings

CAMERA_STOPPED = "The camera has stopped."
CAMERA_BACK = "The camera is back."
FALLING_BEHIND = "Descriptions cannot keep up."
STOPPED = "Edgecap has stopped with a fault."
FAULTS = (CAMERA_STOPPED, FALLING_BEHIND)
_CAMERA_DEADLINE_S = 2.0
_CAPTION_DEADLINE_S = 5.0


@dataclass(frozen=True)
class Utterance:
    kind: Literal["caption", "fault", "status"]
    text: str
    frame_time: float | None = None


def wording(caption: str) -> str | None:
    """What the wearer hears for the model's raw text."""
    return f"{caption[0].upper()}{caption[1:]}." if caption else None


class Narrator:
    def __init__(self, settings: NarratorSettings) -> None:
        self._settings = settings
        self._said_at: dict[str, float] = {}
        self._last_said: str | None = None
        self._fault: str | None = None
        self._kept_up_at: float | None = None

    def next_utterance(
        self, now: float, frame_time: float | None, sighting: Sighting | None, speaking: bool
    ) -> Utterance | None:
        """What to say at once. Only a fault is returned while `speaking`, and it should cut in.

        `frame_time` is when the newest frame came, or None if no more are expected.
        """
        if sighting and now - sighting.frame_time > self._settings.max_frame_age_s:
            sighting = None
        camera_stopped = frame_time is not None and now - frame_time > _CAMERA_DEADLINE_S
        if sighting or camera_stopped or self._kept_up_at is None:
            self._kept_up_at = now

        if camera_stopped:
            return self._report(CAMERA_STOPPED)
        if now - self._kept_up_at > _CAPTION_DEADLINE_S:
            return self._report(FALLING_BEHIND)
        if speaking:
            return None
        fault, self._fault = self._fault, None
        if fault == CAMERA_STOPPED:
            return Utterance("status", CAMERA_BACK)
        return self._describe(now, sighting) if sighting else None

    def _report(self, fault: str) -> Utterance | None:
        if fault == self._fault:
            return None
        self._fault = fault
        # After a fault the wearer needs to hear the scene again, even if it is the same.
        self._last_said = None
        self._said_at.clear()
        return Utterance("fault", fault)

    def _describe(self, now: float, sighting: Sighting) -> Utterance | None:
        self._said_at = {text: at for text, at in self._said_at.items() if now - at < self._settings.repeat_after_s}
        text = wording(sighting.text)
        if text is None or text == self._last_said or text in self._said_at:
            return None
        self._last_said = text
        self._said_at[text] = now
        return Utterance("caption", text, sighting.frame_time)
