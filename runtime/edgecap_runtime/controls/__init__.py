"""The wearer's commands, from keys, GPIO buttons and the terminal."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from edgecap_runtime.settings import HOLD_S, Binding, Command
from edgecap_runtime.utterance import Utterance

_NEXT_TAP_S = 0.4
# Some headsets send each press twice, and a held key as three presses a second (Linux commit f567d6ef8606).
_DEBOUNCE_S = 0.04
_QUICKEST_AUTO_REPEAT_S = 0.28


class Typed(NamedTuple):
    """A request from the terminal."""

    text: str


# "down" comes first, the moment that a button moves. The command follows once it is clear.
# "up" follows every "listen", once its button is no longer held.
Input = Literal["down", "up"] | Command | Typed | Utterance
Post = Callable[[Input], None]


class Button:
    """Tells taps from a hold, and counts them. With only one tap bound, a tap acts at once."""

    def __init__(self, binding: Binding, post: Post) -> None:
        self._hold = binding.hold
        self._post = post
        self._by_taps = [binding.tap, binding.double, binding.triple, binding.quadruple]
        while len(self._by_taps) > 1 and not self._by_taps[-1]:
            self._by_taps.pop()
        self._taps = 0  # of the gesture that is not yet decided
        self._is_down = self._is_auto_repeating = self._is_listening = False
        self._began_at = self._pressed_at = self._moved_at = -math.inf

    def update(self, is_down: bool, now: float) -> None:
        """Call at each change."""
        self.tick(now)
        if is_down and now - self._moved_at >= _DEBOUNCE_S and not self._is_auto_repeating:
            self._post("down")
            self._began_at = self._began_at if self._taps else now
            self._taps += 1
            self._pressed_at = now
        self._is_down = is_down
        self._moved_at = now
        if self._taps and len(self._by_taps) == 1 and not (is_down and self._hold):
            self._decide(self._by_taps[0])
        elif self._taps > len(self._by_taps) and now - self._began_at >= HOLD_S:
            self._is_auto_repeating = True
            self._decide(self._hold)
        self._report_release()

    def tick(self, now: float) -> None:
        """Call often, so that a hold acts while the button is still down."""
        if self._is_down:
            if self._taps and now - self._pressed_at >= HOLD_S:
                self._decide(self._hold if self._hold and self._taps == 1 else self._tapped())
        elif self._taps and now - self._moved_at >= _NEXT_TAP_S:
            self._decide(self._tapped())
        elif now - self._moved_at >= 2 * _NEXT_TAP_S:
            self._is_auto_repeating = False
        self._report_release()

    def _report_release(self) -> None:
        if self._is_listening and not self._is_down and not self._is_auto_repeating:
            self._is_listening = False
            self._post("up")

    def _tapped(self) -> Command | None:
        """A short hold on a key that auto-repeats looks like slow taps, so those never shut down or count as four."""
        command = self._by_taps[self._taps - 1] if self._taps <= len(self._by_taps) else None
        is_slow = self._pressed_at - self._began_at > _QUICKEST_AUTO_REPEAT_S * (self._taps - 1)
        return self._hold if is_slow and (command == "shutdown" or self._taps > min(len(self._by_taps), 3)) else command

    def _decide(self, command: Command | None) -> None:
        self._taps = 0
        self._is_listening |= command == "listen"
        if command:
            self._post(command)
