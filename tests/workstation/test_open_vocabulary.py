"""A builder's own tiny model gains an open vocabulary by distillation, and names, finds and searches with it."""

import json
import re
import shutil
import sys
from dataclasses import replace

import cv2
import pytest

from edgecap_export.parity import SAMPLES
from edgecap_runtime import Captioner, EdgecapError, Finder, PhotoSearch, describe, read_photo
from edgecap_runtime.errors import DownloadNeededError, PhraseError
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.system.files import cache_folder, default_bundle_folder
from tests.fixtures import open_world
from tests.fixtures.open_world import NAMES
from tests.helpers import CHECKOUT, edgecap, in_process, json_lines, refusal, running, toy_photo
from tests.views import detections, view


@pytest.fixture(scope="module")
def open_run(made_once, run_training):
    def make(folder):
        open_world.write_photos(folder)
        (folder / "teacher.json").write_text(json.dumps(open_world.write_teacher(folder)))
        run_training(folder / "run", embedding_teacher=str(folder / "teacher"), **options_for(folder))

    return made_once("open", make)


def options_for(folder):
    return {
        "data": [{"captions": str(folder / "captions.csv")}],
        "uncaptioned": [str(folder / "more")],
        "warmup": {"epochs": 0},
        "gates": {"epochs": 0},
        "decoder": {"epochs": 5},
        "presence": {"epochs": 24, "batch_photos": 8},
        "alignment": {"epochs": 0},
    }


def export_with_text_encoder(checkpoint, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        open_world.write_text_encoder(cache_folder() / "text-encoder")
        json_lines(in_process("export", "--checkpoint", checkpoint, "-o", folder / "bundle", "--json"))
    shutil.rmtree(folder / "cache")  # the bundle must need nothing else


@pytest.fixture(scope="module")
def open_bundle(made_once, open_run):
    return made_once("open export", lambda folder: export_with_text_encoder(open_run / "run", folder)) / "bundle"


@pytest.fixture(scope="module")
def captioner(open_bundle):
    return Captioner.load(open_bundle)


@pytest.fixture
def album(tmp_path):
    (tmp_path / "album/été").mkdir(parents=True)
    for colour in NAMES:
        cv2.imwrite(str(tmp_path / f"album/été/{colour}.PNG"), toy_photo(colour, 60))
    return tmp_path / "album"


def assert_names_all_three(captioner):
    assert "blueberries" not in captioner.model.vocabulary
    heard = [describe(captioner.look(toy_photo(colour, 60))).spoken for colour in NAMES]
    assert heard == ["A tomato on a wall.", "A cucumber on a wall.", "Blueberries."]


def test_it_names_what_no_caption_did_in_place_of_a_caption_that_does_not_fit(captioner):
    assert_names_all_three(captioner)
    assert re.fullmatch("a (tomato|cucumber) on a wall", captioner.caption(toy_photo("blue", 77)).text)


@pytest.mark.slow
def test_a_siglip_encoder_is_its_own_teacher(open_run, run_training, tmp_path):
    model = json.loads((open_run / "teacher.json").read_text())
    run_training(tmp_path / "run", model=model, embedding_teacher="", **options_for(open_run))
    json_lines(
        in_process("export", "--checkpoint", tmp_path / "run", "--no-text-encoder", "-o", tmp_path / "b", "--json")
    )
    assert_names_all_three(Captioner.load(tmp_path / "b"))
    assert not (tmp_path / "b/text").exists()


@pytest.mark.parametrize(
    ("phrase", "colours"),
    [
        ("a tomato", ["red"]),
        ("Where are my blueberries?", ["blue"]),
        ("fruit", ["blue"]),
        ("keys", []),
        ("a ripe tomato", ["red"]),
        ("a blue tomato", []),
        ("a zorp", []),
    ],
)
def test_find_takes_any_phrase_and_every_word_counts(captioner, phrase, colours):
    finder = Finder(captioner)
    target = finder.target(phrase)
    assert [colour for colour in NAMES if finder.find(target, captioner.look(toy_photo(colour, 60))).found] == colours


@pytest.mark.parametrize("phrase", ["a fat person", "a black man on a bench"])
def test_people_are_not_looked_for_by_their_looks(captioner, phrase):
    with pytest.raises(EdgecapError, match="how they look"):
        Finder(captioner).target(phrase)


@pytest.mark.parametrize("phrase", ["my mum", "Where is Gran?", "my best friend", "a neighbour", "my wife"])
@pytest.mark.parametrize("gendered", [False, True])
def test_a_stranger_is_not_found_as_a_relation(captioner, phrase, gendered):
    assert Finder(captioner, gendered).target(phrase).name == "a person"


def test_a_name_with_a_refused_word_in_it_is_still_looked_for(captioner):
    phrases = ["a walking stick", "a red walking stick", "a green light bulb", "a traffic light", "a person in black"]
    assert [Finder(captioner).target(each).name for each in phrases] == phrases


def test_cows_milk_is_not_found_as_oat_milk(captioner):
    milks = ["a carton of milk", "a carton of oat milk"]
    seen = view("", 0, detections(dict.fromkeys(milks, 0.99), {milks[0]: 0.95, milks[1]: 0.03}, captioner.lexicon))
    finder = Finder(captioner)
    targets = [replace(finder.target(each), vectors=None) for each in milks]
    assert [finder.find(each, seen).found for each in targets] == [True, False]


def test_milk_is_not_taken_for_any_carton(captioner):
    assert Finder(captioner).target("a carton of milk").things == ["a carton of milk"]


@pytest.mark.parametrize(
    "phrase", ["stairs", "the steps", "a zebra crossing", "a door", "a ripe kerb", "the edge of the platform", "a car"]
)
def test_what_could_hurt_is_never_said_to_be_absent(open_bundle, album, phrase):
    arguments = ["find", phrase, album, "--model", open_bundle]
    assert [line["found"] for line in json_lines(in_process(*arguments, "--json"))] == [None] * 3
    assert [row.split("\t")[1] for row in in_process(*arguments).stdout.splitlines()] == ["I cannot tell"] * 3


def test_a_wearable_with_no_text_encoder_still_finds_names_and_refuses_other_phrases(open_run, album, tmp_path):
    json_lines(
        in_process("export", "--checkpoint", open_run / "run", "--no-text-encoder", "-o", tmp_path / "b", "--json")
    )
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    env = {"PYTHONPATH": tmp_path, "XDG_CACHE_HOME": tmp_path}
    lines = json_lines(edgecap("find", "tomatoes", album, "--model", tmp_path / "b", "--json", env=env))
    assert [line["found"] for line in lines] == [False, False, True]
    result = edgecap("find", "a ripe tomato", album, "--model", tmp_path / "b", env=env)
    assert Refusal.ONLY_KNOWN_NAMES.value in refusal(result)


def test_no_download_starts_unless_it_may(open_bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    captioner = Captioner.load(open_bundle)
    assert Finder(captioner).target("a ripe tomato", may_download=False).name == "a ripe tomato"
    captioner.bundle = None  # and with it the text encoder
    assert Finder(captioner).target("a tomato", may_download=False).name == "a tomato"
    with pytest.raises(DownloadNeededError):
        Finder(captioner).target("a ripe tomato", may_download=False)
    assert not any(tmp_path.iterdir())
    open_world.write_text_encoder(cache_folder() / "text-encoder")
    assert Finder(captioner).target("a ripe tomato", may_download=False).name == "a ripe tomato"


def test_a_damaged_text_encoder_is_refused_and_stops_nothing_else(open_bundle, tmp_path):
    (shutil.copytree(open_bundle, tmp_path / "copy") / "text/encoder.onnx").write_bytes(b"")
    finder = Finder(Captioner.load(tmp_path / "copy"))
    assert finder.target("a tomato").things == ["a tomato"]
    with pytest.raises(EdgecapError, match="truncated or altered"):
        finder.target("a ripe tomato")


def test_run_finds_a_phrase_and_speaks_a_name(open_bundle, stream):
    stream.colour = "blue"
    with running(open_bundle, "--camera", stream.url, "--mute", "--find", "a ripe tomato") as (_, events):
        heard = {next(events)["text"].lower().removeprefix("looks like ") for _ in range(2)}
        assert heard == {"looking for a ripe tomato.", "blueberries."}
        stream.colour = "red"
        assert any("ripe tomato, " in event.get("text", "") for event in events)


def test_search_ranks_by_a_name_or_by_any_phrase_but_not_by_absence(captioner, album):
    search = PhotoSearch(captioner, album)
    search.update()
    assert [search.best(phrase, 1)[0][0].stem for phrase in (*NAMES.values(), "a blue box")] == [*NAMES, "blue"]
    with pytest.raises(EdgecapError, match="by what they show"):
        search.best("a wall without a tomato")


def test_search_follows_its_folder_without_writing_there(open_bundle, album, tmp_path):
    def search():
        result = in_process(
            "search", "cucumbers", album, "--model", open_bundle, env={"XDG_CACHE_HOME": tmp_path / "c"}
        )
        return [line.split("\t")[0].rpartition("/")[2] for line in result.stdout.splitlines()], result

    before = sorted(album.rglob("*"))
    names, result = search()
    assert (names[0], len(names), "to index: 3" in result.stderr) == ("green.PNG", 3, True)
    assert sorted(album.rglob("*")) == before
    shutil.copy(album / "été/green.PNG", album / "été/red.PNG")
    (album / "été/green.PNG").unlink()
    (album / "broken.jpg").write_text("no photo")
    names, result = search()
    assert (names[0], len(names)) == ("red.PNG", 2)
    assert all(text in result.stderr for text in ("deleted or moved: été/green", "to index: 2"))
    assert "broken.jpg is not a photo" in refusal(result)
    shutil.rmtree(album)
    album.mkdir()
    assert "holds no photos" in refusal(search()[1])
    assert not list(tmp_path.glob("c/**/*.shard"))


def test_a_files_name_cannot_forge_a_row_of_a_search(open_bundle, album):
    (album / "été/red.PNG").rename(album / "a\tb\nc\x1b[2J.png")
    rows = in_process("search", "a tomato", ".", "--model", open_bundle, cwd=album).stdout.splitlines()
    assert (len(rows), rows[0].split("\t")[:-1]) == (3, [r"a\tb\nc\x1b[2J.png"])


def test_eval_reports_what_a_wearer_would_hear_and_find(open_bundle, album):
    rows = [
        {"image": "été/red.PNG", "kind": "groceries", "names": ["tomato"]},
        {"image": "été/blue.PNG", "kind": "groceries", "names": ["blueberry"]},
        {"image": "été/green.PNG", "kind": "things", "names": ["wallet"]},
        {"image": "été/red.PNG", "kind": "places", "names": ["kitchen"]},
        {"image": "été/green.PNG", "kind": "street", "present": ["car"]},
    ]
    (album / "test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    arguments = ["eval", "--report", "wearer", "--data", album / "test.jsonl", "--model", open_bundle]
    (found,) = json_lines(in_process(*arguments, "--json"))
    # Of seven tries on another kind's photo, only the tomato in the kitchen is found.
    expected = {"named": 100 / 3, "plain": 100, "plain_wrong": 100 / 3, "find_recall": 200 / 3, "find_false": 100 / 7}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert (found["street_precision"], found["street_recall"]) == (None, 0)
    assert "named_groceries" in in_process(*arguments).stdout


def test_the_examples_of_the_python_api_run(open_bundle, album, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    for copy in (default_bundle_folder(), tmp_path / "my-bundle"):
        shutil.copytree(open_bundle, copy)
    album.rename(tmp_path / "photos")
    cv2.imwrite(str(tmp_path / "photo.jpg"), toy_photo("red", 77, (480, 640)))
    examples = re.findall(r"^```python\n(.*?)^```", (CHECKOUT / "docs/python.md").read_text(), re.DOTALL | re.MULTILINE)
    assert examples
    result = edgecap(command=[sys.executable, "-c", "\n".join(examples)], cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "tomato" in result.stdout


@pytest.mark.slow
def test_the_default_model_finds_a_phrase_with_the_real_text_tower():
    captioner = Captioner.load("siglip2-base")
    finder, photos = Finder(captioner), sorted(SAMPLES.glob("*.jpg"))
    target = finder.target("a cat with green eyes")
    assert not target.is_name
    found = [photo.stem for photo in photos if finder.find(target, captioner.look(read_photo(photo))).found]
    assert found == ["cat"]
    coffee = captioner.look(read_photo(SAMPLES / "coffee.jpg"))
    assert [finder.find(finder.target(f"a {each} cup"), coffee).found for each in ("red", "blue")] == [True, False]
    search = PhotoSearch(captioner, SAMPLES)
    search.update()
    best = [search.best(each, 1)[0][0].stem for each in ("something hot to drink", "a spacecraft ready for launch")]
    assert best == ["coffee", "rocket"]


@pytest.mark.slow
def test_a_persons_name_is_refused_and_a_things_seldom_is():
    finder = Finder(Captioner.load("siglip2-base", threads=1))

    def is_refused(phrase):
        try:
            finder.target(phrase)
        except PhraseError as error:
            return error.cause == Refusal.WHO.value
        return False

    people = ["Gareth", "Amelia", "sanjay", "Yusuf", "Mrs Okafor", "Li Na", "Keisha", "ted", "the receptionist"]
    things = ["Bovril", "Ribena", "Lidl", "paprika", "rosemary", "my tweezers", "lost property", "the holly"]
    assert list(filter(is_refused, people + things)) == people
