"""The wearer's commands, from keys, GPIO buttons and the terminal."""

from collections.abc import Callable
from typing import Literal

from edgecap_runtime.phrases import Utterance
from edgecap_runtime.settings import HOLD_S, Binding, Command

# "down" comes first, the moment that a button moves. The command follows once it is clear.
Message = Literal["down"] | Command | Utterance
Post = Callable[[Message], None]


class Button:
    """Tells a tap from a hold."""

    def __init__(self, binding: Binding, post: Post) -> None:
        self._binding, self._post = binding, post
        self._down_at: float | None = None  # only while the outcome is open

    def update(self, is_down: bool, now: float) -> None:
        """Call at each change."""
        self.tick(now)
        if is_down:
            self._post("down")
            self._down_at = now
        if self._down_at is not None and not (is_down and self._binding.hold):
            self._decide(self._binding.tap)

    def tick(self, now: float) -> None:
        """Call often, so that a hold acts while the button is still down."""
        if self._down_at is not None and now - self._down_at >= HOLD_S:
            self._decide(self._binding.hold)

    def _decide(self, command: Command | None) -> None:
        self._down_at = None
        if command:
            self._post(command)
