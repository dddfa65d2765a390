import pytest

from edgecap.cli.bench import bench
from edgecap.cli.doctor import doctor
from edgecap.cli.run import run
from edgecap_runtime import EdgecapError
from edgecap_runtime.language.en import messages
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech.voice import Voice
from edgecap_runtime.system import board


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.setattr(board, "SYSFS", tmp_path)

    def report(folder, **values):
        (tmp_path / "class" / folder).mkdir(parents=True, exist_ok=True)
        for name, value in values.items():
            (tmp_path / "class" / folder / name).write_text(f"{value}\n")

    return report


def test_heat_is_announced_once_each_way(report):
    said, states = [], []
    monitor = board.BoardMonitor(80, said.append)
    report("thermal/thermal_zone0", temp=-256000)
    report("thermal/thermal_zone1", type="asleep")
    for celsius in (79, 80, 79, 81, 71, 79):
        report("thermal/thermal_zone2", temp=celsius * 1000)
        monitor.poll()
        states.append(monitor.is_hot)
    assert states == [False, True, True, True, False, False]
    assert said == [messages.HOT, messages.COOL]


def test_a_low_battery_is_announced_at_each_level_and_again_after_charging(report):
    said = []
    monitor = board.BoardMonitor(80, said.append)
    report("power_supply/mouse", type="Battery", scope="Device", capacity=1)
    for percent in (50, 20, 21, 19, 9, 4, 3, "charging", 15):
        status, capacity = ("Charging", 3) if percent == "charging" else ("Discharging", percent)
        report("power_supply/BAT0", type="Battery", status=status, capacity=capacity)
        monitor.poll()
    assert said == [messages.low_battery(percent) for percent in (20, 9, 4, 15)]


def test_watts_are_a_jetsons_input_rail_or_a_pis_rails(report, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert board.watts() is None
    rails = ["VDD_CORE_A current(7)=2.0A", "1V8_SYS_A current(2)=0.5A", "VDD_CORE_V volt(15)=0.8V"]
    rails += ["1V8_SYS_V volt(10)=1.8V", "EXT5V_V volt(24)=5.1V"]
    (tmp_path / "vcgencmd").write_text("#!/bin/sh\n" + "".join(f"echo '  {rail}'\n" for rail in rails))
    (tmp_path / "vcgencmd").chmod(0o755)
    assert board.watts() == pytest.approx(2.5)
    report("hwmon/hwmon1", in1_label="VDD_IN", in1_input=5000, curr1_input=1200)
    report("hwmon/hwmon1", in2_label="VDD_CPU_GPU_CV", in2_input=5000, curr2_input=400)  # a part of the input
    assert board.watts() == pytest.approx(6)


@pytest.mark.parametrize("command", [run, doctor, bench, lambda: Voice(SpeechSettings())])
def test_what_needs_linux_says_so_at_once_on_macos(monkeypatch, command):
    monkeypatch.setattr(board.platform, "system", lambda: "Darwin")
    with pytest.raises(EdgecapError, match=r"needs Linux, and this is macOS\.$"):
        command()
