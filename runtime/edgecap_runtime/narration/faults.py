"""Finds faults by deadlines, since a broken camera or model seldom says so itself."""

from dataclasses import dataclass
from enum import Enum

from edgecap_runtime.camera.sources import OPEN_TIMEOUT_S, STALLED_S
from edgecap_runtime.language.en import messages

_CAPTION_DEADLINE_S = 5.0


class Fault(Enum):
    NO_CAMERA = messages.NO_CAMERA
    CAMERA_STOPPED = messages.CAMERA_STOPPED
    MODEL_STOPPED = messages.MODEL_STOPPED
    FALLING_BEHIND = messages.FALLING_BEHIND


CAMERA_FAULTS = (Fault.NO_CAMERA, Fault.CAMERA_STOPPED)
RECOVERIES = {
    Fault.NO_CAMERA: messages.CAMERA_BACK,
    Fault.CAMERA_STOPPED: messages.CAMERA_BACK,
    Fault.MODEL_STOPPED: messages.MODEL_BACK,
}


@dataclass(frozen=True)
class Health:
    frame_time: float | None  # when the newest frame came; None before the first
    model_is_down: bool = False
    stalled_after_s: float = STALLED_S  # longer for a slow stream
    has_ended: bool = False  # a video's last frame has come, which is no fault


class FaultDetector:
    def __init__(self, now: float) -> None:
        self._started_at = now
        self._kept_up_at = now

    def diagnose(self, now: float, health: Health, keeps_up: bool) -> Fault | None:
        """`keeps_up` is whether a fresh observation has just come, or none is wanted."""
        fault = self._outright_fault(now, health)
        if keeps_up or fault or health.frame_time is None:
            self._kept_up_at = now
        deadline_s = _CAPTION_DEADLINE_S + health.stalled_after_s - STALLED_S
        return Fault.FALLING_BEHIND if now - self._kept_up_at > deadline_s else fault

    def _outright_fault(self, now: float, health: Health) -> Fault | None:
        if health.frame_time is None:
            return Fault.NO_CAMERA if now - self._started_at > OPEN_TIMEOUT_S else None
        if now - health.frame_time > health.stalled_after_s and not health.has_ended:
            return Fault.CAMERA_STOPPED
        return Fault.MODEL_STOPPED if health.model_is_down else None
