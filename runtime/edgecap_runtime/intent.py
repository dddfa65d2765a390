"""What the wearer has asked for, whether they spoke it, typed it or pressed a button."""

from dataclasses import dataclass
from typing import Literal

# Answered from a view, so `edgecap ask` takes them too. "holding" is also "what is this?".
Question = Literal["describe", "find", "holding", "place", "colour", "people", "money", "read"]
Action = Literal[
    Question,
    "fact",  # one thing that is printed or displayed, such as a date, a price or a dose
    "code",  # a barcode or a QR code
    "open",  # any other question that a look could answer
    "more",  # "tell me more"
    "light",  # whether it is on
    "guide",  # to the thing that was sought last. With a thing's name, it is a request to find
    "whereabouts",  # of that thing: "where is it now"
    "remember",
    "forget",
    "undo",  # the last forgetting
    "list",  # the things that were taught
    "yes",
    "no",
    "time",
    "date",
    "battery",
    "courtesy",  # a greeting or thanks, with no request beside it
    "repeat",
    "recap",
    "next",  # this and the four below move within a reading
    "back",
    "start_over",
    "spell",
    "find_word",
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
    "unable",  # a clear request that the device cannot meet, such as to save a letter or to give directions
]


@dataclass(frozen=True)
class Intent:
    text: str  # as it was heard or typed
    action: Action | None = None  # None if it is no request, or an unclear one
    target: str = ""  # what to find, or the name to remember or forget, with its "my" or "a"
    parts: tuple["Intent", ...] = ()  # each request with its own words, if there are several. The first is also this
    is_spoken: bool = False
    is_literal: bool = False  # typed in a fixed wording, so that neither its action nor its target is a guess
    is_confirmed: bool = False  # the wearer was asked about it, and said yes
