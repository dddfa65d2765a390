"""What was found in a view."""

from dataclasses import dataclass

from edgecap_runtime.alignment.windows import Window
from edgecap_runtime.judgement.evidence import Side

FOUND_FROM = 0.8


@dataclass(frozen=True)
class Finding:
    name: str  # of what was looked for, as it may be spoken
    score: float = 0.0  # from 0 to 1
    where: Side | None = None  # None for a place, which is all around
    box: Window | None = None
    thing: str | None = None  # the main one, if the presence head knows it

    @property
    def found(self) -> bool:
        return self.score >= FOUND_FROM


@dataclass(frozen=True)
class Region:
    text: str  # as it may be spoken
    where: Side
    box: Window
