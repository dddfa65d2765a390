"""Ctrl-C and SIGTERM."""

import signal
from collections.abc import Callable


def on_stop_signal(handler: Callable[[int], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _frame: handler(received))
