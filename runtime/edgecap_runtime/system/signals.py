"""Ctrl-C, SIGTERM and a closed terminal."""

import signal
from collections.abc import Callable


def on_stop_signal(handler: Callable[[int], object]) -> None:
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # nohup ignores it
    for number in (signal.SIGINT, signal.SIGTERM, *hangup):
        signal.signal(number, lambda received, _frame: handler(received))
