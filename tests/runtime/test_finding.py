"""Finding, regions and the search index, on the toy model."""

import os
import shutil

import cv2
import numpy as np
import pytest

from edgecap_runtime import Captioner, EdgecapError
from edgecap_runtime.model.heads.windows import pooling, windows
from edgecap_runtime.scene import photo_index as index_module
from edgecap_runtime.scene.blobs import strongest_blob
from edgecap_runtime.scene.find import Finder
from edgecap_runtime.scene.photo_index import PhotoIndex
from tests.helpers import COLOURS, edgecap, in_process, json_lines, refusal, running, spoken, toy_photo


@pytest.mark.parametrize("grid", [1, 2, 7, 16])
def test_windows_average_their_cells_and_end_with_the_whole_view(grid):
    assert windows(grid)[-1] == (0, 0, 1, 1)
    across = np.tile((np.arange(grid) + 0.5) / grid, grid)
    assert pooling(grid) @ across == pytest.approx([(each.left + each.right) / 2 for each in windows(grid)], abs=1e-6)


def test_of_two_objects_the_larger_is_pointed_at_and_not_the_gap_between():
    cells = np.zeros((7, 7), np.float32)
    cells[0, 0], cells[3:5, 5:] = 1, 0.8
    middle, box = strongest_blob(cells.ravel())
    assert (middle, *box) == pytest.approx(np.array([6, 5, 3, 7, 5]) / 7)


@pytest.fixture(scope="module")
def finder(bundle):
    return Finder(Captioner.load(bundle))


@pytest.mark.parametrize(
    ("phrase", "message"),
    [
        (" ?! ", "nothing to look for"),
        ("the", "names nothing"),
        ("a red zorp", 'do not know how to look for "zorp"'),
        ("a wooden box", 'do not know how to look for "wooden"'),
        ("a box of tea", 'do not know how to look for "tea"'),
        ("a green traffic light", "signal's colour"),
        ("is the light red", "signal's colour"),
        ("the green man", "signal's colour"),
        ("a clear path", "way is clear"),
        ("a parked car", "whether something moves"),
        ("a car reversing", "about traffic"),
        ("a sleeping dog", "what it is doing"),
        ("a gap in the traffic", "way is clear"),
        ("can I cross", "way is clear"),
        ("time to cross", "way is clear"),
        ("a walk signal", "way is clear"),
        ("the walking man signal", "way is clear"),
        ("a spare seat", "what is there"),
        ("a pothole", "Use a cane"),
        ("a box or a wall", "one thing at a time"),
        ("an empty box", "what is there"),
        ("a wall without a box", "what is there"),
        ("two boxes", "cannot count"),
        ("a box 箱子", "only English"),
        ("box " * 31, "at most 30 words"),
    ],
)
def test_what_cannot_be_looked_for_is_refused_and_not_called_absent(finder, phrase, message):
    with pytest.raises(EdgecapError, match=message):
        finder.target(phrase)


def test_every_word_must_show_and_the_side_is_the_nouns(finder):
    assert finder.target("a red box on a wall").things == ["a box", "a wall", "red"]


def test_what_is_said_to_be_found_claims_no_owner(finder):
    names = [finder.target(each).name for each in ("Where is my BOX?", "is there my red box", "my boxes")]
    assert names == ["a box", "a red box", "boxes"]


def test_the_alignments_score_is_the_sum_of_each_words_best_region(bundle):
    captioner = Captioner.load(bundle)
    aligner = captioner.aligner
    regions = np.stack([aligner.regions(captioner.look(toy_photo(colour, 50)).features) for colour in COLOURS])
    words = aligner.sentence("a blue box")
    exact = [(each @ words.T).max(axis=0).sum() for each in regions]
    assert aligner.scores(regions, words) == pytest.approx(exact, abs=1e-5)
    assert list(COLOURS)[np.argmax(exact)] == "blue"


@pytest.fixture
def album(tmp_path):
    (tmp_path / "album/été").mkdir(parents=True)
    for colour in COLOURS:
        cv2.imwrite(str(tmp_path / f"album/été/{colour}.PNG"), toy_photo(colour, 60))
    return tmp_path / "album"


def test_find_tells_found_from_absent_from_unusable(bundle, album):
    cv2.imwrite(str(album / "zero.png"), toy_photo("red") * 0)
    lines = json_lines(edgecap("find", "a red box", album, "--model", bundle, "--json"))
    assert list(lines[0]) == ["image", "found", "score", "where", "box"]
    assert [line["found"] for line in lines] == [None, False, False, True, False]
    assert not any(line["where"] or line["box"] for line in lines)  # it has learned from no boxes


def test_a_model_without_an_open_vocabulary_says_that_it_cannot_search(bundle, album):
    assert "cannot search photos" in refusal(in_process("search", "a box", album, "--model", bundle))


def test_caption_lists_and_draws_the_regions(bundle, album, tmp_path):
    arguments = ["caption", album / "été/red.PNG", "--model", bundle]
    (line,) = json_lines(in_process(*arguments, "--regions", "--json"))
    assert "red box" in " ".join(region["text"] for region in line["regions"])
    for region in line["regions"]:
        left, top, right, bottom = region["box"]
        assert 0 <= left < right <= 1 and 0 <= top < bottom <= 1
    rows = in_process(*arguments, "--draw", tmp_path / "drawn").stdout.splitlines()[1:]
    assert rows == [f"  {region['where']}\t{region['text']}" for region in line["regions"]]
    assert cv2.imread(str(tmp_path / "drawn/red.regions.png")).std() > 10


def test_an_index_keeps_what_was_done_before_a_stop_and_mends_a_damaged_shard(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(index_module, "_SHARD_PHOTOS", 4)
    (tmp_path / "album").mkdir()
    for number in range(10):
        (tmp_path / "album" / os.fsdecode(b"%d\xe9.jpg" % number)).touch()

    def index_some(count):
        def photos():
            yield from ((name, np.full((2, 3), int(name[0]), np.uint8)) for name in sorted(index.missing)[:count])
            raise KeyboardInterrupt

        index = PhotoIndex(tmp_path / "album", "model")
        with pytest.raises(KeyboardInterrupt):
            index.add(photos())
        return len(PhotoIndex(tmp_path / "album", "model").missing)

    assert [index_some(count) for count in (1, 2, 5, 9)] == [9, 7, 2, 0]
    first, second, *_ = shards = sorted(tmp_path.glob("cache/**/*.shard"))
    assert len(shards) == 3
    shutil.copy(second, second.with_name("written by a search beside ours.shard"))
    os.truncate(first, 20)
    assert 0 < index_some(0) <= 4
    assert index_some(9) == 0
    ranked = PhotoIndex(tmp_path / "album", "model").best(lambda levels: levels[:, 0, 0].astype(float), None)
    assert [(name[0], score) for name, score in ranked] == [(str(n), n) for n in range(9, -1, -1)]
    assert len(PhotoIndex(tmp_path / "album", "another model").missing) == 10


def test_run_says_what_it_looks_for_and_when_it_comes_into_view(bundle, stream):
    options = ["--camera", stream.url, "--mute", "--talkativeness", "on-request"]
    with running(bundle, *options, "--find", "a blue box") as (_, events):
        assert next(events)["text"] == "Looking for a blue box."
        stream.colour = "blue"
        assert "blue box, " in next(events)["text"]
    with running(bundle, *options[:3], "--find", "a zorp") as (_, events):
        assert [next(events)["text"] for _ in range(2)] == ['I do not know how to look for "zorp".', spoken("blue")]
