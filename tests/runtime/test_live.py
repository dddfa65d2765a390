"""`edgecap run`, as a real process with real videos, streams and speech."""

import signal
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from edgecap_runtime.camera.capture import Capture
from edgecap_runtime.camera.sources import Video
from edgecap_runtime.language.en.messages import CAMERA_BACK, CAMERA_STOPPED, MODEL_BACK, MODEL_STOPPED, STOPPED
from edgecap_runtime.reading.ocr import TextReader
from tests.helpers import (
    children_running,
    edgecap,
    json_lines,
    loud_seconds,
    noisy,
    read_wav,
    refusal,
    running,
    spoken,
    toy_photo,
    wait_for,
    write_video,
)


def test_a_video_is_spoken_in_real_time_and_what_passed_during_speech_is_dropped(bundle, tmp_path):
    colours = ["red"] * 10 + ["green"] * 2 + ["red"] * 10 + ["blue"] * 80  # green passes within the first sentence
    video = write_video(tmp_path / "ma vidéo: 1.mp4", [toy_photo(colour) for colour in colours])
    options = ["--video", video.name, "--audio-out", "heard.wav", "--rate", 100, "--json"]
    *said, summary = json_lines(edgecap("run", "--model", bundle, *options, cwd=tmp_path))
    assert [(event["kind"], event["text"]) for event in said] == [("caption", spoken(c)) for c in ("red", "blue")]
    assert said[1]["frame_age_ms"] / 1000 < (said[1]["t"] - said[0]["t"]) / 2
    assert (summary["event"], summary["frames"], summary["utterances"]) == ("summary", len(colours), 2)
    assert summary["cut_short"] == 1
    assert summary["captions"] < 10  # the encoder rests while nothing changes
    assert summary["seconds"] >= (len(colours) - 1) / 20
    samples = read_wav(tmp_path / "heard.wav")
    for event in said:
        assert loud_seconds(samples[int(event["t"] * 22050) :][:22050]) > 0.5


def test_a_video_of_one_frame_is_still_described(bundle, tmp_path):
    video = write_video(tmp_path / "still.mp4", [toy_photo("yellow")])
    result = edgecap("run", "--model", bundle, "--video", video, "--mute", "--rate", 450)
    assert (result.returncode, result.stdout) == (0, spoken("yellow") + "\n")


def test_a_stream_is_described_and_its_loss_and_return_are_announced(bundle, stream):
    with running(bundle, "--camera", stream.url, "--mute") as (process, events):
        assert next(events)["text"] == spoken("red")
        stream.colour = "green"
        assert next(events)["text"] == spoken("green")
        family = [psutil.Process(process.pid), *children_running("edgecap_runtime.", process.pid)]
        maps = [region.path for each in family for region in each.memory_maps()]
        assert any("onnxruntime" in path for path in maps)
        assert not any("libtorch" in path for path in maps)
        stream.colour = "hang up"
        assert next(events)["text"] == CAMERA_STOPPED.text
        stream.colour = "blue"
        assert [next(events)["text"], next(events)["text"]] == [CAMERA_BACK.text, spoken("blue")]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly_while_the_camera_is_stalled(bundle, stream, tmp_path, stop):
    launched = time.monotonic()
    with running(bundle, "--camera", stream.url, "--audio-out", tmp_path / "heard.wav") as (process, events):
        next(events)
        stream.colour, stalled = None, time.monotonic()
        assert next(events)["text"] == CAMERA_STOPPED.text
        children, signalled = psutil.Process(process.pid).children(), time.monotonic()
        process.send_signal(stop)
        assert process.wait() == 0
        # Noticing the stall takes two seconds, so on this run's own clock, half of that is the promised second.
        assert time.monotonic() - signalled < (signalled - stalled) / 2
        assert [event["event"] for event in events] == ["summary"]
        assert process.stderr.read() == ""
    assert children
    assert not any(child.is_running() for child in children)
    assert 1 < len(read_wav(tmp_path / "heard.wav")) / 22050 < time.monotonic() - launched


def test_a_camera_that_repeats_one_frame_is_announced_and_reopened(bundle, stream):
    with running(bundle, "--camera", stream.url, "--mute") as (_, events):
        assert next(events)["text"] == spoken("red")
        stream.edit = lambda pixels: pixels
        assert next(events)["text"] == CAMERA_STOPPED.text
        wait_for(lambda: stream.connections > 1)
        stream.colour, stream.edit = "blue", noisy
        assert [next(events)["text"], next(events)["text"]] == [CAMERA_BACK.text, spoken("blue")]


def test_a_black_view_gets_a_hint_and_is_no_fault(bundle, stream):
    stream.edit = np.zeros_like
    with running(bundle, "--camera", stream.url, "--mute") as (_, events):
        hint = next(events)
        assert (hint["kind"], hint["text"].split(".")[0]) == ("hint", "Too dark")
        time.sleep(2)
        stream.edit = noisy
        assert next(events)["text"] == spoken("red")


def test_a_model_that_crashes_or_hangs_is_announced_and_restarted(bundle, stream):
    with running(bundle, "--camera", stream.url, "--mute") as (process, events):
        assert next(events)["text"] == spoken("red")
        for accident in (signal.SIGSEGV, signal.SIGSTOP):
            (model,) = children_running("model_server", process.pid)
            model.send_signal(accident)
            assert [next(events)["text"] for _ in range(3)] == [MODEL_STOPPED.text, MODEL_BACK.text, spoken("red")]
            assert not model.is_running()


def test_annotate_draws_what_was_said_under_the_view_and_spares_the_video(bundle, tmp_path):
    video = write_video(tmp_path / "walk.mp4", [toy_photo("blue")] * 30)
    arguments = ["run", "--model", bundle, "--video", video, "--mute", "--rate", 450, "--json", "--annotate"]
    assert "would overwrite" in refusal(edgecap(*arguments, video))
    *_, summary = json_lines(edgecap(*arguments, tmp_path / "out.mp4"))
    frames, times = zip(*Video(tmp_path / "out.mp4").timed_frames(), strict=True)
    assert times[-1] == pytest.approx(summary["seconds"], rel=0.4)
    assert frames[-1][240, 320].argmax() == 0
    assert "blue box on a grey wall" in " ".join(TextReader(1).read(frames[-1][480:]))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.mp4", "walk.mp4"]


def test_a_dead_stream_is_spoken_and_printed_without_its_password(bundle, stream):
    url = stream.url.replace("//", "//me:secret@").replace("live", "gone?token=secret")
    result = edgecap("run", "--model", bundle, "--camera", url, "--mute", "--rate", 450)
    assert "The stream at 127.0.0.1 gives no picture" in refusal(result)
    assert result.stdout == STOPPED.text + "\n"
    assert "secret" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--camera", "97", "--mute"], "no camera at /dev/video97"),
        (["--camera", "/dev/null", "--mute"], "it is busy, or is no capture device"),
        (["--camera", "videotestsrc ! appsink", "--mute"], "no GStreamer"),
        (["--camera", __file__, "--mute"], "run --video FILE"),
        (["--video", __file__, "--mute"], "not a video"),
        (["--video", "nowhere.mp4", "--mute"], "no video at nowhere.mp4"),
        (["--video", __file__, "--audio-device", "nothing"], "No sound card"),
        (["--video", __file__, "--audio-out", "heard.mp3"], "Name a .wav file"),
        (["--video", __file__, "--annotate", "walk.gif"], "Name a .mp4 file"),
        (["--video", __file__, "--camera", "0"], "not both"),
    ],
)
def test_bad_input_gets_one_line(bundle, arguments, message):
    result = edgecap("run", "--model", bundle, "--rate", 450, *arguments)
    assert message in refusal(result)
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("kept", [1, 0.3])
def test_only_a_video_that_is_cut_short_is_said_to_be(tmp_path, caplog, kept):
    video = write_video(tmp_path / "walk.avi", [toy_photo("red", seed) for seed in range(100)])
    video.write_bytes(video.read_bytes()[: round(video.stat().st_size * kept)])
    never_waiting = SimpleNamespace(wait=lambda _: False)
    assert list(Video(video).frames(never_waiting))
    assert ("may be cut short" in caplog.text) == (kept < 1)


def test_capture_keeps_the_newest_frame_and_turns_it_clockwise(tmp_path):
    last = np.zeros((32, 64, 3), np.uint8)
    last[:16, :16] = 255
    with Capture(Video(write_video(tmp_path / "v.mp4", [last * 0] * 4 + [last])), rotation=90) as capture:
        wait_for(lambda: capture.finished)
    frame = capture.frame_after(0)
    assert frame.number == 5
    assert frame.upright().shape == (64, 32, 3)
    assert frame.upright()[:16, 16:].mean() > 200
    assert capture.frame_after(5) is None
