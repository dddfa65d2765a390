"""One thing that the wearer hears."""

from dataclasses import dataclass, field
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
    resumed: str = ""  # for printed text: what is said in its place once the device itself has interrupted
    request: str = field(default="", compare=False)  # the words that it answers, if they were spoken or typed
