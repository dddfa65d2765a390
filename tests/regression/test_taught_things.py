"""Held and taught things on real photos: look-alikes, rooms, near people, small things, and earlier lessons."""

import hashlib
import json
import sys

import cv2
import msgspec
import numpy as np
import pytest

from edgecap.data.caption_sets import CaptionSet
from edgecap.evaluation.own_things import held_report, taught_report
from edgecap.weights import SHIPPED
from edgecap_export.parity import SAMPLES
from edgecap_runtime import Captioner, EdgecapError, Finder, OwnThings, TextReader, find_closely, read_photo
from edgecap_runtime.model.heads.windows import Window
from edgecap_runtime.scene.held import unit
from edgecap_runtime.scene.thing_store import Teaching, ThingStore
from edgecap_runtime.system.storage import write_checksummed
from tests.helpers import CHECKOUT
from tests.regression.test_figures import shown

DEFAULT = "siglip2-base"
MEDICINES = CHECKOUT / "tests/fixtures/teaching"
LEAST_HELD = {"siglip2-base": 18, "se-resnet50": 9, "dinov2-small": 9}


@pytest.fixture(scope="module", autouse=True)
def each_label_read_once():
    pages = {}
    read = TextReader.page

    def page(reader, frame):
        key = hashlib.sha1(np.ascontiguousarray(frame)).digest()
        if key not in pages:
            pages[key] = read(reader, frame)
        return pages[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TextReader, "page", page)
        yield


@pytest.fixture(scope="module")
def captioner(exported):
    return Captioner.load(exported(DEFAULT)[0], threads=1)


@pytest.fixture(scope="module", params=SHIPPED)
def each_model(request, exported):
    return request.param, Captioner.load(exported(request.param)[0], threads=1)


@pytest.fixture(scope="module")
def cartons(real_data):
    rows = map(json.loads, (real_data / "wearer/own-things.jsonl").read_text().splitlines())
    return [
        row | {part: [str(real_data / "wearer" / each) for each in row[part]] for part in ("teach", "test")}
        for row in rows
    ]


def looks(captioner, paths):
    return [captioner.look(read_photo(path)) for path in paths]


def pasted(room, thing, share, middle):
    """The thing covers that share of a photo that is 1080 pixels high."""
    frame = cv2.resize(room, (1440, 1080), interpolation=cv2.INTER_CUBIC)
    scale = (share * 1440 * 1080 / thing.shape[0] / thing.shape[1]) ** 0.5
    place = Window.around(middle, scale * thing.shape[1] / 1440, scale * thing.shape[0] / 1080).crop(frame)
    place[:] = cv2.resize(thing, place.shape[1::-1], interpolation=cv2.INTER_AREA)
    return frame


def test_what_a_hand_holds_is_named(each_model, real_data):
    name, model = each_model
    assert shown(held_report(model, real_data / "wearer/test.jsonl", None))["named"] >= LEAST_HELD[name]


def test_cartons_are_told_apart_and_an_untaught_one_seldom_gets_a_name(captioner, real_data):
    found = shown(taught_report(captioner, real_data / "wearer/own-things.jsonl", None))
    assert found["right"] >= 80
    assert found["right_plain"] >= 37
    assert found["wrong_plain"] <= 5
    assert found["untaught_named"] <= 8
    assert found["untaught_plain"] <= 1.5


@pytest.mark.parametrize("name", [name for name in SHIPPED if name != DEFAULT])
def test_the_other_models_seldom_name_an_untaught_carton(name, exported, cartons, tmp_path):
    """On a quarter of the cartons, to save time."""
    (tmp_path / "some.jsonl").write_text("\n".join(map(json.dumps, cartons[::4])))
    found = shown(taught_report(Captioner.load(exported(name)[0], threads=1), tmp_path / "some.jsonl", None))
    assert found["untaught_named"] <= 8
    assert found["right"] >= {"se-resnet50": 70, "dinov2-small": 52}[name]


def test_warfarin_is_never_the_paracetamol(each_model):
    _, model = each_model
    own = OwnThings(model, threads=1)
    *lesson, other = looks(model, sorted((MEDICINES / "paracetamol").iterdir()))
    own.teach("my paracetamol", lesson)
    (warfarin,) = looks(model, [MEDICINES / "warfarin.jpg"])
    assert [own.recognise(other), own.recognise(warfarin)] == [("my paracetamol", True), None]
    finder = Finder(model, own=own)
    assert not find_closely(finder, finder.target("my paracetamol"), warfarin).found


def test_places_and_very_near_people_are_not_learned(each_model, real_data):
    _, model = each_model
    own = OwnThings(model, threads=1)
    rows = map(json.loads, (real_data / "wearer/test.jsonl").read_text().splitlines())
    places = looks(model, [real_data / "wearer" / row["image"] for row in rows if row["kind"] == "places"][::6])
    assert sum(not own.sample(view).refusal for view in places) <= 1
    person = read_photo(SAMPLES / "astronaut.jpg")
    for window in (Window(0, 0, 1, 1), Window(0.35, 0.12, 0.55, 0.35), Window(0.3, 0.1, 0.45, 0.4)):
        with pytest.raises(EdgecapError, match="learned nothing"):
            own.teach("Eileen", [model.look(window.crop(person))])


def test_a_small_taught_thing_is_found_and_its_room_is_not_named(captioner, cartons, real_data, tmp_path):
    rows = map(json.loads, (real_data / "small/test.jsonl").read_text().splitlines())
    random = np.random.default_rng(0)
    found = {"quick": 0, "found": 0, "absent": 0}
    for number, (carton, row) in enumerate(zip(cartons, rows, strict=False)):
        own = OwnThings(captioner, ThingStore(tmp_path / str(number)), threads=1)
        own.teach("my pack", looks(captioner, carton["teach"]))
        finder = Finder(captioner, own=own)
        target = finder.target("my pack")
        room = read_photo(real_data / "small" / row["image"])
        thing = Window(0.2, 0.05, 0.8, 0.95).crop(read_photo(carton["test"][0]))
        view = captioner.look(pasted(room, thing, 0.01 * (1 + number % 3), random.random(2)))
        found["quick"] += bool(finder.find(target, view).found)
        found["found"] += bool(find_closely(finder, target, view).found)
        found["absent"] += bool(find_closely(finder, target, captioner.look(room)).found)
    print(found, file=sys.stderr)
    assert found["found"] >= 16
    assert found["absent"] == 0


def test_lessons_of_format_1_are_still_recognised_with_a_doubt_and_not_in_other_scenes(captioner, cartons, real_data):
    store = ThingStore()
    store.folder.mkdir(parents=True)
    for number, carton in enumerate(cartons):
        means = np.stack([unit(view.features.mean(axis=0)) for view in looks(captioner, carton["teach"])])
        lesson = Teaching(1, carton["name"], captioner.model.encoder_id, means.shape[1], means.astype("<f2").tobytes())
        write_checksummed(store.folder / f"{number}.thing", msgspec.msgpack.encode(lesson))
    own = OwnThings(captioner, threads=1)
    heard = [(each["name"], own.recognise(view)) for each in cartons for view in looks(captioner, each["test"])]
    right = sum(said == (name, False) for name, said in heard) / len(heard)
    print(right, file=sys.stderr)
    assert right >= 0.77
    assert not any(said and said.is_sure for _, said in heard)
    scenes = [photo.path for photo in CaptionSet(real_data / "coco/test.json").photos("test")[::8]]
    assert not any(map(own.recognise, looks(captioner, scenes)))


def test_a_cup_is_known_again_by_other_graphs(exported, captioner):
    unmerged = Captioner.load(exported(DEFAULT)[0], backend="tensorrt-on-cpu", threads=1)
    cup = read_photo(SAMPLES / "coffee.jpg")
    OwnThings(unmerged, threads=1).teach(
        "my cup", [unmerged.look(each) for each in (cup, cup[:, 60:], cup[:-40, :-60])]
    )
    assert OwnThings(captioner, threads=1).recognise(captioner.look(cup[20:-20, 30:-10])) == ("my cup", True)
