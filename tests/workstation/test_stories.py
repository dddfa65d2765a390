import json
import random
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from edgecap.research.model_folder import STORY
from edgecap.research.stories import train as story_training
from edgecap.research.stories.data import Story, read_stories, split_by_album
from edgecap.research.stories.storyteller import Storyteller
from edgecap.research.stories.tell import key_frames, story_report
from edgecap.research.text_model import MINILM
from edgecap_export.parity import SAMPLES
from edgecap_runtime import Captioner, EdgecapError
from edgecap_runtime.model.bundle import open_bundle
from tests.helpers import (
    COLOURS,
    edgecap,
    in_process,
    json_lines,
    loud_seconds,
    read_wav,
    refusal,
    toy_photo,
    write_video,
)

OPENINGS = ["First", "Then", "Next", "Later", "Finally"]


def write_vist(path, count):
    """As VIST publishes it. A story's words depend on its photo's colour, and on its place in the story."""
    draw, annotations = random.Random(0), []
    for number in range(count):
        for place, colour in enumerate(draw.choices(list(COLOURS), k=5)):
            text = f"{OPENINGS[place]} a {colour} box."
            ids = {
                "story_id": str(number),
                "album_id": str(number // 2),
                "photo_flickr_id": f"{colour}-{number}-{place}",
            }
            annotations.append([{**ids, "worker_arranged_photo_order": place, "original_text": text, "text": ""}])
    path.write_text(json.dumps({"images": [], "albums": [], "annotations": annotations[::-1]}))
    return path


@pytest.fixture
def options(checkpoint, tmp_path):
    sizes = {"width": 32, "dropout": 0.0, "batch_size": 4, "learning_rate": 1e-2}
    stories = str(write_vist(tmp_path / "sis.json", 80))
    return {"task": "story", "stories": stories, "captioner": str(checkpoint), "text_model": MINILM, **sizes}


@pytest.mark.slow
def test_with_their_own_photos_the_hierarchy_beats_telling_each_alone(run_task, options, bundle, tmp_path, monkeypatch):
    (tmp_path / "photos").mkdir()
    for seed, name in enumerate(name for story in read_stories(tmp_path / "sis.json")[1:] for name in story.photos):
        cv2.imwrite(str(tmp_path / f"photos/{name}.png"), toy_photo(name.partition("-")[0], seed))
    models = ["hierarchical", "attention", "encoder-decoder"]
    run_task(tmp_path / "run", images=str(tmp_path / "photos"), models=models, epochs=8, **options)
    tellers = [Storyteller.load(tmp_path / "run" / name / "best") for name in models]
    rows = story_report(tellers, open_bundle(bundle), tmp_path / "run/test.jsonl")
    cider = {row["model"]: float(row["CIDEr"].split()[0]) for row in rows}
    assert cider["hierarchical"] > 1.2 * max(cider[name] for name in (*models[1:], "hierarchical, photos swapped"))
    photos = [tmp_path / f"photos/{name}.png" for name in read_stories(tmp_path / "sis.json")[1].photos]
    monkeypatch.setattr("edgecap.cli.story.find_bundle", lambda _: open_bundle(bundle))  # it is exported already
    (told,) = json_lines(in_process("story", *photos, "--model", tmp_path / "run/hierarchical", "--json"))
    assert told["sentences"][0] == f"First a {photos[0].name.partition('-')[0]} box."
    for count in (2, 10):
        told = tellers[0].tell(torch.ones(count, 5, 256) / 16)  # the same photo over and over
        assert len(set(told)) == count


def test_without_photos_each_sentence_is_matched_with_one_that_shows_it(
    run_task, options, world, checkpoint, tmp_path, monkeypatch
):
    monkeypatch.setattr(story_training, "_DRAWN_FROM", 1)
    data = [{"captions": str(world / "captions.csv")}]
    run_task(tmp_path / "run", data=data, matcher=str(checkpoint), epochs=1, **options)
    stories = read_stories(tmp_path / "run/test.jsonl")
    assert all(len(set(story.photos)) == 5 for story in stories)
    assert len({photo for story in stories for photo in story.photos}) <= 64 // 10  # the test's own tenth
    colours = {photo: Path(photo).stem.rstrip("0123456789") for story in stories for photo in story.photos}
    possible = [story for story in stories if story.sentences[0].split()[-2] in colours.values()]
    assert np.mean([colours[story.photos[0]] in story.sentences[0] for story in possible]) > 0.7
    monkeypatch.delattr(story_training, "_with_matched_photos")  # a resumed run does not match again
    run_task(tmp_path / "run", data=data, matcher=str(checkpoint), epochs=1, **options)
    assert read_stories(tmp_path / "run/test.jsonl") == stories


def test_stories_that_share_a_photo_or_an_album_share_a_split():
    stories = [Story((f"{n}a", f"{n}b"), ("",), str(n // 3)) for n in range(300)]
    stories += [Story((f"{n}b", f"{n + 3}a"), ("",)) for n in range(0, 290, 6)]
    splits = split_by_album(stories).values()
    names = [{name for story in each for name in (*story.photos, story.album) if name} for each in splits]
    assert sum(map(len, names)) == len(set().union(*names))


@settings(max_examples=30)
@example([(n, n - 1) for n in range(12, 0, -1)] + [(12, 12)])
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=5))
def test_no_chain_of_stories_puts_a_photo_in_two_splits(links):
    stories = [Story((f"{copy} {a:02}", f"{copy} {b:02}"), ("",)) for copy in range(60) for a, b in links]
    stories += [Story((f"alone {n}",), ("",)) for n in range(60)]
    photos = [{photo for story in each for photo in story.photos} for each in split_by_album(stories).values()]
    assert sum(map(len, photos)) == len(set().union(*photos))


def test_a_file_in_the_wrong_format_is_refused(world, tmp_path):
    with pytest.raises(EdgecapError, match="not VIST's story-in-sequence JSON"):
        read_stories(world / "captions.csv")
    (tmp_path / "short.jsonl").write_text('{"photo_ids": [1], "sentences": ["The end."]}')
    with pytest.raises(EdgecapError, match="no story of 5"):
        read_stories(tmp_path / "short.jsonl")


def test_key_frames_are_distinct_usable_and_in_order(bundle, tmp_path):
    scenes = [toy_photo("red"), toy_photo("red") * 0, toy_photo("blue"), toy_photo("red"), toy_photo("green")]
    video = write_video(tmp_path / "v.mp4", [frame for frame in scenes for _ in range(20)])
    assert [int(each.second) for each in key_frames(video, Captioner.load(bundle), 5)] == [0, 2, 4]
    assert len(key_frames(video, Captioner.load(bundle), 2)) == 2


@pytest.mark.slow
def test_the_shipped_storyteller_tells_and_speaks(tmp_path):
    frames = [cv2.resize(cv2.imread(str(path)), (320, 240)) for path in sorted(SAMPLES.glob("*.jpg"))[:3]]
    video = write_video(tmp_path / "v.mp4", [frame for frame in frames for _ in range(15)])
    (told,) = json_lines(edgecap("story", "--video", video, "--json", "--audio-out", tmp_path / "story.wav"))
    assert len(set(told["sentences"])) == 3
    assert all(2 < len(sentence.split()) <= 16 for sentence in told["sentences"])
    assert loud_seconds(read_wav(tmp_path / "story.wav")) > 3
    assert sum(path.stat().st_size for path in STORY.iterdir()) < 20e6


def test_a_story_needs_a_few_photos(tmp_path):
    assert "not 1. For one photo" in refusal(in_process("story", SAMPLES / "cat.jpg"))
    assert "not 15" in refusal(in_process("story", SAMPLES, SAMPLES, shutil.copytree(SAMPLES, tmp_path / "more")))
