"""Teaching, storing and recognising. The tiny model's own things are boxes of colours that it has no word for."""

import shutil
from dataclasses import replace

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime import Captioner, EdgecapError, Finder, OwnThings, describe
from edgecap_runtime.language.en import thing_messages
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.model.bundle import BUNDLE, open_bundle
from edgecap_runtime.scene import thing_store
from edgecap_runtime.scene.own_things import Sample, teach
from edgecap_runtime.scene.resemblance import Recognition
from edgecap_runtime.scene.thing_store import ThingStore, close_name, key_of
from edgecap_runtime.system.storage import read_checksummed, write_checksummed
from tests.helpers import CHECKOUT, edgecap, json_lines, refusal, toy_photo, write_video

PURPLE, TEAL = (200, 20, 170), (160, 170, 10)


@pytest.fixture(scope="module")
def captioner(bundle):
    return Captioner.load(bundle, threads=1)


@pytest.fixture
def store(tmp_path):
    return ThingStore(tmp_path / "edgecap/things")


@pytest.fixture
def run(bundle, tmp_path):
    return lambda command, *more, model=bundle: edgecap(
        command, "--model", model, *more, env={"XDG_DATA_HOME": tmp_path}
    )


def photos(folder, colour, seeds):
    paths = [folder / f"{colour[0]}-{seed}.png" for seed in seeds]
    for path, seed in zip(paths, seeds, strict=True):
        cv2.imwrite(str(path), toy_photo(colour, seed))
    return paths


def unit(*values):
    return np.array([*values, *[0] * (4 - len(values))], np.float32) / np.linalg.norm(values)


def test_a_thing_taught_from_photos_or_a_video_is_named_found_listed_and_forgotten(run, tmp_path, store):
    video = write_video(tmp_path / "jug.MP4", [toy_photo(TEAL, seed) for seed in range(90)])
    assert run("teach", "my  Mug", *photos(tmp_path, PURPLE, range(5))).stdout == "I have learned my Mug.\n"
    assert json_lines(run("teach", "my jug", video, "--json"))[0]["answer"] == "I have learned my jug."
    shown = [*photos(tmp_path, PURPLE, [50]), *photos(tmp_path, TEAL, [150])]
    captions = json_lines(run("caption", *shown, "--json"))
    assert [(each["caption"], each["spoken"]) for each in captions] == [("my Mug", "My Mug."), ("my jug", "My jug.")]
    assert [each["found"] for each in json_lines(run("find", "My mug", *shown, "--json"))] == [True, False]
    assert run("teach", "--list").stdout == "my Mug\nmy jug\n"
    assert run("teach", "--forget", "MY MUG").stdout == "I have forgotten my Mug.\n"
    assert "nothing called" in refusal(run("teach", "--forget", "my mug"))
    assert store.names() == ["my jug"]
    assert store.folder.stat().st_mode & 0o077 == 0


def test_only_embeddings_are_stored_and_a_name_taught_twice_keeps_both_lessons(captioner, store):
    own = OwnThings(captioner, store)
    own.teach("my mug", [captioner.look(toy_photo(PURPLE))])
    (first,) = store.files()
    before = first.read_bytes()
    assert own.teach("My mug", [captioner.look(toy_photo(TEAL))]) == thing_messages.learned("My mug", was_known=True)
    assert (first.read_bytes(), own.names) == (before, ["My mug"])
    assert [len(teachings) for teachings in store.read().things.values()] == [2]
    assert len(before) < 2 * captioner.look(toy_photo(PURPLE)).features.shape[1] + 200


def test_a_blank_wall_a_broken_photo_or_a_bad_name_stores_nothing(run, tmp_path, store):
    cv2.imwrite(str(tmp_path / "wall.png"), np.full((90, 120, 3), 150, np.uint8))
    (tmp_path / "broken.mp4").write_text("no")
    (good,) = photos(tmp_path, PURPLE, [0])
    assert "I have learned nothing. Nothing in view" in refusal(run("teach", "my wall", tmp_path / "wall.png"))
    assert "not a video" in refusal(run("teach", "my mug", good, tmp_path / "broken.mp4"))
    assert "needs a name" in refusal(run("teach", "my", good))
    assert "Give a name and its photos" in refusal(run("teach", "my mug"))
    assert store.files() == []


@pytest.mark.parametrize(
    "name", ["", "...", "a\x1b[2Jb", "x" * 61, "the green light", "safe to cross", "a 20 euro note"]
)
def test_a_name_may_claim_no_more_than_the_device_would(store, name):
    with pytest.raises(EdgecapError):
        store.add(name, "id", unit(1)[None])
    assert store.files() == []


def test_people_and_money_are_not_learned_though_one_passer_by_is_left_out(store):
    thing = Sample("id", unit(1))
    for reason in (thing_messages.NO_FACES, Refusal.VALUE.value):
        with pytest.raises(EdgecapError, match=reason):
            teach(store, "Sam", [thing, Sample("id", refusal=reason)])
    assert store.files() == []
    teach(store, "my mug", [thing, thing, Sample("id", refusal=thing_messages.NO_FACES)])
    assert store.names() == ["my mug"]


def test_another_model_says_that_it_cannot_use_them_and_deletes_nothing(run, bundle, tmp_path, store):
    opened, (photo,) = open_bundle(bundle), photos(tmp_path, PURPLE, [0])
    files = {name: (bundle / name).read_bytes() for name in opened.checksums if (bundle / name).is_file()}
    BUNDLE.write(tmp_path / "other", files, model=msgspec.structs.replace(opened.model, encoder_id="other"))
    run("teach", "my mug", photo)
    result = run("caption", photo, model=tmp_path / "other")
    assert "my mug with another model" in result.stderr
    assert "my mug" not in result.stdout
    assert "my mug" in run("caption", photo).stdout
    assert "Export it again" in refusal(
        run("teach", "my mug", photo, model=CHECKOUT / "tests/fixtures/format-1/bundle")
    )


def test_a_damaged_or_newer_file_is_told_of_and_kept_and_the_rest_still_work(captioner, store):
    own = OwnThings(captioner, store)
    for name, colour in (("my mug", PURPLE), ("my jug", TEAL), ("my cup", "red")):
        own.teach(name, [captioner.look(toy_photo(colour))])
    _, damaged, newer = store.files()
    damaged.write_bytes(damaged.read_bytes()[:-1])
    stored = msgspec.msgpack.decode(read_checksummed(newer))
    write_checksummed(newer, msgspec.msgpack.encode(stored | {"format_version": 99}))
    own = OwnThings(captioner, store)
    assert (own.names, len(store.files())) == (["my mug"], 3)
    assert own.warnings == [thing_messages.THINGS_DAMAGED, thing_messages.THINGS_NEWER]


def test_a_file_of_another_width_or_one_that_is_damaged_while_in_use_stops_no_other(captioner, store):
    own = OwnThings(captioner, store)
    view = captioner.look(toy_photo(PURPLE))
    store.add("my mug", captioner.model.encoder_id, unit(1)[None])
    own.teach("my mug", [view])
    assert own.recognise(view) == Recognition("my mug", True)
    store.files()[-1].write_bytes(b"")
    assert own.refresh()
    assert (own.recognise(view), own.warnings) == (None, [thing_messages.THINGS_DAMAGED])


def test_what_format_1_stored_still_opens(store):
    shutil.copytree(CHECKOUT / "tests/fixtures/format-1/things", store.folder)
    ((teaching,),) = (each.values() for each in store.read().things.values())
    assert (teaching.name, teaching.encoder_id, teaching.embeddings.tolist()) == ("my mug", "id", [[1, 0, 0, 0]])


def test_past_the_limit_a_new_name_is_refused_and_a_known_one_is_not(store, monkeypatch):
    monkeypatch.setattr(thing_store, "MOST_THINGS", 1)
    store.add("my mug", "id", unit(1)[None])
    with pytest.raises(EdgecapError, match="only 1 things"):
        store.add("my jug", "id", unit(1)[None])
    assert store.add("the mug", "id", unit(1)[None])


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (unit(2, 1), Recognition("my milk", True)),
        (unit(2, 0, 1), Recognition("my cream", True)),
        (unit(2, 0.52, 0.48), Recognition("my milk", False)),  # between the two
        (unit(2, 1, 0, 0.8), Recognition("my milk", False)),
        (unit(1, 0, 0, 2), None),
    ],
)
def test_look_alikes_are_told_apart_and_a_close_call_is_hedged(captioner, store, shown, expected):
    for name, embedding in (("my milk", unit(2, 1)), ("my cream", unit(2, 0, 1))):
        store.add(name, captioner.model.encoder_id, embedding[None])
    view = replace(captioner.look(toy_photo("red")), features=shown[None])
    assert (own := OwnThings(captioner, store).recognise(view)) == expected
    assert describe(view, own=own).spoken.startswith("Maybe") == bool(own and not own.is_sure)


def test_any_box_is_not_my_box_but_is_offered_in_its_place(captioner, store):
    own = OwnThings(captioner, store)
    own.teach("my box", [captioner.look(toy_photo(PURPLE))])
    own.teach("my Oatly carton", [captioner.look(toy_photo("red"))])
    finder, other = Finder(captioner, own=own), captioner.look(toy_photo("red"))
    assert not finder.target("a box").is_own
    assert finder.target("my oatley carton").name == "my Oatly carton"
    finding = finder.find(finder.target("where is my box"), other)
    assert (finding.name, finding.found, finding.instead.name) == ("my box", False, "a box")


@pytest.mark.parametrize(
    ("phrase", "spoken", "is_in_view"),
    [
        ("where is my two point five mg tin", "my 2.5 milligrams tin", True),
        ("find my 2-5 mg tin", "my 2 to 5 milligrams tin", False),
    ],
)
def test_a_search_tells_names_apart_by_their_figures(captioner, store, phrase, spoken, is_in_view):
    own = OwnThings(captioner, store)
    view = captioner.look(toy_photo(PURPLE))
    own.teach("my 2.5 mg tin", [view])
    own.teach("my 2-5 mg tin", [captioner.look(toy_photo(TEAL))])
    finder = Finder(captioner, own=own)
    finding = finder.find(finder.target(phrase), view)
    assert (finding.name, bool(finding.found)) == (spoken, is_in_view)


def test_names_that_differ_in_a_number_or_a_lone_letter_are_never_one():
    assert key_of("my 2.5 mg pills") != key_of("my 25 mg pills") == key_of("the 25mg pills")
    names = ["my vitamin A", "my 25 mg pills", "my yoghurt"]
    asked = ["my vitamin D", "my 2.5 mg pills", "my 26 mg pills", "my vitamine A", "my yogurt"]
    assert [close_name(each, names) for each in asked] == [None, None, None, "my vitamin A", "my yoghurt"]


@pytest.mark.parametrize(
    "names",
    [
        ["my pills, 5 mg", "my pills, 50 mg", "my pills, 5 mcg", "my pills, 5 ml", "my pills, 5%", "my pills, 5"],
        ["2.5 mg", "2-5 mg", "2/5 mg", "25 mg", "2 5 mg", ".25 mg", "-25 mg", "0,125 mg", "125 mg", "1½ mg", "11/2 mg"],
        ["my B+ card", "my B- card", "my B card", "my A+ card", "my plus card", "my C# book", "my C book"],
        ["my key two", "my key three", "my key", "my second key", "my twenty key", "my two zero key"],
        ["my dairy yoghurt carton", "my non dairy yoghurt carton"],
    ],
)
def test_names_that_differ_stay_apart(names):
    assert len(set(map(key_of, names))) == len(names)
    assert not any(close_name(name, set(names) - {name}) for name in names)


@pytest.mark.parametrize(
    ("typed", "heard"),
    [
        ("my key 2", "My key two."),
        ("my 2.25mg pills", "my two point two five milligrams pills"),
        ("my pills, 2-5 mg", "my pills two to five mg"),
        ("my 1,250 IU drops", "my one thousand two hundred and fifty international units drops"),
        ("my 100 ml jar", "my a hundred ml jar"),
        ("my 21 bus pass", "my twenty-one bus pass"),
        ("my 2nd key", "my second key"),
        ("my 30 second timer", "my thirty second timer"),
        ("A+ card", "my A plus card"),
        ("my B- card", "my B minus card"),
        ("my salt & pepper", "my salt and pepper"),
        ("my 2% milk", "my two per cent milk"),
    ],
)
def test_a_name_is_the_same_typed_and_heard(typed, heard):
    assert key_of(typed) == key_of(heard)


def test_a_name_is_spoken_as_print_is(captioner):
    assert thing_messages.kept("my <5 mg pills") == "I have kept my less than 5 milligrams pills."
    assert thing_messages.kept("моя чашка") == "I have kept моя чашка."
    assert describe(captioner.look(toy_photo("red")), own=Recognition("my B- card", True)).spoken == "My B minus card."


@given(st.lists(st.text("abcé", min_size=2, max_size=5), min_size=1, max_size=3))
def test_a_name_is_the_same_in_any_case_spacing_or_determiner(words):
    assert key_of(f"My {' '.join(words).upper()}.") == key_of(f"the {'-'.join(words)}") != key_of(f"my x{words[0]}")
