"""Everything that the wearer can hear, other than captions."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["caption", "hint", "answer", "fault", "status"]


@dataclass(frozen=True)
class Tone:
    hertz: float
    seconds: float
    loudness: float = 1.0
    pan: float = 0.0  # from -1 on the left to 1 on the right


@dataclass(frozen=True)
class Utterance:
    kind: Kind
    text: str
    frame_time: float | None = None
    tone: Tone | None = None  # played before the text


CUT = Utterance("status", "")  # says nothing, and so only ends what is being said
BEEP = Utterance("status", "", tone=Tone(880, 0.07))
TICK = Utterance("status", "", tone=Tone(1400, 0.03, loudness=0.35))

NO_CAMERA = Utterance("fault", "No camera is working.")
CAMERA_STOPPED = Utterance("fault", "The camera has stopped.")
FALLING_BEHIND = Utterance("fault", "Descriptions cannot keep up.")
MODEL_STOPPED = Utterance("fault", "Descriptions have stopped. Restarting them.")
SPEECH_STOPPED = Utterance("fault", "Speech has stopped. Restarting it.")
STOPPED = Utterance("fault", "Edgecap has stopped with a fault.")
RESTARTING = Utterance("fault", "Edgecap has a fault. Restarting.")
READING_FAILED = Utterance("fault", "Reading has failed.")
GPU_FAILED = Utterance("fault", "The graphics processor has failed. Descriptions go on, more slowly.")
BAD_SETTINGS = Utterance("fault", "The settings have a mistake. Using the standard ones.")
BUTTONS_LOST = Utterance("fault", "The buttons are not connected.")
# Rendered at start-up, so that they can be played when all else is broken.
PREPARED = (NO_CAMERA, CAMERA_STOPPED, FALLING_BEHIND, MODEL_STOPPED, SPEECH_STOPPED, STOPPED, RESTARTING)

READY = Utterance("status", "Edgecap is ready.")
CAMERA_BACK = Utterance("status", "The camera is back.")
MODEL_BACK = Utterance("status", "Descriptions are back.")
BUTTONS_BACK = Utterance("status", "The buttons are back.")
HOT = Utterance("status", "The device is hot. Describing less often.")
COOL = Utterance("status", "The device has cooled down.")

CANNOT_TELL = Utterance("answer", "I cannot tell what this is.")
NOTHING_TO_REPEAT = Utterance("answer", "Nothing has been described yet.")
PAUSED = Utterance("status", "Paused.")
TALKATIVENESS = {
    "normal": Utterance("status", "Describing."),
    "chatty": Utterance("status", "Describing often."),
    "on-request": Utterance("status", "Describing on request only."),
}
NO_DETAIL = "I cannot make out any more."
NOT_LOOKING = Utterance("status", "No longer looking.")
NO_TARGETS = Utterance("status", "The settings list nothing to look for.")
NOTHING_TO_RECAP = Utterance("answer", "Nothing has been described lately.")
MADE_UP = "A made-up story."
READING = Utterance("status", "Reading.")
TEXT_SAYS, NO_TEXT = "The text says:", "I found no text."
CONFIRM_SHUTDOWN = Utterance("status", "Do that again to shut down.")
SHUTTING_DOWN = Utterance("status", "Shutting down.")

SIDES = {"left": "on your left", "ahead": "ahead", "right": "on your right"}
_PANS: dict[str | None, float] = {"left": -0.8, "right": 0.8}  # not all the way: a headset may have one ear
HINTS = {
    "dark": "too dark. Add light, or uncover the camera",
    "bright": "too bright. Turn away from the light",
    "covered": "nothing in view. Uncover the camera, or step back",
    "blurred": "too blurred. Hold still, or wipe the lens",
}


def low_battery(percent: int) -> Utterance:
    return Utterance("status", f"Battery low, {percent} percent.")


def new_rate(faster: bool, at_limit: bool) -> Utterance:
    return Utterance("status", f"{'Fast' if faster else 'Slow'}{'est' if at_limit else 'er'}.")


def looking(target: str, still: bool) -> Utterance:
    return Utterance("status", f"{'Still looking' if still else 'Looking'} for {target}.")


def found(target: str, side: str | None, is_sure: bool, frame_time: float) -> Utterance:
    text = ("" if is_sure else "maybe ") + target + (f", {SIDES[side]}" if side else ", in view")
    return Utterance("answer", as_sentence(text), frame_time, Tone(660, 0.15, pan=_PANS.get(side, 0)))


def lost(target: str) -> Utterance:
    return Utterance("status", f"I no longer see {target}.")


def as_sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
