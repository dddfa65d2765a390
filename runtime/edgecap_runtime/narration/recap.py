"""Remembers the last few distinct scenes that were described, in memory only, and tells them again."""

from collections import deque

from edgecap_runtime.language.en import messages
from edgecap_runtime.scene.describe import Description
from edgecap_runtime.scene.observation import Seen
from edgecap_runtime.utterance import Utterance

_SCENES = 4
_KEPT_S = 15 * 60


class Recap:
    def __init__(self, same_scene: float) -> None:
        """`same_scene` is the similarity from which two views show one scene."""
        self._same_scene = same_scene
        self._scenes: deque[tuple[Seen, Description, float]] = deque(maxlen=_SCENES)

    def add(self, seen: Seen, description: Description, now: float) -> None:
        """A scene that is described again replaces its earlier entry."""
        for entry in list(self._scenes):
            earlier_seen, earlier, _ = entry
            adds_nothing = set(earlier.things) <= set(description.things)
            is_same = adds_nothing and seen.similarity(earlier_seen) >= self._same_scene
            if is_same or earlier.sentence == description.sentence:
                self._scenes.remove(entry)
        self._scenes.append((seen, description, now))

    def utterances(self, now: float) -> list[Utterance]:
        """Oldest first, with their hedges and without their sides: the wearer has turned since."""
        return [
            messages.recapped(messages.looked_like(each.listing) if each.listing else each.sentence, now - at)
            for _, each, at in self._scenes
            if each.sentence and now - at <= _KEPT_S
        ] or [messages.NOTHING_TO_RECAP]
