"""What the board says of itself: its name, processor, power, temperature and battery."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en import messages
from edgecap_runtime.system.worker import Worker
from edgecap_runtime.utterance import Utterance

SYSFS = Path("/sys")
_WARN_AT_PERCENT = (20, 10, 5)
_COOLING_MARGIN_C = 8  # so that a board that sits at the limit is not announced over and over
_INTERVAL_S = 10
_INT8_FLAGS = ("avx2", "avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm")
# An Orin Nano or NX measures its input. An AGX Orin has none of that name, and these three add up to it.
_JETSON_RAILS = ("VDD_IN", "VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0")


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace").strip("\0\n ")
    except (OSError, AttributeError):  # a Jetson's powered-down sensors answer "try again", which reads as None
        return ""


def _output_of(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=5, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def require_linux(what: str) -> None:
    if platform.system() != "Linux":
        raise EdgecapError(f"{what} needs Linux, and this is {platform.system().replace('Darwin', 'macOS')}.")


def has_offline_cores() -> bool:
    """On Arm, where they make ONNX Runtime 1.23 abort as it loads (microsoft/onnxruntime#24092)."""
    cpu = SYSFS / "devices/system/cpu"
    return platform.machine() == "aarch64" and _read(cpu / "online") not in ("", _read(cpu / "present"))


def hide_offline_cores() -> None:
    """Start this program again, in a mount namespace of its own where only the online cores are present."""
    if has_offline_cores():
        cpu = SYSFS / "devices/system/cpu"
        script = 'mount --bind "$0/online" "$0/present" && exec "$@"'
        wrapper = ["unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0), "sh", "-c", script, str(cpu)]
        # A system may forbid namespaces. The model's process then fails, and `explain_crash` says why.
        if _output_of(*wrapper, "cat", str(cpu / "present")).strip() == _read(cpu / "online"):
            os.execvp(wrapper[0], [*wrapper, sys.executable, *sys.orig_argv[1:]])


def explain_crash(error: EdgecapError) -> EdgecapError:
    """For a process that died while it loaded ONNX Runtime."""
    if not has_offline_cores():
        return error
    return EdgecapError(
        f"{error.cause} ONNX Runtime 1.23 cannot load while the power mode has turned cores off.",
        "Choose a mode with every core (`sudo nvpmodel -m 0`), or run edgecap as the service, which hides them.",
    )


def operating_system() -> str:
    """With a Jetson's L4T release, which tells its JetPack."""
    names = re.findall(r'^PRETTY_NAME="?([^"\n]*)', _read(Path("/etc/os-release")), re.MULTILINE)
    l4t = re.findall(r"R(\d+) \(release\), REVISION: ([\d.]+)", _read(Path("/etc/nv_tegra_release")))
    return ", ".join([*names, *(f"L4T {major}.{minor}" for major, minor in l4t)])


def board_name() -> str:
    return _read(SYSFS / "firmware/devicetree/base/model") or _read(SYSFS / "class/dmi/id/product_name")


def processor() -> str:
    """Its name, and the instructions that decide how quick INT8 is: virtual machines give little of a name."""
    facts = _read(Path("/proc/cpuinfo"))
    names = re.findall(r"^(?:model name|CPU part)\s*: (.*)", facts, re.MULTILINE) or [platform.machine()]
    return " ".join([names[0], *(flag for flag in _INT8_FLAGS if flag in facts.split())])


def power_mode() -> str:
    """A Jetson's nvpmodel mode, or else the CPU's frequency governor."""
    modes = [
        line.partition(":")[2].strip() for line in _output_of("nvpmodel", "-q").splitlines() if "Power Mode" in line
    ]
    return modes[0] if modes else _read(SYSFS / "devices/system/cpu/cpu0/cpufreq/scaling_governor")


def watts() -> float | None:
    """A Jetson module's draw, or the sum of a Raspberry Pi 5's rails, which leaves out its USB ports."""
    rails = []
    for label in SYSFS.glob("class/hwmon/hwmon*/in*_label"):
        channel = label.name.removeprefix("in").removesuffix("_label")
        millivolts, milliamps = (_read(label.with_name(f"{kind}{channel}_input")) for kind in ("in", "curr"))
        if _read(label) in _JETSON_RAILS and millivolts.isdecimal() and milliamps.isdecimal():
            rails.append(int(millivolts) * int(milliamps) / 1e6)
    if not rails:
        readings = dict(re.findall(r"(\w+) \w+\(\d+\)=([\d.]+)", _output_of("vcgencmd", "pmic_read_adc")))
        names = [name.removesuffix("_A") for name in readings if name.endswith("_A")]
        rails = [float(readings[f"{name}_A"]) * float(readings.get(f"{name}_V", 0)) for name in names]
    return sum(rails) if rails else None


def hottest_celsius() -> float | None:
    readings = (_read(zone / "temp") for zone in SYSFS.glob("class/thermal/thermal_zone*"))
    return max((int(reading) / 1000 for reading in readings if reading.isdecimal()), default=None)


class Battery(NamedTuple):
    percent: int
    is_plugged_in: bool


def battery() -> Battery | None:
    """The system's own. A wireless mouse's does not count. Of several, one that is in use comes first."""
    batteries = [
        Battery(int(level), _read(supply / "status") in ("Charging", "Full", "Not charging"))
        for supply in SYSFS.glob("class/power_supply/*")
        if _read(supply / "type") in ("Battery", "UPS")
        and _read(supply / "scope") != "Device"
        and (level := _read(supply / "capacity")).isdecimal()
    ]
    return max(batteries, key=lambda each: (not each.is_plugged_in, each.percent), default=None)


def clock_is_set() -> bool:
    """A PC's clock has a battery. A board's may not, and then goes on from where it was at the last shutdown."""
    is_board = bool(_read(SYSFS / "firmware/devicetree/base/model"))
    return not is_board or _output_of("timedatectl", "show", "--property=NTPSynchronized", "--value").strip() == "yes"


class BoardMonitor(Worker):
    """On its own thread, because a sensor behind I2C can take its time."""

    def __init__(self, hot_celsius: float, announce: Callable[[Utterance], None]) -> None:
        super().__init__()
        self._hot_celsius = hot_celsius
        self._announce = announce
        self._warnings_given = 0
        self.is_hot = False

    def work(self) -> None:
        self.poll()
        while not self.stopping.wait(_INTERVAL_S):
            self.poll()

    def poll(self) -> None:
        celsius = hottest_celsius()
        limit = self._hot_celsius - _COOLING_MARGIN_C if self.is_hot else self._hot_celsius
        if celsius is not None and self.is_hot != (celsius >= limit):
            self.is_hot = not self.is_hot
            self._announce(messages.HOT if self.is_hot else messages.COOL)
        state = battery()
        if state is None or state.is_plugged_in:
            self._warnings_given = 0
        elif (due := sum(state.percent <= level for level in _WARN_AT_PERCENT)) > self._warnings_given:
            self._warnings_given = due
            self._announce(messages.low_battery(state.percent))
