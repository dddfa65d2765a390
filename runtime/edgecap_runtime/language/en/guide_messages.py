"""What is said and played while the wearer is guided to a thing, and what is said of light."""

from edgecap_runtime.language.en.messages import as_sentence, maybe
from edgecap_runtime.utterance import Utterance

# A third of a usual lens's view is about an hour of the clock.
_CLOCK = {"left": "at 11 o'clock", "ahead": "at 12 o'clock", "right": "at 1 o'clock"}
_HEIGHTS = {"high": ", high", "level": "", "low": ", low"}
_WAYS = {"left": "to your left", "right": "to your right", "up": "upwards", "down": "downwards"}

NOTHING_SOUGHT = "I am not looking for anything. Name the thing, as in: guide me to my keys."
NO_OBSTACLES = Utterance("status", "I cannot see obstacles, so feel your way. The tone rises as you face it.")
NO_LONGER_GUIDING = Utterance("status", "No longer guiding.")

DARK = "It is dark here, or the camera is covered."
NO_LIGHT_IN_VIEW = "It is not dark here, but no bright light is in view. I can only see a lamp that you face."


def _direction(side: str, height: str) -> str:
    return _CLOCK[side] + _HEIGHTS[height]


def found(target: str, side: str, height: str, is_sure: bool) -> str:
    return as_sentence(f"{target if is_sure else maybe(target)}, {_direction(side, height)}")


def moved(side: str, height: str) -> Utterance:
    return Utterance("status", as_sentence(_direction(side, height)))


def went(target: str, way: str) -> Utterance:
    return Utterance("status", f"I have lost sight of {target}, {_WAYS[way]}.")


def last_seen(target: str, side: str, height: str) -> Utterance:
    return Utterance("status", f"I have lost sight of {target}, last seen {_direction(side, height)}.")


def bright_light(side: str, height: str) -> str:
    """All three are beyond a sensor's range, so it cannot tell them apart."""
    return f"It is very bright {_direction(side, height)}. That may be a lamp, daylight, or something white."
