"""Finds faults by deadlines, since a broken camera or model seldom says so itself."""

from dataclasses import dataclass

from edgecap_runtime.camera.sources import OPEN_TIMEOUT_S, STALLED_S
from edgecap_runtime.language.en import messages
from edgecap_runtime.utterance import Utterance

_CAPTION_DEADLINE_S = 5.0
RECOVERIES = {
    messages.NO_CAMERA: messages.CAMERA_BACK,
    messages.CAMERA_STOPPED: messages.CAMERA_BACK,
    messages.MODEL_STOPPED: messages.MODEL_BACK,
}


@dataclass(frozen=True)
class Health:
    frame_time: float | None  # when the newest frame came; None before the first
    model_is_down: bool = False
    stalled_after_s: float = STALLED_S  # longer for a slow stream


class FaultDetector:
    def __init__(self, now: float) -> None:
        self._started_at = self._kept_up_at = now

    def diagnose(self, now: float, health: Health, keeps_up: bool) -> Utterance | None:
        """`keeps_up` is whether a fresh observation has just come, or none is wanted."""
        fault = None
        if health.frame_time is None:
            fault = messages.NO_CAMERA if now - self._started_at > OPEN_TIMEOUT_S else None
        elif now - health.frame_time > health.stalled_after_s:
            fault = messages.CAMERA_STOPPED
        elif health.model_is_down:
            fault = messages.MODEL_STOPPED
        if keeps_up or fault or health.frame_time is None:
            self._kept_up_at = now
        deadline_s = _CAPTION_DEADLINE_S + health.stalled_after_s - STALLED_S
        return fault or (messages.FALLING_BEHIND if now - self._kept_up_at > deadline_s else None)
