"""Speed, as ratios of processor time within one run. docs/benchmarks.md has the figures."""

import resource
import sys
import time

import cv2
import pytest

from benchmarks import commands, peer_workers
from edgecap.data.caption_sets import CaptionSet, spread
from edgecap.evaluation.bench.worker_process import load_yardstick
from edgecap_runtime import Captioner, read_photo
from tests.helpers import edgecap

pytestmark = pytest.mark.timing


@pytest.fixture(scope="module")
def sources(real_data):
    return [photo.path for photo in spread(CaptionSet(real_data / "coco/test.json").photos("test"), 200)]


@pytest.fixture(scope="module")
def small(sources, tmp_path_factory):
    return commands.write_photos(sources, tmp_path_factory.mktemp("photos") / "small", 200)


@pytest.fixture(scope="module")
def ms(exported, sources, small):
    se, siglip = (Captioner.load(exported(name)[0], threads=1) for name in ("se-resnet50", "siglip2-base"))
    large = commands.write_photos(sources, small[0].parent.with_name("large"), 2, tiles=6)
    frames, yardstick, eager = list(map(read_photo, small[:30])), load_yardstick(1), peer_workers.eager_resnet(1)
    jobs = {
        "se-resnet50": lambda turn: se.caption(frames[turn]),
        "siglip2-base": lambda turn: siglip.caption(frames[turn]),
        "yardstick": lambda turn: yardstick(frames[turn]),
        "eager": lambda turn: eager(frames[turn]),
        "small": lambda turn: commands.file_to_text(se, small[turn]),
        "large": lambda turn: commands.file_to_text(se, large[turn % 2]),
    }
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    medians = commands.medians_ms(jobs, len(frames), time.thread_time)
    cv2.setNumThreads(threads)
    print(medians, file=sys.stderr)
    return medians


def test_a_caption_is_near_the_yardstick_and_well_ahead_of_an_eager_resnet(ms):
    assert ms["se-resnet50"] / ms["yardstick"] <= 2.1
    assert ms["eager"] / ms["se-resnet50"] >= 4
    assert ms["eager"] / ms["siglip2-base"] >= 1.15


def test_a_phones_photo_takes_little_longer_than_a_small_one(ms):
    assert ms["large"] / ms["small"] <= 2.3


def test_a_folder_takes_little_more_work_than_its_captions(exported, small, ms):
    """With the workers side by side, which test_pipeline.py shows, two cores take half of this."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    assert edgecap("caption", "--model", exported("siglip2-base")[0], "--threads", 2, small[0].parent).returncode == 0
    each_ms = 1000 * (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / len(small)
    print(each_ms, file=sys.stderr)
    assert each_ms / ms["siglip2-base"] <= 1.3


def test_run_rests_for_most_of_a_walk(real_data, exported):
    share = commands.share_of_a_core(exported("siglip2-base")[0], real_data / "videos/sidewalk_dog_handheld.mp4", 7)
    print(share, file=sys.stderr)
    assert share <= 0.33
