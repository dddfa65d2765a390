import json
import shutil
import subprocess

import cv2
import numpy as np
import pytest

from benchmarks.virtual_microphone import VirtualMicrophone
from edgecap_runtime.language.en import messages
from edgecap_runtime.live.doctor import Doctor
from edgecap_runtime.model.bundle import open_bundle
from edgecap_runtime.speech.voice import Voice
from tests.helpers import (
    CHECKOUT,
    PIPER_VOICE,
    alsa_file,
    edgecap,
    in_process,
    loud_seconds,
    noisy,
    refusal,
    spoken,
    toy_photo,
    write_video,
)

# An Arm board whose power mode has turned cores off, with an ONNX Runtime that aborts on seeing that.
CORES_OFF = """
import os, pathlib, platform, sys
from edgecap_runtime.system import board
board.SYSFS, platform.machine = pathlib.Path(__file__).parent, lambda: "aarch64"
sys.addaudithook(lambda e, a: e == "import" and a[0] == "onnxruntime" and board.has_offline_cores() and os.abort())
"""


@pytest.fixture
def cores_off(tmp_path):
    (cpu := tmp_path / "devices/system/cpu").mkdir(parents=True)
    (cpu / "present").write_text("0-5\n")
    (cpu / "online").write_text("0-3\n")
    (tmp_path / "sitecustomize.py").write_text(CORES_OFF)
    return {"PYTHONPATH": tmp_path}


def run_doctor(*arguments, env):
    result = edgecap("doctor", "--json", *arguments, env=env)
    return result.returncode, {line["check"]: line for line in map(json.loads, result.stdout.splitlines())}


def test_a_healthy_machine_passes_and_speaks(bundle, stream, tmp_path):
    status, found = run_doctor("--model", bundle, "--camera", stream.url, env=alsa_file(tmp_path, tmp_path / "out.raw"))
    assert status == 0
    assert found.keys() >= {"board", "power", "libraries", "gstreamer", "camera", "speech", "java", "bundle"}
    assert found["camera"]["detail"] == "a frame of 128 x 96"
    assert loud_seconds(np.fromfile(tmp_path / "out.raw", np.int16)) > 0.5


def test_the_photo_is_upright_and_whole_with_the_crop_drawn(stream, tmp_path):
    stream.edit = lambda pixels: noisy(np.full_like(pixels, 200))
    options = {"camera": {"source": stream.url, "crop": [0.5, 0.75], "rotation": 90}}
    doctor = Doctor(None, options, None, None, tmp_path / "view.PNG")
    assert [doctor.check(name).status for name in ("settings", "camera")] == ["ok", "ok"]
    photo = cv2.imread(str(tmp_path / "view.PNG"))
    assert photo.shape == (128, 96, 3)
    rows, columns = np.nonzero((photo == (0, 255, 0)).all(axis=2))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (32, 95, 12, 83)
    assert (photo[:30].mean(), photo[40:90, 20:80].mean()) == pytest.approx((100, 200), abs=3)


def test_a_photo_that_cannot_be_saved_is_refused_before_any_check(tmp_path):
    for name in ("nowhere/view.jpg", "settings.toml"):
        result = in_process("doctor", "--photo", tmp_path / name)
        assert ("Cannot save the photo" in refusal(result), result.stdout) == (True, "")


def test_the_report_may_not_overwrite_the_photo(tmp_path):
    result = in_process("doctor", "--photo", tmp_path / "a.jpg", "--report", tmp_path / "a.jpg")
    assert "would overwrite the photo" in refusal(result)


def test_the_options_hold_when_the_settings_file_is_wrong(tmp_path):
    (tmp_path / "s.toml").write_text("nonsense = 1")
    doctor = Doctor(tmp_path / "s.toml", {"speech": {"device": "null"}}, None, None)
    assert [doctor.check(name).status for name in ("settings", "speech")] == ["fail", "ok"]


def test_a_camera_with_no_picture_is_spoken_of(monkeypatch):
    said = []
    monkeypatch.setattr(Voice, "render", lambda _, text: said.append(text) or bytes(99))
    doctor = Doctor(None, {"camera": {"source": 97}, "speech": {"device": "null"}}, None, None)
    assert [doctor.check(name).status for name in ("settings", "camera", "aim")] == ["ok", "fail", "warn"]
    assert said == ["No camera is working."]


def test_the_aim_is_not_passed_when_nothing_could_be_spoken(bundle, stream):
    doctor = Doctor(None, {"camera": {"source": stream.url}, "speech": {"device": "no-such-card"}}, None, None)
    doctor.bundle = open_bundle(bundle)
    *_, result = map(doctor.check, ("settings", "camera", "aim"))
    assert (result.status, result.detail) == ("warn", "What is in view could not be spoken.")


@pytest.mark.parametrize("is_dark", [False, True])
def test_advice_on_aiming_is_spoken_and_what_is_in_view_is_not_written(bundle, stream, monkeypatch, is_dark):
    if is_dark:
        stream.edit = lambda pixels: noisy(pixels // 20)
    said = []
    monkeypatch.setattr(Voice, "render", lambda _, text: said.append(text) or bytes(99))
    doctor = Doctor(None, {"camera": {"source": stream.url}, "speech": {"device": "null"}}, None, None)
    doctor.bundle = open_bundle(bundle)
    *_, result = map(doctor.check, ("settings", "camera", "aim"))
    if is_dark:
        assert (result.status, said) == ("warn", ["Too dark. Add light, or uncover the camera."])
    else:
        assert (result.status, said) == ("ok", [messages.aim_advice(spoken("red"))])
        assert "box" not in result.detail


@pytest.mark.parametrize("percent", [55, 0])
def test_the_sentence_is_played_at_the_level_that_the_wearer_will_get(tmp_path, monkeypatch, percent):
    log, control = tmp_path / "log", "Simple mixer control Headset\n  Capabilities: pvolume"
    amixer = f'case "$*" in *scontents) echo "{control}";; *) echo "$*" >> {log};; esac'
    for name, script in {"aplay": f"wc -c >> {log}", "amixer": amixer}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    (tmp_path / "s.toml").write_text(f'[speech]\ndevice = "plughw:2,0"\nmixer_percent = {percent}')
    doctor = Doctor(tmp_path / "s.toml", {}, find_bundle=None, find_speech_model=None)
    assert [doctor.check(name).status for name in ("settings", "speech")] == ["ok", "ok"]
    *before, sentence_bytes = log.read_text().splitlines()
    assert int(sentence_bytes) > 20_000
    assert [line for line in before if "sset" in line] == ["-M -c 2 -q sset Headset playback 55% unmute"] * bool(
        percent
    )


@pytest.mark.slow
def test_the_microphone_the_recogniser_and_a_natural_voice_are_really_used(speech_models, tmp_path, monkeypatch):
    microphone = VirtualMicrophone(tmp_path, playback=tmp_path / "out.raw")
    monkeypatch.setenv(*microphone.environment.popitem())
    microphone.say(np.sin(np.arange(16000, dtype=np.float32)) / 10)
    speech_models(PIPER_VOICE)
    doctor = Doctor(None, {"speech": {"voice": PIPER_VOICE}}, None, speech_models)
    results = [doctor.check(name) for name in ("settings", "voice", "microphone", "listening")]
    assert [each.status for each in results] == ["ok"] * 4, results
    assert results[2].detail == "default, at -23 dB of full scale"
    assert loud_seconds(np.fromfile(tmp_path / "out.raw", np.int16)) > 0.5


def test_a_natural_voice_that_is_missing_is_a_warning():
    doctor = Doctor(None, {"speech": {"voice": "nowhere.onnx"}}, None, None)
    _, result = doctor.check("settings"), doctor.check("voice")
    assert (result.status, "nowhere.onnx" in result.detail) == ("warn", True)


def test_every_failure_is_found_in_one_run_and_has_a_fix(tmp_path):
    (tmp_path / "s.toml").write_text('[camera]\nsource = 97\n[controls.keys]\nKEY_PLAI = { tap = "pause" }')
    status, found = run_doctor("--config", tmp_path / "s.toml", env={"PATH": "", "XDG_CACHE_HOME": tmp_path})
    assert status == 1
    fixes = {"camera": "--", "speech": "alsa-utils", "buttons": "evtest", "java": "jre"}
    fixes |= {"microphone": "alsa-utils", "listening": "first use"}
    for check, fix in fixes.items():
        assert found[check]["status"] == ("warn" if check in ("java", "microphone", "listening") else "fail")
        assert fix in found[check]["cure"]
    assert found["bundle"]["status"] == "warn"  # a fresh install, whose bundle `run` would export


@pytest.mark.slow
def test_libraries_that_abort_are_named_and_stop_no_other_check(bundle, stream, cores_off, tmp_path):
    (tmp_path / "tensorrt.py").write_text("import os; os.abort()")
    env = cores_off | {"PATH": ""}  # no `unshare`
    status, found = run_doctor("--model", bundle, "--camera", stream.url, env=env)
    assert (status, found["camera"]["status"], found["tensorrt"]["detail"]) == (1, "ok", "TensorRT crashed.")
    assert all("nvpmodel" in found[check]["cure"] for check in ("libraries", "reading", "bundle"))
    assert "nvpmodel" in refusal(
        edgecap("run", "--model", bundle, "--camera", stream.url, "--mute", "--rate=450", env=env)
    )


@pytest.mark.slow
def test_it_describes_with_cores_turned_off(bundle, cores_off, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "--map-root-user", "true"]).returncode:
        pytest.xfail("this system forbids namespaces")
    video = write_video(tmp_path / "still.mp4", [toy_photo("yellow")])
    result = edgecap("run", "--model", bundle, "--video", video, "--mute", "--rate", 450, env=cores_off)
    assert (result.returncode, result.stdout) == (0, spoken("yellow") + "\n")
    assert (tmp_path / "devices/system/cpu/present").read_text() == "0-5\n"


@pytest.mark.slow
def test_a_report_builds_and_times_each_backend_and_holds_nothing_private(bundle, stream, tmp_path):
    home = tmp_path / "alice"
    model = shutil.copytree(bundle, home / "model")
    env = alsa_file(tmp_path, "/dev/null") | {"HOME": home, "XDG_CACHE_HOME": home / "cache"}
    env |= {"PYTHONPATH": CHECKOUT / "tests/stand_in", "STAND_IN_VERSION": "10.3.0"}
    camera = stream.url.replace("//", "//me:secret@").replace("live", "gone")
    (tmp_path / "s.toml").write_text("[model]\nthreads = 1\nbeam = 1")
    options = ["--config", tmp_path / "s.toml", "--model", model, "--camera", camera]
    assert run_doctor(*options, "--report", tmp_path / "board.json", env=env)[0] == 1
    text = (tmp_path / "board.json").read_text()
    assert not any(private in text for private in ("secret", "127.0.0.1", "alice", "grey wall"))
    report = json.loads(text)
    statuses = {check["check"]: check["status"] for check in report["checks"]}
    assert (statuses["camera"], statuses["tensorrt"]) == ("fail", "ok")
    assert [timing["variant"]["backend"] for timing in report["timings"]] == ["cpu", "tensorrt"]
    assert all(timing["latency_ms"]["total"]["median"] > 0 for timing in report["timings"])


def test_a_report_that_cannot_be_written_is_refused_before_any_check(tmp_path):
    result = edgecap("doctor", "--report", tmp_path / "nowhere/board.json")
    assert "Cannot write the report" in refusal(result)
    assert result.stdout == ""
