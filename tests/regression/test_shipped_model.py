"""What the README promises of the shipped models."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

from edgecap.data.caption_sets import CaptionSet
from edgecap.evaluation.intervals import Scored
from edgecap.models.backend import load_torch_captioner
from edgecap.models.checkpoint import load_checkpoint
from edgecap.training.people import names_a_person
from edgecap.weights import SHIPPED
from edgecap_export.parity import SAMPLES
from edgecap_runtime import Captioner, read_photo
from edgecap_runtime.language.en.words import COLOURS
from tests.helpers import EDGECAP, edgecap, json_lines, loud_seconds, read_wav, refusal, write_video


@pytest.fixture(scope="module", autouse=True)
def first_use():
    return {Path(line["image"]).stem: line["caption"] for line in json_lines(edgecap("caption", SAMPLES, "--json"))}


def test_it_names_what_is_there(first_use):
    assert "cat" in first_use["cat"].split()
    assert not {caption.split()[-1] for caption in first_use.values()} & COLOURS
    assert {"man", "person"} & set(first_use["cameraman"].split())


def test_the_last_nine_gates_have_learned():
    assert [gate.is_identity for gate in load_checkpoint(SHIPPED["se-resnet50"]).gates()] == [True] * 7 + [False] * 9


def test_calibrating_on_a_blank_wall_is_refused(tmp_path):
    cv2.imwrite(str(tmp_path / "wall.png"), np.full((480, 640, 3), 128, np.uint8))
    options = ["--checkpoint", "se-resnet50", "--calib", tmp_path, "--no-text-encoder", "-o", tmp_path / "bundle"]
    assert "disagrees with PyTorch" in refusal(edgecap("export", *options))


@pytest.mark.parametrize("name", SHIPPED)
def test_each_model_is_small_and_stays_close_to_pytorch_on_both_targets(name, exported):
    assert sum(path.stat().st_size for path in SHIPPED[name].iterdir()) < 30e6
    folder, report = exported(name)
    print(report, file=sys.stderr)
    assert len(report["tensorrt_build_s"]) == 2  # NVIDIA's builder has compiled the encoder and the step
    assert report["bundle_mb"] < report["pytorch_mb"] / 2
    for parity in (report["parity"], report["tensorrt"]["parity"]):
        assert parity["region_similarity"] > 0.96
        assert parity["word_divergence"] < 0.03
    for backend in ("cpu", "tensorrt-on-cpu"):
        with Captioner.load(folder, backend=backend) as captioner:
            assert "cat" in captioner.caption(read_photo(SAMPLES / "cat.jpg")).text.split()


@pytest.mark.parametrize(
    ("name", "least_cider", "most_people"), [("siglip2-base", 90, 3), ("se-resnet50", 73, 7), ("dinov2-small", 90, 3)]
)
def test_empty_rooms_are_described_with_few_invented_people(real_data, exported, name, least_cider, most_people):
    photos = CaptionSet(real_data / "coco/rooms-test.json").photos("test")
    options = ["--model", exported(name)[0], "--threads", 1, "--json"]
    texts = [line["caption"] for line in json_lines(edgecap("caption", *options, *(each.path for each in photos)))]
    cider, people = Scored.of(texts, [photo.captions for photo in photos]).cider(), sum(map(names_a_person, texts))
    print(cider, people, file=sys.stderr)
    assert cider.value >= least_cider
    assert people <= most_people


def test_int8_costs_little_on_both_targets(real_data, exported):
    photos = CaptionSet(real_data / "coco/test.json").photos("test")[:300]

    def cider(captioner):
        texts = [captioner.caption(read_photo(photo.path)).text for photo in photos]
        return Scored.of(texts, [photo.captions for photo in photos]).cider().value

    exact = cider(load_torch_captioner(SHIPPED["se-resnet50"], 3, 1))
    for backend in ("cpu", "tensorrt-on-cpu"):
        assert cider(Captioner.load(exported("se-resnet50")[0], backend=backend, threads=1)) > exact - 3


def test_a_real_walk_is_spoken(real_data, tmp_path):
    video = real_data / "videos/sidewalk_dog_handheld.mp4"
    *said, _ = json_lines(edgecap("run", "--video", video, "--audio-out", tmp_path / "heard.wav", "--json"))
    assert any("dog" in event["text"] for event in said)
    assert loud_seconds(read_wav(tmp_path / "heard.wav")) > len(said) / 2


@pytest.mark.parametrize(("name", "most_mb"), [("siglip2-base", 450), ("se-resnet50", 350)])
def test_run_and_its_children_stay_small_while_finding(exported, name, most_mb, tmp_path):
    frames = [cv2.resize(cv2.imread(str(path)), (1280, 720)) for path in sorted(SAMPLES.glob("*.jpg"))]
    video = write_video(tmp_path / "720p.mp4", [frame for frame in frames for _ in range(20)])
    command = [*EDGECAP, "run", "--video", video, "--audio-device", "null", "--json"]
    command += ["--model", exported(name)[0], "--find", "keys"]
    peak = 0
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                # Between fork and exec a child shows its parent's memory and command line.
                family = {tuple(each.cmdline()): each.memory_info().rss for each in (process, *process.children(True))}
                peak = max(peak, sum(family.values()))
            time.sleep(0.02)
        assert json.loads(process.stdout.readlines()[-1])["utterances"] > 1
    print(peak, file=sys.stderr)
    assert 50 < peak / 1e6 < most_mb
