"""How often the model looks. The encoder is nearly all of the battery's load, so it rests while little changes."""

from edgecap_runtime.model.lexicon import PERSON
from edgecap_runtime.scene.observation import Seen

_LITTLE_CHANGE = 0.6  # a similarity with the look before
_SOMEONE_COMING = 0.15  # a rise in a person's probability
_SLOWING = 1.5
# An arrival must be told within 2 s, and a target may pass by in one.
_LONGEST_S = 0.6
_LONGEST_WHILE_FINDING_S = 0.35


class Pacer:
    def __init__(self, shortest_s: float) -> None:
        self._shortest_s = self._interval_s = shortest_s
        self._last: Seen | None = None

    def update(self, seen: Seen) -> None:
        last = self._last
        self._last = seen
        is_calm = last and seen.similarity(last) >= _LITTLE_CHANGE and not seen.description.flaw
        if last and seen.probabilities.get(PERSON, 0) - last.probabilities.get(PERSON, 0) >= _SOMEONE_COMING:
            is_calm = False
        self._interval_s = min(self._interval_s * _SLOWING, _LONGEST_S) if is_calm else self._shortest_s

    def hurry(self) -> None:
        self._interval_s = self._shortest_s
        self._last = None

    def interval_s(self, is_finding: bool) -> float:
        return max(self._shortest_s, min(self._interval_s, _LONGEST_WHILE_FINDING_S if is_finding else _LONGEST_S))
