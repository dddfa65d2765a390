"""Remembers the last few distinct scenes that were described, in memory only, and tells them again."""

from collections import deque
from typing import NamedTuple

from edgecap_runtime import messages
from edgecap_runtime.narration.scene_changes import NORMAL
from edgecap_runtime.scene.describe import Description
from edgecap_runtime.scene.observation import Seen

_SCENES, _KEPT_S = 4, 15 * 60


class _Scene(NamedTuple):
    seen: Seen
    description: Description
    at: float


class Recap:
    def __init__(self) -> None:
        self._scenes: deque[_Scene] = deque(maxlen=_SCENES)

    def note(self, seen: Seen, description: Description, now: float) -> None:
        """A scene that is told again takes the place of its earlier telling."""
        for earlier in list(self._scenes):
            adds_nothing = set(earlier.description.things) <= set(description.things)
            is_same = adds_nothing and seen.similarity(earlier.seen) >= NORMAL.same_scene
            if is_same or earlier.description.sentence == description.sentence:
                self._scenes.remove(earlier)
        self._scenes.append(_Scene(seen, description, now))

    def sentences(self, now: float) -> list[str]:
        """Oldest first, with their hedges and without their sides: the wearer has turned since."""
        return [
            messages.as_sentence(
                f"{_age(now - at)}, {(description.sentence or '').replace('looks like', 'what looked like')}"
            )
            for _, description, at in self._scenes
            if now - at <= _KEPT_S
        ]


def _age(seconds: float) -> str:
    if seconds < 10:
        return "a moment ago"
    if seconds < 55:
        return f"{round(seconds / 10) * 10} seconds ago"
    return "a minute ago" if seconds < 90 else f"{round(seconds / 60)} minutes ago"
