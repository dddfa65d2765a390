"""Finds faults by deadlines, since a broken camera or model seldom says so itself."""

from dataclasses import dataclass

from edgecap_runtime import phrases
from edgecap_runtime.phrases import Utterance
from edgecap_runtime.sources import OPEN_TIMEOUT_S, STALLED_S

_CAPTION_DEADLINE_S = 5.0
MENDED = {
    phrases.NO_CAMERA: phrases.CAMERA_BACK,
    phrases.CAMERA_STOPPED: phrases.CAMERA_BACK,
    phrases.MODEL_STOPPED: phrases.MODEL_BACK,
}


@dataclass(frozen=True)
class Health:
    frame_time: float | None  # when the newest frame came; None before the first
    model_is_down: bool = False


class Faults:
    def __init__(self, now: float) -> None:
        self._started_at = self._kept_up_at = now

    def diagnose(self, now: float, health: Health, keeps_up: bool) -> Utterance | None:
        """`keeps_up` is whether a fresh sighting has just come, or none is wanted."""
        fault = None
        if health.frame_time is None:
            fault = phrases.NO_CAMERA if now - self._started_at > OPEN_TIMEOUT_S else None
        elif now - health.frame_time > STALLED_S:
            fault = phrases.CAMERA_STOPPED
        elif health.model_is_down:
            fault = phrases.MODEL_STOPPED
        if keeps_up or fault or health.frame_time is None:
            self._kept_up_at = now
        return fault or (phrases.FALLING_BEHIND if now - self._kept_up_at > _CAPTION_DEADLINE_S else None)
