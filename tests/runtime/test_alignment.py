"""Finding, regions and the search index, on the toy model."""

import itertools
import os
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from edgecap.training.region_stage import best_alignment
from edgecap_runtime import Captioner, EdgecapError
from edgecap_runtime.model.heads.windows import pooling, windows
from edgecap_runtime.model.lexicon import PERSON, Lexicon, Thing
from edgecap_runtime.scene import photo_index as index_module
from edgecap_runtime.scene.find import Finder, strongest_blob
from edgecap_runtime.scene.photo_index import PhotoIndex
from tests.helpers import COLOURS, edgecap, json_lines, refusal, running, spoken, toy_photo


@given(
    arrays(np.float64, st.tuples(st.integers(1, 5), st.integers(1, 4)), elements=st.integers(-9, 9).map(float)),
    st.integers(0, 12),
)
def test_the_chain_is_solved_as_brute_force_solves_it(scores, beta):
    def energy(path):
        return scores[range(len(path)), path].sum() + beta * sum(a == b for a, b in itertools.pairwise(path))

    paths = itertools.product(range(scores.shape[1]), repeat=len(scores))
    assert energy(best_alignment(scores, beta)) == max(energy(list(path)) for path in paths)


@pytest.mark.parametrize("grid", [1, 2, 7, 16])
def test_windows_average_their_cells_and_end_with_the_whole_view(grid):
    assert windows(grid)[-1] == (0, 0, 1, 1)
    across = np.tile((np.arange(grid) + 0.5) / grid, grid)
    assert pooling(grid) @ across == pytest.approx([(each.left + each.right) / 2 for each in windows(grid)], abs=1e-6)


def test_of_two_objects_the_larger_is_pointed_at_and_not_the_gap_between():
    cells = np.zeros((7, 7), np.float32)
    cells[0, 0], cells[3:5, 5:] = 1, 0.8
    middle, box = strongest_blob(cells.ravel(), 7)
    assert (middle, *box) == pytest.approx(np.array([6, 5, 3, 7, 5]) / 7)


@pytest.fixture(scope="module")
def finder():
    """Knows a few things, and every other word but zorp."""
    things = [
        Thing(PERSON, ("person", "woman", "chef"), "person"),
        Thing("a bird", ("bird", "duck"), "bird"),
        Thing("a couch", ("couch", "sofa"), "couch"),
        Thing("oranges", ("oranges",), "orange"),
    ]
    return Finder(
        SimpleNamespace(
            aligner=SimpleNamespace(word_test=lambda word, _: None if word == "zorp" else (word, 0)),
            lexicon=Lexicon(things),
        )
    )


@pytest.mark.parametrize(
    ("phrase", "terms"),
    [
        ("Where is my SOFA?", [("a couch", [])]),
        ("a woman", [(PERSON, [])]),
        ("a couch of leather", [("a couch", [])]),
        ("a duck", [("a bird", ["duck"])]),
        ("an orange", [("oranges", [])]),
        ("an orange bird on a red couch", [("a bird", ["orange"]), ("a couch", ["red"])]),
        ("a tall lamp near a person", [(None, ["tall", "lamp"]), (PERSON, [])]),
        ("a bird cage", [(None, ["bird", "cage"])]),
    ],
)
def test_a_phrase_is_parted_into_things_and_the_words_that_must_show_with_them(finder, phrase, terms):
    assert [(term.thing and term.thing.name, list(term.weights)) for term in finder.target(phrase).terms] == terms


@pytest.mark.parametrize(
    ("phrase", "message"),
    [
        (" ?! ", "nothing to look for"),
        ("the", "names nothing"),
        ("a red zorp", 'do not know how to look for "zorp"'),
        ("a green traffic light", "signal's colour"),
        ("is the light red", "signal's colour"),
        ("the green man", "signal's colour"),
        ("a stopped bird", "whether something moves"),
        ("the stairs", "Use a cane"),
        ("a bird or a couch", "one thing at a time"),
        ("a clear path", "way is clear"),
        ("a couch without a bird", "what is there"),
        ("bird " * 31, "at most 30 words"),
    ],
)
def test_what_cannot_be_looked_for_is_refused_and_not_called_absent(finder, phrase, message):
    with pytest.raises(EdgecapError, match=message):
        finder.target(phrase)


def test_what_is_said_to_be_found_claims_no_owner_and_no_gender(finder):
    assert [finder.target(each).name for each in ("my wife", "is there my orange")] == ["a person", "an orange"]


def test_the_integer_ranking_is_the_sum_of_each_words_best_region(bundle):
    captioner = Captioner.load(bundle)
    aligner = captioner.aligner
    features = [captioner.look(toy_photo(colour, 50)).features for colour in COLOURS]
    words = aligner.sentence("a blue box")
    exact = [(aligner.regions(each) @ words.T).max(axis=0).sum() for each in features]
    assert aligner.scores(np.stack(list(map(aligner.levels, features))), words) == pytest.approx(exact, abs=0.005)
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
    assert [line["box"] is not None for line in lines] == [False, False, False, True, False]


def test_search_follows_its_folder_without_writing_there(bundle, album, tmp_path):
    def search(phrase="a green box"):
        result = edgecap("search", phrase, album, "--model", bundle, env={"XDG_CACHE_HOME": tmp_path / "cache"})
        return [line.split("\t")[0].rpartition("/")[2] for line in result.stdout.splitlines()], result

    before = sorted(album.rglob("*"))
    names, result = search()
    assert (names[0], len(names), "to index: 4" in result.stderr) == ("green.PNG", 4, True)
    assert sorted(album.rglob("*")) == before
    shutil.copy(album / "été/green.PNG", album / "été/red.PNG")
    (album / "été/green.PNG").unlink()
    (album / "broken.jpg").write_text("no photo")
    names, result = search("a green zorp")
    assert (names[0], len(names)) == ("red.PNG", 3)
    assert all(text in result.stderr for text in ("without zorp", "deleted or moved: été/green", "to index: 2"))
    assert "broken.jpg is not a photo" in refusal(result)
    shutil.rmtree(album)
    album.mkdir()
    assert "holds no photos" in refusal(search()[1])
    assert not list(tmp_path.glob("cache/**/*.shard"))
    assert "do not know" in refusal(search("the zorp")[1])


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
