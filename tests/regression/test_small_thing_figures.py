"""Small things, on real photos, with the default model. docs/model-card.md has the figures."""

import sys
import time
from functools import cache

import cv2
import pytest

from benchmarks import commands
from edgecap.data.json_lines import read_json_lines
from edgecap.evaluation.finding import BoxedPhoto, small_things_report
from edgecap.evaluation.wearer import street_report
from edgecap_runtime import Captioner, Finder, describe, find_closely, read_photo
from edgecap_runtime.scene.search import Search


@pytest.fixture(scope="module")
def captioner(real_data, exported):
    return Captioner.load(exported("siglip2-base")[0], threads=1)


def test_small_things_are_found_and_absent_ones_seldom(captioner, real_data):
    found = small_things_report(captioner, real_data / "small/test.jsonl", None)
    print(found, file=sys.stderr)
    assert found["small_found"] >= 45
    assert found["larger_found"] >= 62
    assert found["absent_found"] <= 0.55
    assert found["small_side_right"] >= 85


def test_street_things_are_found(captioner, real_data, tmp_path):
    """Of one photo in six, to save time."""
    lines = [line for line in (real_data / "wearer/test.jsonl").read_text().splitlines() if '"kind": "street"' in line]
    (tmp_path / "some.jsonl").write_text("\n".join(lines[::6]))
    found = street_report(captioner, tmp_path / "some.jsonl", real_data / "wearer")
    print(found, file=sys.stderr)
    assert found["street_precision"] >= 86
    assert found["street_recall"] >= 64


def test_names_that_were_never_trained_on_are_not_found_in_bare_crops(captioner, real_data):
    """None of these is there, by model-labelling. With the calibration of trained names, many are found."""
    finder = Finder(captioner)
    targets = [finder.target(name) for name in ("keys", "a hearing aid", "a torch", "a walking stick")]
    found = 0
    for photo in read_json_lines(real_data / "small/val.jsonl", BoxedPhoto)[9:21]:
        view = captioner.look(read_photo(real_data / "small" / photo.image))
        closer = cache(view.closer)
        found += sum(bool(Search(finder, target).photo(view, closer).found) for target in targets)
    assert found <= 1


@pytest.mark.timing
def test_a_search_of_a_1080p_photo_takes_the_time_of_seven_looks_at_most(captioner, real_data):
    frame = cv2.resize(read_photo(real_data / "wearer/photos/8b5a077b0c04.webp"), (1920, 1080))
    finder = Finder(captioner)
    target = finder.target("a giraffe")
    jobs = {
        "look": lambda _: captioner.look(frame),
        "search": lambda _: find_closely(finder, target, captioner.look(frame)),
    }
    ms = commands.medians_ms(jobs, 5, time.process_time)
    print(ms, file=sys.stderr)
    assert 4 <= ms["search"] / ms["look"] <= 7


def test_someone_in_the_roadway_is_not_put_on_the_sidewalk(captioner, real_data):
    spoken = describe(captioner.look(read_photo(real_data / "wearer/photos/8b5a077b0c04.webp"))).spoken
    assert "people" in spoken
    assert " on a sidewalk" not in spoken
