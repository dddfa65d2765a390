"""What a device with nobody at its keyboard needs from `edgecap run`."""

import itertools
import shutil
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import get_args

import msgspec
import psutil
import pytest

from edgecap_runtime.camera.sources import Camera
from edgecap_runtime.language.en import messages
from edgecap_runtime.live import app as live
from edgecap_runtime.model.bundle import open_bundle
from edgecap_runtime.settings import Command, load_settings
from edgecap_runtime.speech.outputs import Muted
from edgecap_runtime.speech.speaker import Speaker
from edgecap_runtime.speech.voice import Voice
from edgecap_runtime.system import board
from tests.helpers import CHECKOUT, alsa_file, edgecap, refusal, running, spoken, toy_photo, wait_for

STUCK_ONCE = """
import os, pathlib, sys, time
if "run" in sys.orig_argv:
    from edgecap_runtime.camera import capture
    from edgecap_runtime.live import app as live
    from edgecap_runtime.camera import sources
    live._STUCK_AFTER_S[capture.Capture] = 3
    flag, is_repeat = pathlib.Path(__file__).with_name("stick"), sources._is_repeat

    def hang():
        flag.unlink()
        os.set_inheritable(os.open(flag.with_name("device"), os.O_CREAT), True)  # as OpenCV opens a V4L2 camera
        time.sleep(999)

    sources._is_repeat = lambda *frames: (hang()) if flag.exists() else is_repeat(*frames)
"""


@pytest.fixture
def systemd(monkeypatch):
    # Not tmp_path, which can be longer than a socket's address may be.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"{folder}/notify")
        listener.settimeout(30)
        monkeypatch.setenv("NOTIFY_SOCKET", f"{folder}/notify")
        monkeypatch.setenv("WATCHDOG_USEC", "200000")
        yield listener


@contextmanager
def in_process(bundle, stream, events):
    settings = load_settings(None, {"camera": {"source": stream.url}, "speech": {"rate": 450}})
    with closing(Voice(settings.speech)) as voice, Speaker(voice, Muted()) as speaker, ThreadPoolExecutor() as pool:
        run = live.LiveRun(Camera(settings.camera), open_bundle(bundle), speaker, settings, events.append, None)
        outcome = pool.submit(run.run)
        try:
            yield
        finally:
            run.request_stop()
        outcome.result()


def test_a_stuck_camera_thread_is_announced_and_the_whole_program_starts_again(bundle, stream, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(STUCK_ONCE)
    env = {"PYTHONPATH": tmp_path}
    with running(bundle, "--camera", stream.url, "--mute", env=env, seconds=None) as (process, events):
        assert next(events)["text"] == spoken("red")
        (tmp_path / "stick").touch()
        assert any(event["text"] == messages.RESTARTING.text for event in events)
        assert [next(events)["text"] for _ in range(2)] == [messages.READY.text, spoken("red")]
        assert str(tmp_path / "device") not in [file.path for file in psutil.Process(process.pid).open_files()]


def test_a_service_leaves_its_fresh_start_to_systemd(bundle, stream, systemd, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(STUCK_ONCE)
    env = {"PYTHONPATH": tmp_path}
    with running(bundle, "--camera", stream.url, "--mute", env=env, seconds=None) as (process, events):
        next(events)
        (tmp_path / "stick").touch()
        assert list(events)[-1]["text"] == messages.RESTARTING.text
        assert process.wait() == 1


def test_a_hot_board_captions_less_often(bundle, stream, monkeypatch):
    seeds = itertools.count()
    stream.edit = lambda _: toy_photo("red", next(seeds))  # always moving

    def captions_at(celsius):
        monkeypatch.setattr(board, "hottest_celsius", lambda: celsius)
        events = []
        with in_process(bundle, stream, events):
            wait_for(lambda: events)
            time.sleep(2)
        assert (messages.HOT.text in [event.get("text") for event in events]) == (celsius > 90)
        return events[-1]["captions"] / events[-1]["seconds"]

    assert captions_at(95) < captions_at(50) / 2


@pytest.mark.parametrize("waits_at_start", [True, False])
def test_speech_resumes_with_the_present_view_when_the_headset_returns(
    bundle, stream, systemd, tmp_path, waits_at_start
):
    (tmp_path / "s.toml").write_text(f"[speech]\nwait = {str(waits_at_start).lower()}")
    headset = alsa_file(tmp_path, "/dev/null")
    if waits_at_start:
        (tmp_path / "alsa.conf").write_text("")
    with running(bundle, "--camera", stream.url, "--config", tmp_path / "s.toml", env=headset) as (process, events):
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        if not waits_at_start:
            assert next(events)["text"] == spoken("red")
            (tmp_path / "alsa.conf").write_text("")
        stream.colour = "green"
        assert any("Waiting for it" in line for line in process.stderr)
        time.sleep(1)  # for the last red frames to pass through the stream
        alsa_file(tmp_path, "/dev/null")
        assert any(event["text"] == messages.READY.text for event in events)
        assert next(events)["text"] == spoken("green")


def test_a_camera_that_cannot_work_gives_way_to_the_next_which_is_waited_for(bundle, stream, tmp_path):
    (tmp_path / "s.toml").write_text(f'[camera]\nsource = ["nothing ! appsink", 97, "{stream.url}"]\nwait = true')
    stream.colour = "hang up"
    with running(bundle, "--config", tmp_path / "s.toml", "--mute") as (process, events):
        causes = [process.stderr.readline() for _ in range(3)]
        stream.colour = "red"
        assert next(events)["text"] == spoken("red")
    for line, cause in zip(causes, ("no GStreamer", "/dev/video97", "gives no picture"), strict=True):
        assert cause in line


@pytest.mark.parametrize("mistake", ["speed = 3", 'voice = "nobody"'])
def test_a_mistake_in_the_settings_is_spoken_and_the_standard_ones_are_used(bundle, stream, tmp_path, mistake):
    (tmp_path / "mine.toml").write_text(f"[speech]\n{mistake}")
    (tmp_path / "standard.toml").write_text(f'[camera]\nsource = "{stream.url}"')
    files = ["--config", tmp_path / "mine.toml", "--fallback-config", tmp_path / "standard.toml"]
    with running(bundle, "--mute", *files) as (process, events):
        assert [next(events)["text"] for _ in range(2)] == [messages.BAD_SETTINGS.text, spoken("red")]
        assert mistake.split()[0] in process.stderr.readline()


def test_a_damaged_bundle_is_spoken(bundle, stream, tmp_path):
    (shutil.copytree(bundle, tmp_path / "copy") / "encoder.onnx").write_bytes(b"")
    result = edgecap("run", "--model", tmp_path / "copy", "--camera", stream.url, "--mute", "--rate", 450)
    assert "truncated or altered" in refusal(result)
    assert result.stdout == messages.STOPPED.text + "\n"


@pytest.mark.parametrize("name", ["jetson", "raspberry-pi"])
def test_a_boards_settings_offer_every_command_on_the_headset(name):
    settings = load_settings(CHECKOUT / f"device/{name}.toml", {})
    commands = {command for binding in settings.controls.keys.values() for command in msgspec.structs.astuple(binding)}
    assert commands - {None} == set(get_args(Command))
    play = settings.controls.keys["KEY_PLAYPAUSE"]
    assert ([each.tap for each in settings.controls.keys.values()], play.hold) == (
        ["describe", "read", "find"],
        "listen",
    )
    assert (settings.speech.device, settings.speech.wait, settings.camera.wait) == ("usb", True, True)
