"""The print that was last read, and how far the wearer has heard it. It is kept in memory only, and not for long."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from edgecap_runtime.reading.page import Page
from edgecap_runtime.utterance import Utterance

_KEPT_S = 120.0  # from when it was last heard
_SAME_PAGE = 0.5  # the share of the words in view that the page must have


@dataclass
class Place:
    heard_at: float
    passages: list[Utterance] = field(default_factory=list)
    current: int = 0  # the passage that was last started
    unheard: int = 0  # the first that was not heard to its end
    is_playing: bool = True  # or was, until the request in progress cut in
    is_paused: bool = False
    was_device_paused: bool = False  # before the reading was

    @property
    def is_open(self) -> bool:
        """Whether the wearer is within this reading, so that the buttons move in it."""
        return self.is_playing or self.is_paused

    @property
    def has_more(self) -> bool:
        return any(each.printed for each in self.passages[self.unheard :])

    def add(self, utterances: Sequence[Utterance]) -> list[Utterance]:
        """Returns them with their numbers, by which the narrator tells how far it has come."""
        start = len(self.passages)
        self.passages += [replace(each, passage=number) for number, each in enumerate(utterances, start)]
        return self.passages[start:]

    def on_started(self, number: int, now: float) -> None:
        self.current = number
        self.unheard = number
        self.heard_at = now
        self.is_playing = True
        self.is_paused = False

    def on_heard(self, number: int, now: float) -> None:
        self.unheard = number + 1
        self.heard_at = now
        self.is_playing = self.unheard < len(self.passages)

    def leave(self) -> None:
        """The wearer has turned to something else. "Carry on" and the other moves still lead back."""
        self.is_playing = False
        self.is_paused = False

    def is_old(self, now: float) -> bool:
        return now - self.heard_at > _KEPT_S

    def of_print(self) -> list[int]:
        """The numbers of the passages that hold print, and not only the device's words around it."""
        return [number for number, each in enumerate(self.passages) if each.printed]


class KeptPage(NamedTuple):
    """For a follow-up question."""

    page: Page
    place: Place  # in its reading

    def holds(self, in_view: Page) -> bool:
        """Whether there is no other print in view: none at all, or only some of this page."""
        words = _words(in_view)
        return len(words & _words(self.page)) >= _SAME_PAGE * len(words)


def _words(page: Page) -> set[str]:
    return set(re.findall(r"\w{3,}", " ".join(page.lines).casefold()))
