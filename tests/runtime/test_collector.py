import numpy as np

from tests.helpers import COLOURS, edgecap, refusal, toy_photo, write_video


def test_calibrate_keeps_each_view_once_and_only_ever_adds(tmp_path):
    covered = np.zeros_like(toy_photo("red"))
    views = [covered, *(toy_photo(colour) for colour in (*COLOURS, "red"))]
    video = write_video(tmp_path / "walk.mp4", [view for view in views for _ in range(5)])
    assert edgecap("calibrate", "--video", video, "--count", 2, cwd=tmp_path).returncode == 0
    first = set((tmp_path / "calib_data").iterdir())
    assert len(first) == 2
    assert edgecap("calibrate", "--video", video, cwd=tmp_path).returncode == 0
    assert "No new view" in refusal(edgecap("calibrate", "--video", video, cwd=tmp_path))
    assert len(set((tmp_path / "calib_data").iterdir()) - first) == 2
