"""What the README promises of se-resnet50."""

import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

from edgecap.models.checkpoint import load_checkpoint
from edgecap.weights import SHIPPED
from edgecap_export.parity import SAMPLES
from edgecap_runtime import Captioner, read_photo
from tests.helpers import EDGECAP, edgecap, json_lines, loud_seconds, read_wav, refusal, write_video


@pytest.fixture(scope="module", autouse=True)
def first_use():
    return {Path(line["image"]).stem: line["caption"] for line in json_lines(edgecap("caption", SAMPLES, "--json"))}


def test_it_names_what_is_there(first_use):
    assert "cat" in first_use["cat"].split()
    assert {"man", "person"} & set(first_use["cameraman"].split())


def test_the_checkpoint_is_small_and_its_last_nine_gates_have_learned():
    folder = SHIPPED["se-resnet50"]
    assert sum(path.stat().st_size for path in folder.iterdir()) < 30e6
    assert [gate.is_identity for gate in load_checkpoint(folder).encoder.gates()] == [True] * 7 + [False] * 9


def test_calibrating_on_a_blank_wall_is_refused(tmp_path):
    cv2.imwrite(str(tmp_path / "wall.png"), np.full((480, 640, 3), 128, np.uint8))
    assert "disagrees with PyTorch" in refusal(edgecap("export", "--calib", tmp_path, "-o", tmp_path / "bundle"))


@pytest.fixture(scope="module")
def tensorrt_bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tensorrt") / "bundle"
    json_lines(edgecap("export", "--int8", "--target", "tensorrt", "--no-build", "--json", "-o", folder))
    return folder


def test_its_tensorrt_graphs_name_what_is_there(tensorrt_bundle):
    with Captioner.load(tensorrt_bundle, backend="tensorrt-on-cpu") as captioner:
        assert "cat" in captioner.caption(read_photo(SAMPLES / "cat.jpg")).text.split()


def test_int8_accuracy_on_both_targets(real_data, tensorrt_bundle):
    test_set = ["--data", real_data / "coco/test.json", "--threads", "1", "--json"]
    (int8,) = json_lines(edgecap("eval", "--model", "se-resnet50", *test_set))
    (fp32,) = json_lines(edgecap("eval", "--checkpoint", "se-resnet50", *test_set))
    assert int8["CIDEr"] >= 88
    assert abs(int8["CIDEr"] - fp32["CIDEr"]) <= 1.5
    (for_gpu,) = json_lines(edgecap("eval", "--model", tensorrt_bundle, "--backend", "tensorrt-on-cpu", *test_set))
    assert abs(for_gpu["CIDEr"] - fp32["CIDEr"]) <= 1.5


def test_a_real_walk_is_spoken(real_data, tmp_path):
    video = real_data / "videos/sidewalk_dog_handheld.mp4"
    *said, _ = json_lines(edgecap("run", "--video", video, "--audio-out", tmp_path / "heard.wav", "--json"))
    assert any("dog" in event["text"] for event in said)
    assert loud_seconds(read_wav(tmp_path / "heard.wav")) > len(said)


def test_run_and_its_children_stay_under_300_mb(tmp_path):
    frames = [cv2.resize(cv2.imread(str(path)), (1280, 720)) for path in sorted(SAMPLES.glob("*.jpg"))]
    video = write_video(tmp_path / "720p.mp4", [frame for frame in frames for _ in range(20)])
    command = [*EDGECAP, "run", "--video", video, "--audio-device", "null", "--json"]
    peak = 0
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                # Between fork and exec a child shows its parent's memory and command line.
                family = {tuple(each.cmdline()): each.memory_info().rss for each in (process, *process.children(True))}
                peak = max(peak, sum(family.values()))
            time.sleep(0.02)
        assert json.loads(process.stdout.readlines()[-1])["utterances"] > 1
    assert 50e6 < peak < 300e6
