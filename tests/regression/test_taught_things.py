"""Own things on real photos: look-alike cartons, other scenes, faces, and what an earlier export taught."""

import json
import sys

import pytest

from edgecap.data.caption_sets import CaptionSet
from edgecap_export.parity import SAMPLES
from edgecap_runtime import Captioner, EdgecapError, OwnThings, describe, read_photo
from edgecap_runtime.scene.thing_store import ThingStore


@pytest.fixture(scope="module")
def captioner(exported):
    return Captioner.load(exported("siglip2-base")[0], threads=1)


def test_look_alike_cartons_are_told_apart_and_other_scenes_get_no_name(real_data, captioner, tmp_path):
    folder, store = real_data / "wearer", ThingStore(tmp_path)
    cartons = list(map(json.loads, (folder / "own-things.jsonl").read_text().splitlines()))
    own = OwnThings(captioner, store)
    for carton in cartons:
        own.teach(carton["name"], [captioner.look(read_photo(folder / path)) for path in carton["teach"]])
    heard = [
        (carton["name"], describe(view := captioner.look(read_photo(folder / path)), own=own.recognise(view)))
        for carton in cartons
        for path in carton["test"]
    ]
    right = sum(said.things[:1] == (name,) for name, said in heard) / len(heard)
    plain = [said.things[0] == name for name, said in heard if said.kind == "plain" and said.things[0] in own.names]
    scenes = [photo.path for photo in CaptionSet(real_data / "coco/test.json").photos("test")]
    named = sum(bool(own.recognise(view)) for _, view in captioner.map(captioner.look, scenes))
    print(right, sum(plain) / len(heard), plain.count(False) / len(heard), named, file=sys.stderr)
    assert right >= 0.75
    assert plain.count(False) <= 0.05 * len(heard)
    assert named <= 0.005 * len(scenes)


def test_a_face_is_not_taught_and_a_cup_is_known_again_by_other_graphs(exported, captioner, tmp_path):
    unmerged = Captioner.load(exported("siglip2-base")[0], backend="tensorrt-on-cpu", threads=1)
    own, cup = OwnThings(unmerged, ThingStore(tmp_path)), read_photo(SAMPLES / "coffee.jpg")
    with pytest.raises(EdgecapError, match="people or faces"):
        own.teach("Eileen", [captioner.look(read_photo(SAMPLES / "astronaut.jpg"))])
    own.teach("my cup", [unmerged.look(cup)])
    assert OwnThings(captioner, own.store).recognise(captioner.look(cup[20:-20, 30:-10])) == ("my cup", True)
