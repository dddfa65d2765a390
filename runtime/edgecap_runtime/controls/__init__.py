"""The wearer's commands, from keys, GPIO buttons and the terminal."""

from collections.abc import Callable
from typing import Literal

from edgecap_runtime.messages import Utterance
from edgecap_runtime.settings import HOLD_S, Binding, Command

_NEXT_TAP_S = 0.35


# "down" comes first, the moment that a button moves. The command follows once it is clear.
Input = Literal["down"] | Command | Utterance
Post = Callable[[Input], None]


class Button:
    """Tells taps from a hold, and counts them. It waits only for gestures that are bound."""

    def __init__(self, binding: Binding, post: Post) -> None:
        self._hold, self._post = binding.hold, post
        self._by_taps = [binding.tap, binding.double, binding.triple][
            : 3 if binding.triple else 2 if binding.double else 1
        ]
        self._taps, self._is_down, self._moved_at = 0, False, 0.0  # no taps while no outcome is open

    def update(self, is_down: bool, now: float) -> None:
        """Call at each change."""
        self.tick(now)
        self._is_down, self._moved_at = is_down, now
        if is_down:
            self._post("down")
            self._taps += 1
        if self._taps == len(self._by_taps) and not (is_down and self._may_be_hold):
            self._decide(self._by_taps[-1])

    def tick(self, now: float) -> None:
        """Call often, so that a hold acts while the button is still down."""
        if self._taps and now - self._moved_at >= (HOLD_S if self._is_down else _NEXT_TAP_S):
            self._decide(self._hold if self._is_down and self._may_be_hold else self._by_taps[self._taps - 1])

    @property
    def _may_be_hold(self) -> bool:
        return self._hold is not None and self._taps == 1

    def _decide(self, command: Command | None) -> None:
        self._taps = 0
        if command:
            self._post(command)
