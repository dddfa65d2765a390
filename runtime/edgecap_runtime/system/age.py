"""How long ago something happened, across restarts, on a board whose calendar clock may be wrong by years."""

import ctypes
import time
from pathlib import Path

import msgspec

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_TIMEX_BYTES = 512  # more than Linux's struct timex. Filled with zeros, it only asks
_TIME_ERROR = 5  # what adjtimex returns while no time server has set the clock


class Moment(msgspec.Struct, frozen=True):
    boot_id: str
    uptime_s: float
    calendar_s: float | None  # None unless a time server vouches for it


class Age(msgspec.Struct, frozen=True):
    """Time that is known to have passed. It may fall short of the truth, and is never more."""

    seconds: float
    counted_at: Moment
    start_s: float | None = None  # the latest that the start can have been, by a calendar that was vouched for

    def at(self, moment: Moment) -> "Age":
        seconds = self.seconds
        if moment.boot_id == self.counted_at.boot_id:
            seconds += max(moment.uptime_s - self.counted_at.uptime_s, 0)
        start_s = self.start_s
        if moment.calendar_s is not None:
            if start_s is None:
                start_s = moment.calendar_s - seconds
            seconds = max(seconds, moment.calendar_s - start_s)
        return Age(seconds, moment, start_s)


def new_age() -> Age:
    moment = now()
    return Age(0, moment, moment.calendar_s)


def now() -> Moment:
    clock_state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
    calendar_s = time.time() if 0 <= clock_state < _TIME_ERROR else None
    return Moment(_BOOT_ID.read_text().strip(), time.clock_gettime(time.CLOCK_BOOTTIME), calendar_s)
