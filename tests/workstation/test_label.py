"""`edgecap label`, with a tiny random Idefics3 that can only babble from a few words."""

import csv
import os
import runpy
import shutil
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from edgecap.cli.app import app
from edgecap.data import labelling
from edgecap.data.caption_sets import CaptionSet
from edgecap.data.labeller import MAX_WORDS, Hint, Labeller, tidy
from edgecap_runtime.errors import EdgecapError
from tests.helpers import CHECKOUT, COLOURS, toy_photo, write_video
from tests.tiny_vlm import WORDS


@pytest.fixture
def label(tiny_vlm, tmp_path, monkeypatch):
    """Runs the command in a folder that has four photos/."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tiny_vlm.cache))
    monkeypatch.setattr("edgecap_runtime.camera.pipeline.cores", lambda: 1)  # so that hints arrive in order
    Path("photos").mkdir()
    for colour in COLOURS:
        cv2.imwrite(f"photos/{colour}.png", toy_photo(colour))

    def run(*arguments, output="captions.csv"):
        line = ["label", "-o", output, "--model", str(tiny_vlm.source), *arguments]
        return CliRunner().invoke(app, line, catch_exceptions=False)

    return run


@pytest.fixture
def hints_given(monkeypatch):
    """Each photo's hint, as it reaches the model."""
    seen, caption = [], Labeller.caption
    monkeypatch.setattr(Labeller, "caption", lambda *arguments: seen.append(arguments[2]) or caption(*arguments))
    return seen


def rows(path="captions.csv"):
    return list(csv.reader(Path(path).read_text().splitlines()))[1:]


@pytest.mark.parametrize(
    ("answer", "caption"),
    [
        ("A bunch of avocados are piled on a shelf.", "A bunch of avocados piled on a shelf."),
        ("A water bottle sits on a table in front of a poster board wall.", "A water bottle sits on a table."),
        ("A kitchen with a pan on the stove and a few bowls on", "A kitchen with a pan on the stove and a few bowls."),
        ("A pair of shorts with the brand name eek on the left leg.", "A pair of shorts."),
        ("A skirt is the main subject of this picture.", "A skirt."),
        ("A office with a desk, possibly at night.", "An office with a desk."),
        ("A man is holding a baby.", "A man holding a baby."),
        ("A long, wide, bright", ""),
    ],
)
def test_an_answer_is_cut_to_whole_phrases(answer, caption):
    assert tidy(answer) == caption


@pytest.mark.parametrize(
    ("answer", "caption"),
    [
        ("A man is holding a hose in his right hand.", "A hand holding a hose."),
        ("A person's hands are cutting an onion.", "Hands cutting an onion."),
        ("A street scene with a person on the sidewalk.", "A street scene."),
        ("A person is lying on a wooden floor.", ""),
        ("A young couple is standing in a garden.", ""),
    ],
)
def test_the_wearer_is_not_a_person(answer, caption):
    assert tidy(answer, first_person=True) == caption


@given(st.lists(st.sampled_from([*WORDS[:8], "image", "is", "holding", "a", "and", "box,"]), max_size=20))
def test_a_caption_is_short_and_whole(words):
    if caption := tidy(" ".join(["A", *words]) + ".", first_person=True):
        kept = caption.removesuffix(".").split()
        assert len(kept) <= MAX_WORDS
        assert kept[-1] not in ("on", "with", "a", "and", "is", "box,")
        assert not {"man", "person", "image"} & set(kept)


def test_answers_keep_to_plain_words(tiny_vlm):
    labeller = Labeller(tiny_vlm.folder)
    photos = [labeller._model.prefill(labeller._model.encode(toy_photo(colour))) for colour in COLOURS]

    def words(no_people):
        answers = [labeller._generate(photo, label, "A", no_people) for photo in photos for label in ("", "cup", "man")]
        return set(" ".join(answers).replace(".", "").split())

    assert {"A"} < words(no_people=False) <= {"A", *WORDS[:8]}
    assert words(no_people=False) & {"man", "person"}
    assert not words(no_people=True) & {"man", "person"}


def test_training_reads_the_drafts(label):
    Path("hints.csv").write_text("image,label\nphotos,red box\n")
    result = label("photos", "--hints", "hints.csv", output="new/captions.csv")
    assert result.exit_code == 0
    assert "model-labelled drafts" in result.stderr
    assert [row[0] for row in rows("new/captions.csv")] == [f"../photos/{name}.png" for name in sorted(COLOURS)]
    photos = CaptionSet(Path("new/captions.csv")).photos("train")
    assert all(photo.path.is_file() and "box" in photo.captions[0] for photo in photos)


@pytest.mark.parametrize(
    "edited",
    [
        "image,caption\nphotos/blue.png,\n./photos/red.png,My own words",
        "\ufeffImage;Checked;Caption\r\nphotos/blue.png;;\r\nphotos\\red.png;yes;My own words\r\n",
    ],
)
def test_a_second_run_keeps_edits_and_adds_only_what_is_missing(label, hints_given, edited):
    Path("captions.csv").write_text(edited)
    assert "2 of the 4 photos are already" in label("photos", "photos/green.png").stderr
    assert len(hints_given) == 2
    captions = {photo.path.name: photo.captions for photo in CaptionSet(Path("captions.csv")).photos("train")}
    assert captions["red.png"] == ("My own words",)
    assert "blue.png" not in captions
    assert "4 of the 4" in label("photos", "--model", "never/loaded").stderr


def test_a_run_that_dies_while_writing_loses_one_batch(label, monkeypatch):
    monkeypatch.setattr(labelling, "_BATCH_PHOTOS", 2)
    write = Path.write_bytes

    def die_in_the_last_row(path, content):
        if b"yellow" in content:
            write(path, content[:-5])
            sys.exit(137)
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", die_in_the_last_row)
        assert label("photos").exit_code == 137
    assert [row[0] for row in rows()] == ["photos/blue.png", "photos/green.png"]
    label("photos")
    label("photos", output="unbroken.csv")
    assert rows() == rows("unbroken.csv")


@pytest.mark.parametrize("content", [b"name,age\nAl,3\n", b'{"images": []}', b"\xff\xd8", b'image,caption\na.jpg,"A'])
def test_another_kind_of_file_is_left_alone(label, content):
    Path("captions.csv").write_bytes(content)
    with pytest.raises(EdgecapError, match=r"captions\.csv"):
        label("photos")
    assert Path("captions.csv").read_bytes() == content


def test_broken_inputs_are_reported_and_the_rest_labelled(label):
    Path("photos/broken.jpg").write_text("no photo")
    Path("broken.mp4").write_text("no video")
    shutil.copy("photos/red.png", os.fsdecode(b"photos/caf\xe9.png"))
    result = label("photos", "broken.mp4", "missing.jpg")
    assert result.exit_code == 1
    assert all(name in result.stderr for name in ("broken.jpg", "broken.mp4", "missing.jpg", "caf"))
    assert len(rows()) == 4


def test_every_cell_stays_text_in_a_spreadsheet(label):
    shutil.copy("photos/red.png", "=1+1.png")
    Path("hints.csv").write_text("image,label\n=1+1.png,=SUM(A1) <image> cups\n")
    label("--hints", "hints.csv")
    ((name, caption),) = rows()
    assert name == "./=1+1.png"
    assert caption == "" or caption[0].isalpha()


def test_hints_choose_the_photos_and_their_order(label, hints_given):
    Path("photos/hints.csv").write_text("image,label,first_person\nred.png,cup,yes\nblue.png,,\n")
    label("--hints", "photos/hints.csv")
    label("photos/red.png", "photos/green.png", "--hints", "photos/hints.csv", "--first-person")
    assert hints_given == [Hint("cup", True), Hint("", False), Hint("", True)]
    with pytest.raises(EdgecapError, match="lists none of these photos"):
        label("photos/yellow.png", "--hints", "photos/hints.csv")


def test_a_video_gives_each_usable_view_once(label):
    dark = np.zeros((96, 128, 3), np.uint8)
    write_video("walk.mp4", [view for view in (toy_photo("red"), dark, toy_photo("blue")) * 2 for _ in range(20)])
    assert "2 distinct frames of walk.mp4 are saved in captions-frames/walk-" in label("walk.mp4").stderr
    assert [cv2.imread(name)[48, 64].argmax() for name, _ in rows()] == [2, 0]
    assert "2 of the 2 photos are already" in label("walk.mp4").stderr
    write_video("walk.mp4", [dark] * 20)
    assert "dark, blurred or blank" in label("walk.mp4").stderr


def test_a_wrong_model_is_refused(label):
    with pytest.raises(EdgecapError, match=r"Cannot load the model \S+photos"):
        label("photos", "--model", "photos")
    assert not Path("captions.csv").exists()


def test_the_wearer_recipe_is_balanced_with_head_camera_frames_early(tmp_path):
    counts = {("egothink", ""): 20, ("clothing", "outwear"): 500, ("clothing", "hat"): 150, ("miniplaces", "dam"): 9}
    lines = [f"{name}\t{text}{n}\t{text}\n" for (name, text), count in counts.items() for n in range(count)]
    (tmp_path / "train.tsv").write_text("set\tblob\tlabel\n" + "".join(lines))
    chosen = runpy.run_path(str(CHECKOUT / "recipes/wearer/hints.py"))["select"](tmp_path / "train.tsv")
    assert Counter(row.label for row in chosen) == {"": 20, "jacket": 100, "hat": 100}
    assert all(row.label for row in chosen[len(chosen) // 2 + 10 :])


@pytest.mark.slow
def test_the_real_model_names_what_it_sees(real_vlm):
    labeller = Labeller(real_vlm)
    circle = cv2.circle(np.full((240, 320, 3), 255, np.uint8), (160, 120), 80, COLOURS["red"], -1)
    free = labeller.caption(circle, Hint())
    hinted = labeller.caption(circle, Hint("ball"))
    assert "red" in free.split()
    assert "ball" in hinted
