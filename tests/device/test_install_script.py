"""device/install.sh, really run, on the system's Python with the system's OpenCV and NumPy."""

import json
import shlex
import shutil
import subprocess

import pytest

from edgecap_runtime.live.startup import POWER_OFF_STATUS
from tests.helpers import (
    CHECKOUT,
    call,
    edgecap,
    json_lines,
    loud_seconds,
    noisy,
    offline,
    read_wav,
    spoken,
    toy_photo,
    write_video,
)

WITHOUT_CHECKOUT = ["env", "-u", "PYTHONPATH"]


def install(prefix, *arguments):
    command = [*WITHOUT_CHECKOUT, "PIP_COMPILE=0", CHECKOUT / "device/install.sh"]
    return edgecap("--prefix", prefix, "--board", "raspberry-pi", *arguments, command=command)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, bundle):
    prefix = tmp_path_factory.mktemp("device") / "the root"
    result = install(prefix, "--bundle", bundle)
    assert result.returncode == 0, result.stderr
    return prefix


def service_command(prefix):
    unit = (prefix / "etc/systemd/system/edgecap.service").read_text().replace("\\\n", "")
    return shlex.split(next(line for line in unit.splitlines() if line.startswith("ExecStart=")).partition("=")[2])


def captions(prefix, tmp_path, *arguments):
    env = {"XDG_CACHE_HOME": tmp_path / "empty", "XDG_DATA_HOME": tmp_path / "empty", **offline(tmp_path / "offline")}
    options = ["--audio-out", tmp_path / "heard.wav", "--rate", 450, "--json", *arguments]
    command = ["env", f"PYTHONPATH={env['PYTHONPATH']}", *service_command(prefix)]
    events = json_lines(edgecap(*options, command=command, env=env, cwd=tmp_path))
    assert loud_seconds(read_wav(tmp_path / "heard.wav", channels=2)) > 0.5
    return [event["text"] for event in events if event.get("kind") == "caption"]


def test_the_services_command_captions_a_video_with_no_torch_cache_or_network(prefix, tmp_path):
    video = write_video(tmp_path / "walk.mp4", [toy_photo("green")] * 80)
    assert captions(prefix, tmp_path, "--video", video) == [spoken("green")]
    script = "import cv2, importlib.util, numpy; print(cv2.__file__, numpy.__file__, importlib.util.find_spec('torch'))"
    opencv, numpy, torch = call(prefix / "opt/edgecap/current/venv/bin/python", "-c", script, cwd=tmp_path).split()
    assert (opencv[:5], numpy[:5], torch) == ("/usr/", "/usr/", "None")


def test_a_real_gstreamer_pipeline_is_captioned_after_one_with_a_property_that_this_version_lacks(prefix, tmp_path):
    (tmp_path / "frame.bgr").write_bytes(b"".join(noisy(toy_photo("blue")).tobytes() for _ in range(2)))
    pipeline = (
        "multifilesrc location=frame.bgr loop=true ! rawvideoparse format=bgr width=128 height=96 framerate=15/1 ! "
        "videoconvert ! video/x-raw,format=BGR ! identity sleep-time=60000 ! appsink drop=true max-buffers=1 sync=false"
    )
    sources = ["videotestsrc af-mode=continuous ! videoconvert ! video/x-raw,format=BGR ! appsink", pipeline]
    (tmp_path / "s.toml").write_text(f'camera.source = {json.dumps(sources)}\nfind.targets = ["a box"]')
    assert captions(prefix, tmp_path, "--config", "s.toml", "--seconds", 5) == [spoken("blue")]


def test_the_board_report_and_every_library_work_with_only_what_was_installed(prefix, tmp_path):
    current = prefix / "opt/edgecap/current"
    call(*WITHOUT_CHECKOUT, current / "venv/bin/python", "-c", "import evdev, gpiozero, pillow_heif, sentencepiece")
    options = ["--model", current / "bundle", "--camera", 97, "--audio-device", "null", "--report", "report.json"]
    options += ["--voice", "en_US-ljspeech-medium"]
    result = edgecap("doctor", *options, command=[*WITHOUT_CHECKOUT, prefix / "usr/local/bin/edgecap"], cwd=tmp_path)
    assert "Wrote report.json" in result.stderr, result.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert [each["check"] for each in report["checks"] if each["status"] == "fail"] == ["camera"]
    assert {"voice", "listening"} <= {each["check"] for each in report["checks"] if each["status"] == "ok"}
    assert [each.get("error") for each in report["timings"]] == [None]


def test_an_update_a_failed_one_and_going_back_all_keep_what_is_the_wearers(prefix, bundle, tmp_path):
    settings, current = prefix / "etc/edgecap/settings.toml", prefix / "opt/edgecap/current"
    mine = settings.read_text().replace("rate = 200", "rate = 275")
    settings.write_text(mine)
    (prefix / "opt/edgecap/releases/left by a power cut").mkdir()
    data = shutil.copytree(
        CHECKOUT / "tests/fixtures/format-3/things", prefix / "var/lib/edgecap/edgecap/things"
    ).parent
    shutil.copy(CHECKOUT / "tests/fixtures/format-3/preferences.json", data)
    stored = {path: path.read_bytes() for path in data.rglob("*.*")}
    first = current.resolve()
    assert install(prefix).returncode == 0
    updated = install(prefix)  # its twin must not push the first out
    assert (updated.returncode, "your settings, and" in updated.stderr) == (0, False)
    second = current.resolve()
    (shutil.copytree(bundle, tmp_path / "damaged") / "encoder.onnx").write_bytes(b"")
    failed = install(prefix, "--bundle", tmp_path / "damaged")
    assert (failed.returncode, "truncated or altered" in failed.stderr) == (1, True)
    assert first != second == current.resolve()
    assert set(second.parent.iterdir()) == {first, second}
    assert (install(prefix, "--roll-back").returncode, current.resolve()) == (0, first)
    assert {path: path.read_bytes() for path in data.rglob("*.*")} == stored
    assert settings.read_text() == mine
    settings.write_text(f"nonsense = 1\n{mine}")
    warned = install(prefix, "--roll-back").stderr
    settings.write_text(mine)
    assert ("cannot use your settings" in warned, "nonsense" in warned) == (True, True)
    assert call(prefix / "usr/local/bin/edgecap", "--version").strip()


def test_no_bundle_is_refused_before_anything_is_made(tmp_path):
    assert "pass --bundle DIR" in install(tmp_path / "root").stderr
    assert list(tmp_path.iterdir()) == []


def test_systemd_accepts_the_unit(prefix):
    unit = prefix / "etc/systemd/system/edgecap.service"
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0
    assert "edgecap" not in result.stdout + result.stderr
    assert f'"$$EXIT_STATUS" != {POWER_OFF_STATUS} ]' in unit.read_text()


def test_the_unit_keeps_the_wearers_data_restarts_a_jetsons_camera_daemon_and_hides_offline_cores(prefix):
    lines = (prefix / "etc/systemd/system/edgecap.service").read_text().splitlines()
    assert "StateDirectory=edgecap" in lines
    assert any("XDG_DATA_HOME=/var/lib/edgecap " in line for line in lines)
    # - so that a board without the daemon starts, and + so that it runs as root.
    assert "ExecStartPre=-+/bin/systemctl try-restart nvargus-daemon.service" in lines
    assert "BindReadOnlyPaths=/sys/devices/system/cpu/online:/sys/devices/system/cpu/present" in lines
