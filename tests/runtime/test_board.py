import pytest

from edgecap_runtime import board, phrases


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
    watch = board.BoardWatch(80, said.append)
    report("thermal/thermal_zone0", temp=-256000)
    report("thermal/thermal_zone1", type="asleep")
    for celsius in (79, 80, 79, 81, 71, 79):
        report("thermal/thermal_zone2", temp=celsius * 1000)
        watch.look()
        states.append(watch.is_hot)
    assert states == [False, True, True, True, False, False]
    assert said == [phrases.HOT, phrases.COOL]


def test_a_low_battery_is_announced_at_each_level_and_again_after_charging(report):
    said = []
    watch = board.BoardWatch(80, said.append)
    report("power_supply/mouse", type="Battery", scope="Device", capacity=1)
    for percent in (50, 20, 21, 19, 9, 4, 3, "charging", 15):
        status, capacity = ("Charging", 3) if percent == "charging" else ("Discharging", percent)
        report("power_supply/BAT0", type="Battery", status=status, capacity=capacity)
        watch.look()
    assert said == [phrases.low_battery(percent) for percent in (20, 9, 4, 15)]
