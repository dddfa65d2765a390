"""systemd's readiness and watchdog messages (sd_notify). Outside a service they go nowhere."""

import os
import socket
import time
from contextlib import suppress

_FEEDS_PER_TIMEOUT = 4


def is_service() -> bool:
    return "NOTIFY_SOCKET" in os.environ


class SystemdNotifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._feed_interval_s = int(os.environ.get("WATCHDOG_USEC", "0")) / 1e6 / _FEEDS_PER_TIMEOUT
        self._fed_at = 0.0

    def notify(self, message: str) -> None:
        if self._address:
            # A lost message is for systemd to judge. It must not stop or block the captions.
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)

    def feed_watchdog(self) -> None:
        if self._feed_interval_s and time.monotonic() - self._fed_at >= self._feed_interval_s:
            self._fed_at = time.monotonic()
            self.notify("WATCHDOG=1")
