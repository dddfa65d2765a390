"""What the wearer has asked for, whether they spoke it or typed it."""

from dataclasses import dataclass
from typing import Literal

# Answered from a view, so `edgecap ask` takes them too. "holding" is also "what is this?".
Question = Literal["describe", "find", "holding", "place", "colour", "people", "money", "read"]
Action = Literal[
    Question,
    "remember",
    "forget",
    "list",  # the things that were taught
    "repeat",
    "recap",
    "louder",
    "quieter",
    "faster",
    "slower",
    "talk_more",
    "talk_less",
    "stop",  # speech, a search or a reading
    "pause",
    "resume",
    "help",
    "safety",  # whether to cross, or whether a way is clear, which is always refused
    "unseen",  # what the camera cannot show, such as whether a stove is on. It is refused too
    "emergency",  # a call for help, which nobody would hear
]


@dataclass(frozen=True)
class Intent:
    text: str  # as it was heard or typed
    action: Action | None = None  # None if it is no request, or an unclear one
    target: str = ""  # what to find, or the name to remember or forget, with its "my" or "a"
