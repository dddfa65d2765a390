"""Many photos at once, large photos, and the quick resize."""

import threading

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgecap_runtime import EdgecapError, read_photo
from edgecap_runtime.camera.pipeline import map_photos
from edgecap_runtime.camera.preprocess import preprocess
from tests.helpers import CHECKOUT, edgecap, json_lines, toy_photo

CAT = cv2.imread(str(CHECKOUT / "export/edgecap_export/samples/cat.jpg"))


@given(st.lists(st.booleans(), max_size=30), st.integers(1, 4))
def test_results_and_errors_come_in_order_and_few_photos_are_read_ahead(are_bad, workers):
    started, events = [], []

    def work(index):
        started.append(index)
        if are_bad[index]:
            raise EdgecapError(str(index))
        return -index

    for index, result in map_photos(work, range(len(are_bad)), workers, lambda error: events.append(int(error.cause))):
        assert result == -index
        assert max(started) <= index + 3 * workers
        events.append(index)
    assert events == list(range(len(are_bad)))


def test_workers_run_side_by_side_and_an_error_with_no_handler_is_raised():
    assert len(list(map_photos(lambda _, both=threading.Barrier(2): both.wait(20), range(4), 2))) == 4  # noqa: B008
    with pytest.raises(EdgecapError, match="does not exist"):
        list(map_photos(read_photo, ["nowhere.jpg"], 2))


@pytest.mark.slow
def test_a_caption_does_not_depend_on_its_neighbours_or_on_the_cores(bundle, tmp_path):
    for seed in range(24):
        cv2.imwrite(str(tmp_path / f"{seed:02}.jpg"), toy_photo(["red", "green", "blue"][seed % 3], seed, (900, 1200)))

    def captions(*arguments):
        return [line | {"ms": 0} for line in json_lines(edgecap("caption", "--model", bundle, "--json", *arguments))]

    together = captions(tmp_path, "--threads", 4)
    assert together == captions(tmp_path, "--threads", 1)
    assert together[7:8] == captions(tmp_path / "07.jpg")


@pytest.mark.parametrize("size", [(640, 480), (1280, 720), (1921, 1081), (720, 1280), (4000, 3000), (9000, 500)])
def test_the_quick_resize_is_near_the_exact_area_filter(size):
    frame = cv2.resize(CAT, size)
    exact = cv2.resize(frame, (224, 224), interpolation=cv2.INTER_AREA)
    assert np.abs(preprocess(frame, 224).astype(int) - exact).mean() < 1


def test_a_large_jpeg_is_decoded_small_and_upright_and_a_small_one_whole(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # turned a quarter
    for name, size in (("large.jpg", (4000, 3000)), ("small.jpg", (640, 480))):
        Image.fromarray(cv2.resize(CAT, size)).save(tmp_path / name, exif=exif)
    reduced, whole = read_photo(tmp_path / "large.jpg", 224), read_photo(tmp_path / "large.jpg")
    assert (reduced.shape, whole.shape) == ((500, 375, 3), (4000, 3000, 3))
    assert np.abs(preprocess(reduced, 224).astype(int) - preprocess(whole, 224)).mean() < 2
    assert np.array_equal(read_photo(tmp_path / "small.jpg", 224), read_photo(tmp_path / "small.jpg"))
