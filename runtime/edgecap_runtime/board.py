"""What the board says of itself: its name, power mode, temperature and battery."""

import subprocess
from collections.abc import Callable
from pathlib import Path

from edgecap_runtime import phrases
from edgecap_runtime.phrases import Utterance
from edgecap_runtime.worker import Worker

SYSFS = Path("/sys")
_WARN_AT_PERCENT = (20, 10, 5)
_COOLING_MARGIN_C = 8  # so that a board that sits at the limit is not announced over and over
_INTERVAL_S = 10


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace").strip("\0\n ")
    except (OSError, AttributeError):  # a Jetson's powered-down sensors answer "try again", which reads as None
        return ""


def board_name() -> str:
    return _read(SYSFS / "firmware/devicetree/base/model") or _read(SYSFS / "class/dmi/id/product_name")


def power_mode() -> str:
    """A Jetson's nvpmodel mode, or else the CPU's frequency governor."""
    try:
        answer = subprocess.run(["nvpmodel", "-q"], capture_output=True, text=True, timeout=5, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        answer = ""
    modes = [line.partition(":")[2].strip() for line in answer.splitlines() if "Power Mode" in line]
    return modes[0] if modes else _read(SYSFS / "devices/system/cpu/cpu0/cpufreq/scaling_governor")


def hottest_celsius() -> float | None:
    readings = (_read(zone / "temp") for zone in SYSFS.glob("class/thermal/thermal_zone*"))
    return max((int(reading) / 1000 for reading in readings if reading.isdecimal()), default=None)


def battery_percent() -> int | None:
    """The charge, while the system runs on a battery. A wireless mouse's does not count."""
    levels = [
        _read(supply / "capacity")
        for supply in SYSFS.glob("class/power_supply/*")
        if _read(supply / "type") in ("Battery", "UPS")
        and _read(supply / "scope") != "Device"
        and _read(supply / "status") not in ("Charging", "Full", "Not charging")
    ]
    return max((int(level) for level in levels if level.isdecimal()), default=None)


class BoardWatch(Worker):
    """On its own thread, because a sensor behind I2C can take its time."""

    def __init__(self, hot_celsius: float, announce: Callable[[Utterance], None]) -> None:
        super().__init__()
        self._hot_celsius, self._announce = hot_celsius, announce
        self._warnings_given = 0
        self.is_hot = False

    def work(self) -> None:
        self.look()
        while not self.stopping.wait(_INTERVAL_S):
            self.look()

    def look(self) -> None:
        celsius = hottest_celsius()
        if celsius is not None and self.is_hot != (celsius >= self._hot_celsius - _COOLING_MARGIN_C * self.is_hot):
            self.is_hot = not self.is_hot
            self._announce(phrases.HOT if self.is_hot else phrases.COOL)
        percent = battery_percent()
        if percent is None:
            self._warnings_given = 0
        elif (due := sum(percent <= level for level in _WARN_AT_PERCENT)) > self._warnings_given:
            self._warnings_given = due
            self._announce(phrases.low_battery(percent))
