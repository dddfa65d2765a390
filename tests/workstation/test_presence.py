"""The presence head, its labels and the calibration of confidence."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from edgecap.data.boxes import Box, boxes_of, confirmed
from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.data.things import held_things, things_to_learn
from edgecap.names import standard_lexicon
from edgecap.training.logistic import logistic_fit
from edgecap.training.presence_loss import coverage
from edgecap_export.exporter import export
from edgecap_runtime import Captioner, EdgecapError, Finder, describe
from tests.helpers import COLOURS, in_process, json_lines, refusal, toy_photo

PETS = {"dog": "red", "cat": "blue"}


def test_captions_and_boxes_confirm_things_and_what_they_imply():
    found = confirmed(standard_lexicon(), ["A man and a boy eat a hot dog."], [Box("sink", 0.5, 0.5, 0.1, 0.1)])
    assert found == {"a person", "several people", "a hot dog", "food", "a sink"}


def test_what_the_wearer_holds_is_counted_once_a_photo():
    captions = [("A hand holding a phone near a sink", "Hands on a phone"), ("A phone in a hand",), ("A hand",)]
    assert held_things([CaptionedPhoto(n, Path(), each) for n, each in enumerate(captions)]) == {"a phone": 1}


def test_a_builders_own_nouns_are_learned():
    photos = [CaptionedPhoto(n, Path(), ("A zorp leaning on a tall oscilloscope near a dog.",)) for n in range(3)]
    learned = things_to_learn(photos)
    assert {thing.name for thing in learned if not thing.modifier} == {
        "a dog",
        "an animal",
        "a zorp",
        "an oscilloscope",
    }
    assert {thing.name for thing in learned if thing.modifier} == {"tall"}


def test_a_box_covers_its_regions_however_small_it_is():
    assert coverage(Box("", 0.375, 0.25, 0.75, 0.5), 2).tolist() == [1, 0.5, 0, 0]
    assert coverage(Box("", 0.9, 0.9, 0.01, 0.01), 2) == pytest.approx([0, 0, 0, 1])


def test_the_fit_finds_a_known_curve_and_holds_still_on_one_example():
    random = np.random.default_rng(0)
    signals = random.normal(size=(20_000, 2))
    outcomes = random.random(len(signals)) < 1 / (1 + np.exp(-(0.5 + signals @ [2, -1])))
    assert logistic_fit(signals, outcomes, np.array([9.0, -9, 9])) == pytest.approx([0.5, 2, -1], abs=0.1)
    assert logistic_fit(signals[:1], outcomes[:1], np.ones(3)) == pytest.approx(np.ones(3), abs=0.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [({"a.png": [["dog", 320, 240, 9, 9]]}, "as fractions"), ({"b.png": []}, "names none of the photos")],
)
def test_wrong_boxes_are_refused(tmp_path, content, message):
    (tmp_path / "boxes.json").write_text(json.dumps(content))
    with pytest.raises(EdgecapError, match=message):
        boxes_of([tmp_path / "boxes.json"], [CaptionedPhoto(0, tmp_path / "a.png", ())])


def pet_photo(pet, side, seed):
    pixels = toy_photo((120, 120, 120), seed, (128, 128))
    top, left = 10 + seed % 7 * 10, {"left": 2, "right": 94}[side]
    pixels[top : top + 40, left : left + 32] = COLOURS[PETS[pet]]
    return pixels, [pet.title(), (left + 16) / 128, (top + 20) / 128, 0.25, 0.31]


def test_a_builders_model_learns_what_is_there_and_where(run_training, tmp_path):
    rows, boxes = ["image,caption"], {}
    for seed in range(48):
        pet, side = list(PETS)[seed % 2], ("left", "right")[seed // 2 % 2]
        pixels, box = pet_photo(pet, side, seed)
        cv2.imwrite(str(tmp_path / f"{seed}.png"), pixels)
        rows.append(f"{seed}.png,a {pet} on a rug")
        boxes[f"{seed}.png"] = [box]
    (tmp_path / "pets.csv").write_text("\n".join(rows))
    (tmp_path / "boxes.json").write_text(json.dumps(boxes))
    options = {"data": [{"captions": str(tmp_path / "pets.csv")}], "boxes": [str(tmp_path / "boxes.json")]}
    stages = {"warmup": {"epochs": 0}, "gates": {"epochs": 0}, "presence": {"batch_photos": 8}}
    stages |= {"decoder": {"epochs": 8}, "alignment": {"epochs": 0}}
    run_training(tmp_path / "run", model={"image_size": 128}, **stages, **options)
    export(tmp_path / "run/best", tmp_path / "bundle", "int8")
    captioner = Captioner.load(tmp_path / "bundle")
    for pet, other, side in (("dog", "cat", "left"), ("cat", "dog", "right")):
        caption = captioner.caption(pet_photo(pet, side, 99)[0])
        assert describe(caption).spoken == f"A {pet} on a rug, on your {side}."
        assert caption.detections.probabilities[f"a {other}"] < 0.2
        finding = Finder(captioner).find(Finder(captioner).target(f"a {pet}"), caption)
        assert (finding.where, finding.box.left < 0.5) == (side, side == "left")

    report = ["eval", "--report", "narrator", "--model", tmp_path / "bundle", "--boxes", tmp_path / "boxes.json"]
    finding = ["eval", "--report", "find", *report[3:], "--data", tmp_path / "pets.csv", "--json"]
    (found,) = json_lines(in_process(*finding))
    assert (found["precision"], found["recall"], found["side_right"]) == (100, 100, 100)
    (tmp_path / "lies.csv").write_text("\n".join(rows).replace("dog", "horse"))
    (tmp_path / "boxes.json").write_text(json.dumps(boxes).replace("Dog", "horse"))
    (found,) = json_lines(in_process(*report, "--data", tmp_path / "lies.csv", "--json"))
    assert (found["plain"], found["plain_with_absent_object"]) == (100, 50)
    assert found["side_right"] == pytest.approx(50, abs=10)
    assert "--boxes goes with" in refusal(in_process("eval", "--data", "x", "--boxes", "y"))
