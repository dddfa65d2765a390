"""--annotate loses neither its recording nor its input."""

import resource
import signal

import numpy as np
import pytest

from edgecap_runtime import EdgecapError
from edgecap_runtime.camera import recorder
from edgecap_runtime.camera.capture import Frame
from edgecap_runtime.camera.sources import Video
from edgecap_runtime.settings import CameraSettings
from tests.helpers import edgecap, refusal, running, toy_photo, wait_for, write_video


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


class Noise:
    """A camera whose first frame is long past, so that the recorder never waits."""

    random = np.random.default_rng(0)

    @property
    def newest(self):
        return Frame(1, -1e9, self.random.integers(256, size=(48, 64, 3), dtype=np.uint8))

    def frame_after(self, _):
        return self.newest


def test_running_out_of_room_is_reported_and_what_was_recorded_plays(tmp_path):
    path = tmp_path / "out.mp4"
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, limits[1]))
    try:
        with pytest.raises(EdgecapError, match=r"Cannot write any more.*File too large"):
            recorder.Annotator(path, Noise(), bool).work()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(list(Video(path).timed_frames())) >= 10
    assert list(tmp_path.iterdir()) == [path]


def test_a_full_disk_is_reported(tmp_path):
    (tmp_path / "out.mp4").symlink_to("/dev/full")
    with pytest.raises(EdgecapError, match="No space left"):
        recorder.Annotator(tmp_path / "out.mp4", Noise(), bool).work()


def test_a_killed_program_leaves_a_recording_that_plays(bundle, stream, tmp_path):
    path = tmp_path / "out.mp4"
    with running(bundle, "--camera", stream.url, "--mute", "--annotate", path) as (process, events):
        next(events)
        wait_for(lambda: path.exists() and path.read_bytes().count(b"moof") >= 2)  # the index of a second
        process.kill()
    assert len(list(Video(path).timed_frames())) >= 10


def test_a_closed_terminal_leaves_a_recording_that_plays(bundle, stream, tmp_path):
    def as_in_a_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    options = ["--camera", stream.url, "--mute", "--annotate", tmp_path / "out.mp4"]
    with running(bundle, *options, preexec_fn=as_in_a_terminal) as (process, events):
        next(events)
        process.send_signal(signal.SIGHUP)
        assert process.wait() == 0
    assert list(Video(tmp_path / "out.mp4").timed_frames())
