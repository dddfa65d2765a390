"""Everything that the wearer can hear, other than captions."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Utterance:
    kind: Literal["caption", "answer", "fault", "status"]
    text: str
    frame_time: float | None = None


NO_CAMERA = Utterance("fault", "No camera is working.")
CAMERA_STOPPED = Utterance("fault", "The camera has stopped.")
FALLING_BEHIND = Utterance("fault", "Descriptions cannot keep up.")
STOPPED = Utterance("fault", "Edgecap has stopped with a fault.")
GPU_FAILED = Utterance("fault", "The graphics processor has failed. Descriptions go on, more slowly.")
BAD_SETTINGS = Utterance("fault", "The settings have a mistake. Using the standard ones.")
BUTTONS_LOST = Utterance("fault", "The buttons are not connected.")
# Rendered at start-up, so that they can be played when all else is broken.
PREPARED = (NO_CAMERA, CAMERA_STOPPED, FALLING_BEHIND)

READY = Utterance("status", "Edgecap is ready.")
CAMERA_BACK = Utterance("status", "The camera is back.")
BUTTONS_BACK = Utterance("status", "The buttons are back.")
HOT = Utterance("status", "The device is hot. Describing less often.")
COOL = Utterance("status", "The device has cooled down.")

CANNOT_TELL = Utterance("answer", "I cannot tell what this is.")
NOTHING_TO_REPEAT = Utterance("answer", "Nothing has been described yet.")
PAUSED = Utterance("status", "Paused.")
RESUMED = Utterance("status", "Describing.")
CONFIRM_SHUTDOWN = Utterance("status", "Do that again to shut down.")
SHUTTING_DOWN = Utterance("status", "Shutting down.")


def low_battery(percent: int) -> Utterance:
    return Utterance("status", f"Battery low, {percent} percent.")


def new_rate(faster: bool, at_limit: bool) -> Utterance:
    return Utterance("status", f"{'Fast' if faster else 'Slow'}{'est' if at_limit else 'er'}.")


def wording(caption: str) -> str | None:
    """What the wearer hears for the model's raw text."""
    return f"{caption[0].upper()}{caption[1:]}." if caption else None
