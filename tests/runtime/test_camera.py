"""Addresses, sources, and the frame filter's hints. Only V4L2 and GStreamer are faked."""

import itertools
import struct
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime import EdgecapError, read_photo
from edgecap_runtime.camera import addresses, capture, sources
from edgecap_runtime.camera.frame_filter import assess
from edgecap_runtime.errors import StuckError
from edgecap_runtime.narration.faults import Fault, FaultDetector, Health
from edgecap_runtime.settings import CameraSettings, load_settings
from tests.helpers import CHECKOUT, noisy, sign, toy_photo, wait_for

ARGUS = "nvarguscamerasrc ! appsink"
NO_WAIT = SimpleNamespace(wait=lambda _: False)


def error_for(name):
    """Nothing is opened: a camera knows what it would say if no picture came."""
    try:
        return str(sources.Camera(CameraSettings(name)).no_picture)
    except EdgecapError as error:
        return str(error)


@given(
    st.sampled_from(["rtsp://", " rtsp://", "\thttp://", "rtsp:/", "rtsp:", "rtsp//", "://", "//", ""]),
    st.sampled_from(
        ["me:{}@cam.test/live", "cam.test/user=me&password={}&channel=1", "cam.test:554/{}", "cam.test?token={}"]
    ),
    st.text("@/:?#!&= %", max_size=3),
)
def test_no_part_of_an_address_but_its_host_is_printed(start, form, punctuation):
    address = start + form.format(f"hunter{punctuation}swordfish")
    with pytest.raises(EdgecapError) as as_video:
        sources.Video(addresses.Path(address))
    for text in (error_for(address), str(as_video.value)):
        assert not any(part in text for part in ("hunter", "swordfish", "me:", "=me"))


@pytest.mark.parametrize("address", [" rtsp://me:p@ss@cam.test:554/a?b", "rtsp:/cam.test/a", "me:pw@cam.test/live"])
def test_the_host_is_named(address):
    assert " at cam.test " in error_for(address)


@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_phones_video_is_upright(tmp_path, quarter_turns):
    """It is stored with its red band on the left, and its header says how to turn it."""

    def matrix(turns):
        cos, sin = ((1, 0), (0, 1), (-1, 0), (0, -1))[turns]
        return struct.pack(">5i", cos << 16, sin << 16, 0, -sin << 16, cos << 16)

    content = (CHECKOUT / "tests/fixtures/portrait.mov").read_bytes()
    assert content.count(matrix(1)) == 1
    (tmp_path / "v.mov").write_bytes(content.replace(matrix(1), matrix(quarter_turns)))
    pixels, _ = next(sources.Video(tmp_path / "v.mov").timed_frames())
    upright = np.rot90(pixels, quarter_turns - 1)
    assert upright.shape == (200, 120, 3)
    assert upright[:5, :, 0].max() < 50 < upright[-5:, :, 0].min()


@pytest.fixture
def device(monkeypatch):
    """Stands in for OpenCV's capture. Each opening gives the next count of `frames`, and then fails or hangs."""
    device = SimpleNamespace(frames=iter([1]), properties={}, fps=0, hangs=False, released=threading.Event())

    def open_capture(location, api, parameters=()):
        device.properties |= dict(zip(parameters[::2], parameters[1::2], strict=True))
        reads = iter([(True, noisy(toy_photo("red"))) for _ in range(next(device.frames, 0))])
        return SimpleNamespace(
            read=lambda: next(reads, None) or (device.hangs and device.released.wait() and False, None),
            set=device.properties.__setitem__,
            grab=lambda: next(reads, None),
            get=lambda name: device.fps if name == cv2.CAP_PROP_FPS else 0,
            isOpened=lambda: True,
            getBackendName=lambda: "FAKE",
            release=lambda: None,
        )

    monkeypatch.setattr(cv2, "VideoCapture", open_capture)
    monkeypatch.setattr(addresses, "has_gstreamer", lambda: True)
    yield device
    device.released.set()


@pytest.mark.parametrize(("given", "size"), [({}, (1920, 1080)), ({"size": [1280, 960]}, (1280, 960))])
def test_a_usb_camera_is_asked_for_enough_pixels_to_read(device, given, size):
    next(sources.Camera(load_settings(None, {"camera": {"source": "/dev/null", **given}}).camera).frames(NO_WAIT))
    assert list(device.properties.items())[:3] == [
        (cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG")),
        (cv2.CAP_PROP_FRAME_WIDTH, size[0]),
        (cv2.CAP_PROP_FRAME_HEIGHT, size[1]),
    ]


@pytest.mark.parametrize(("fps", "decoded"), [(30, 4), (15, 8)])
def test_a_usb_camera_is_asked_for_short_exposures_and_only_15_frames_a_second_are_decoded(device, fps, decoded):
    device.frames = iter([8])
    device.fps = fps
    frames = sources.Camera(CameraSettings("/dev/null")).frames(NO_WAIT)
    assert len(list(itertools.takewhile(lambda pixels: pixels is not None, frames))) == decoded
    assert device.properties[cv2.CAP_PROP_FPS] == 30


@pytest.mark.parametrize(("crop", "kept"), [(1, np.s_[:]), (0.5, np.s_[24:72, 32:96]), ([0.75, 1], np.s_[:, 16:112])])
def test_a_crop_keeps_the_middle(crop, kept):
    photo, settings = toy_photo("red"), load_settings(None, {"camera": {"crop": crop}})
    with capture.Capture(SimpleNamespace(frames=lambda _: [photo]), crop=settings.camera.crop) as running:
        assert np.array_equal(running.frame_after(0, 30).upright(), photo[kept])


@pytest.mark.parametrize(("version", "timeout_ms"), [((4, 6), None), ((4, 8), 5000)])
def test_a_pipeline_gets_a_read_timeout_where_opencv_takes_one(device, monkeypatch, version, timeout_ms):
    monkeypatch.setattr(sources, "_OPENCV", version)
    next(sources.Camera(CameraSettings(ARGUS)).frames(NO_WAIT))
    assert device.properties.get(cv2.CAP_PROP_READ_TIMEOUT_MSEC) == timeout_ms


def test_a_pipelines_read_that_never_returns_asks_for_a_fresh_start(device, monkeypatch):
    monkeypatch.setattr(sources, "_BLOCKED_S", 0.1)
    device.hangs = True
    with capture.Capture(sources.Camera(CameraSettings(ARGUS))) as running, pytest.raises(StuckError):
        wait_for(lambda: running.finished)


@pytest.mark.parametrize(("is_service", "frames"), [(True, [1]), (True, []), (False, [1]), (True, [1, 0, 0] * 9)])
def test_a_wedged_argus_is_named_and_ends_a_service_that_had_it(device, monkeypatch, caplog, is_service, frames):
    monkeypatch.setattr(sources.systemd, "is_service", lambda: is_service)
    device.frames = iter(frames)
    reading = itertools.islice(sources.Camera(CameraSettings(ARGUS, wait=True)).frames(NO_WAIT), 30)
    if is_service and frames == [1]:
        with pytest.raises(StuckError, match="nvargus-daemon"):
            list(reading)
    else:
        assert len(list(reading)) == 30
    assert "systemctl restart nvargus-daemon" in caplog.text


@pytest.mark.parametrize(("fps", "told_within_s"), [(30, 2.1), (1, 2.1), (0.4, 4), (0.12, 13)])
def test_a_slow_stream_is_no_fault_until_it_really_stops(monkeypatch, fps, told_within_s):
    clock, detector, faults = SimpleNamespace(now=0.0), FaultDetector(0), []

    def pass_time(seconds):
        for step in range(10):
            clock.now += seconds / 10
            health = Health(running.newest and running.newest.time, stalled_after_s=running.stalled_after_s)
            faults.append(detector.diagnose(clock.now, health, step == 0))

    def frames(_):
        for _ in range(20):
            pass_time(1 / fps)
            yield np.zeros((2, 2, 3), np.uint8)

    monkeypatch.setattr(capture, "time", SimpleNamespace(monotonic=lambda: clock.now))
    running = capture.Capture(SimpleNamespace(frames=frames))
    running.work()
    assert not any(faults)
    pass_time(told_within_s)
    assert faults[-1] is Fault.CAMERA_STOPPED


@pytest.mark.parametrize(
    "photo", sorted((CHECKOUT / "export/edgecap_export/samples").glob("*.jpg"))[:4], ids=lambda p: p.stem
)
def test_glare_is_never_blamed_on_a_dirty_lens(photo):
    soft = cv2.GaussianBlur(cv2.resize(read_photo(photo), (224, 224)), (0, 0), 4)
    assert assess(noisy(soft)).flaw in ("blurred", "covered")
    for gain, offset in ((0.15, 210), (0.3, 190), (0.4, 175), (0.1, 228)):
        assert assess(noisy(soft * float(gain) + offset)).flaw in ("bright", "covered"), (gain, offset)
    assert assess(noisy(soft * 2.0 + 170)).flaw != "blurred"


def test_a_blurred_page_is_blurred_and_not_too_bright():
    assert assess(noisy(cv2.GaussianBlur(sign("EXIT", "WAY OUT"), (0, 0), 7))).flaw == "blurred"


@pytest.mark.parametrize(("fourcc", "frozen_after_s"), [("mp4v", 30), ("MJPG", 0)])
def test_only_a_video_codec_may_repeat_a_still_scene_and_not_for_ever(tmp_path, monkeypatch, fourcc, frozen_after_s):
    """The stream is real, so that its codec is named as FFmpeg names it. Its pictures and the clock are made up."""
    writer = cv2.VideoWriter(str(tmp_path / "still.avi"), cv2.VideoWriter_fourcc(*fourcc), 10, (128, 96))
    writer.write(toy_photo("red"))
    writer.release()
    clock = SimpleNamespace(now=0.0)

    def repeats(_):
        while True:
            clock.now += 0.5
            yield toy_photo("red"), clock.now

    monkeypatch.setattr(sources, "_read_all", repeats)
    monkeypatch.setattr(sources, "time", SimpleNamespace(monotonic=lambda: clock.now))
    frames = sources.Camera(CameraSettings(f"file://{tmp_path}/still.avi")).frames(NO_WAIT)
    live_at = [clock.now for frame in itertools.islice(frames, 80) if frame is not None]
    assert live_at[-1] == pytest.approx(frozen_after_s, abs=0.5)
    assert clock.now > frozen_after_s + 10  # it was opened again, and was still frozen
