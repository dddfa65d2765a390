"""--annotate loses neither its recording nor its input."""

import resource
import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest

from edgecap_runtime import EdgecapError
from edgecap_runtime.camera import recorder
from edgecap_runtime.camera.capture import Frame
from edgecap_runtime.camera.sources import Video
from edgecap_runtime.settings import CameraSettings
from tests.helpers import edgecap, refusal, running, toy_photo, write_video


@pytest.mark.parametrize(
    "name",
    [
        "file://{}/my walk.mp4",
        "file://localhost{}/my%20walk.mp4",
        "file://{}/link.mp4",
        'filesrc location="{}/my walk.mp4" ! decodebin ! appsink',
        r"filesrc location={}/my\ walk.mp4 ! decodebin ! appsink",
        "uridecodebin uri=file://{}/link.mp4 ! appsink",
    ],
)
def test_the_cameras_own_file_is_refused_by_any_name(tmp_path, name):
    for file in ("my walk.mp4", "other.mp4"):
        (tmp_path / file).touch()
    (tmp_path / "link.mp4").symlink_to("my walk.mp4")
    camera = CameraSettings([0, name.format(tmp_path)])
    recorder.check_not_the_source(tmp_path / "other.mp4", None, camera)
    with pytest.raises(EdgecapError, match="would overwrite"):
        recorder.check_not_the_source(tmp_path / "my walk.mp4", None, camera)


def test_run_refuses_a_camera_in_the_settings_that_it_would_overwrite(bundle, tmp_path):
    video = write_video(tmp_path / "v.mp4", [toy_photo("red")])
    before = video.read_bytes()
    (tmp_path / "s.toml").write_text(f'[camera]\nsource = "{video.as_uri()}"')
    result = edgecap("run", "--model", bundle, "--config", "s.toml", "--mute", "--annotate", "v.mp4", cwd=tmp_path)
    assert "would overwrite" in refusal(result)
    assert video.read_bytes() == before


@pytest.mark.parametrize("limit", ["disk", "file size"])
def test_running_out_of_room_is_reported_and_what_was_recorded_plays(tmp_path, monkeypatch, limit):
    path, room = tmp_path / "out.mp4", 1 << 20
    if limit == "disk":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=room - path.stat().st_size))
    else:
        monkeypatch.setattr(resource, "getrlimit", lambda _: (room, room))
    random = np.random.default_rng(0)

    class Noise:
        """Its first frame is long past, so the recorder never waits."""

        newest = property(lambda _: Frame(1, -1e9, random.integers(256, size=(48, 64, 3), dtype=np.uint8)))

        def frame_after(self, _):
            return self.newest

    with pytest.raises(EdgecapError, match="Cannot write any more") as caught:
        recorder.Annotator(path, Noise(), bool).work()
    assert f"first {len(list(Video(path).timed_frames())) / 10:.1f} seconds" in caught.value.fix
    assert room / 4 < path.stat().st_size < room
    assert list(tmp_path.iterdir()) == [path]


def test_a_closed_terminal_leaves_a_recording_that_plays(bundle, stream, tmp_path):
    def as_in_a_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    options = ["--camera", stream.url, "--mute", "--annotate", tmp_path / "out.mp4"]
    with running(bundle, *options, preexec_fn=as_in_a_terminal) as (process, events):
        next(events)
        process.send_signal(signal.SIGHUP)
        assert process.wait() == 0
    assert list(Video(tmp_path / "out.mp4").timed_frames())
