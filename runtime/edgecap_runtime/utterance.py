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
    printed: str = field(default="", compare=False)  # the print in it, without the device's own words
    is_continued: bool = field(default=False, compare=False)  # whether that print starts part way through a sentence
    passage: int | None = field(default=None, compare=False)  # its number in the reading that the wearer can move in
    request: str = field(default="", compare=False)  # the words that it answers, if they were spoken or typed
