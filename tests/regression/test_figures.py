"""What the docs say a wearer can rely on, for each shipped model, on real photos and videos."""

import hashlib
import json
import sys

import pytest

from edgecap.data.boxes import boxes_of
from edgecap.data.caption_sets import CaptionSet
from edgecap.evaluation.correlation import area_under_curve
from edgecap.evaluation.counting import counting_report
from edgecap.evaluation.finding import finding_report
from edgecap.evaluation.intervals import Scored
from edgecap.evaluation.narration import narration_report, read_labels
from edgecap.evaluation.reading import reading_report
from edgecap.evaluation.replay import mention_delays, replay
from edgecap.evaluation.wearer import wearer_report
from edgecap.research.text.data import caption_pairs
from edgecap.research.text.similarity import Similarity
from edgecap.weights import SHIPPED
from edgecap_runtime import Captioner, read_photo
from edgecap_runtime.camera.photos import find_photos
from edgecap_runtime.model.heads.presence import side_at
from edgecap_runtime.scene.mostly_text import is_mostly_text
from edgecap_runtime.scene.regions import RegionDescriber
from edgecap_runtime.settings import Settings

ARRIVALS = [7.2, 24.0, 51.8, 75.9, 93.8, 125.3]  # model-labelled: the second at which each is first whole in the view
# The bounds leave room for another processor, which rounds INT8 differently and so changes some captions.
LEAST_CIDER = {"siglip2-base": 116, "se-resnet50": 96, "dinov2-small": 103}
LEAST_ON_VIZWIZ = {"siglip2-base": 54, "se-resnet50": 33, "dinov2-small": 41}
LEAST_PLAIN = {"siglip2-base": 60, "se-resnet50": 45, "dinov2-small": 50}
LEAST_SIDES_FOUND = {"siglip2-base": 85, "se-resnet50": 80, "dinov2-small": 82}
LEAST_COUNTED_RIGHT = {"siglip2-base": 79, "se-resnet50": 67, "dinov2-small": 70}
LEAST_NOTICED_AS_TEXT = {"siglip2-base": 37, "se-resnet50": 34, "dinov2-small": 25}
# The least and the most of each figure.
WEARER = {
    "siglip2-base": (
        {"named": 75, "named_first_person": 12, "plain": 45, "person_found": 90}
        | {"find_recall": 78, "street_precision": 90, "street_recall": 25},
        {"plain_wrong": 9, "person_invented": 5, "find_false": 1},
    ),
    "se-resnet50": (
        {"named": 50, "plain": 18, "person_found": 85, "street_recall": 16},
        {"plain_wrong": 21, "person_invented": 8},
    ),
    "dinov2-small": (
        {"named": 55, "plain": 25, "person_found": 85, "street_recall": 20},
        {"plain_wrong": 18, "person_invented": 8},
    ),
}


class Remembering:
    """Captions each photo once, for all the reports."""

    def __init__(self, name, folder):
        self.name, self.captioner, self._captions = name, Captioner.load(folder, threads=1), {}

    def caption(self, frame):
        key = hashlib.sha1(frame).digest()
        if key not in self._captions:
            self._captions[key] = self.captioner.caption(frame)
        return self._captions[key]

    look = caption

    def __getattr__(self, name):
        return getattr(self.captioner, name)


@pytest.fixture(scope="module", params=SHIPPED)
def model(request, real_data, exported):
    return Remembering(request.param, exported(request.param)[0])


def shown(figures):
    """`pytest -rP` prints these, for the model card."""
    print({name: round(value, 1) for name, value in figures.items() if value is not None}, file=sys.stderr)
    return figures


@pytest.fixture(scope="module")
def coco(real_data):
    photos = CaptionSet(real_data / "coco/test.json").photos("test")
    return photos, boxes_of([real_data / "coco/boxes.json"], photos)


def test_most_photos_are_spoken_plainly_and_few_of_those_wrongly(model, coco):
    found = shown(narration_report(model, *coco))
    assert found["plain"] >= LEAST_PLAIN[model.name]
    assert found["plain_with_absent_object"] <= 6
    assert found["person_found"] >= 85
    assert found["unusable"] <= 2
    assert found["sides"] > 100
    assert found["side_right"] >= 85
    assert found["calibration_error"] < 9


def test_raw_captions_keep_their_cider(model, coco):
    texts = [model.caption(read_photo(photo.path)).text for photo in coco[0]]
    scored = Scored.of(texts, [photo.captions for photo in coco[0]])
    print(scored.bleu(1), scored.bleu(4), scored.cider(), file=sys.stderr)
    assert scored.cider().value >= LEAST_CIDER[model.name]


def test_what_a_wearer_points_at_is_named_and_their_hands_are_no_person(model, real_data):
    found = shown(wearer_report(model.captioner, real_data / "wearer/test.jsonl", None))
    least, most = WEARER[model.name]
    assert {name: found[name] for name in least if found[name] < least[name]} == {}
    assert {name: found[name] for name in most if found[name] > most[name]} == {}


def test_empty_rooms_are_described_without_people(model, real_data):
    found = shown(narration_report(model, CaptionSet(real_data / "coco/rooms-test.json").photos("test"), {}))
    assert found["person_invented"] <= 3
    assert found["names_something_true"] >= 70


def test_no_undescribable_photo_is_spoken_plainly(model, real_data):
    found = shown(narration_report(model, read_labels(real_data / "vizwiz/labels.jsonl", None), {}))
    assert (found["undescribable"], found["undescribable_spoken_plainly"]) == (6, 0)
    assert found["names_something_true"] >= LEAST_ON_VIZWIZ[model.name]


def test_each_person_who_enters_is_mentioned_at_once_and_little_else_is(model, real_data):
    said = replay(model.captioner, real_data / "videos/room_people_one_by_one.mp4", Settings())
    print(len(said), mention_delays(said, ARRIVALS), file=sys.stderr)
    assert len(said) <= 9
    assert all(delay is not None and delay < 1.8 for delay in mention_delays(said, ARRIVALS))


def test_things_are_found_on_the_right_side(model, coco):
    found = shown(finding_report(model, *coco))
    assert found["precision"] >= 85
    assert found["recall"] >= 60
    assert found["side_right"] >= LEAST_SIDES_FOUND[model.name]


def test_people_are_counted(model, coco):
    found = shown(counting_report(model, *coco))
    assert found["right"] >= LEAST_COUNTED_RIGHT[model.name]
    assert found["plain_right"] >= 87


def test_regions_name_what_is_there_from_left_to_right(model, coco):
    (photos, boxes), lexicon = coco, model.lexicon
    describer, right = RegionDescriber(model), []
    for photo in photos[::10]:
        regions = describer.describe(model.look(read_photo(photo.path)))
        assert [each.where for each in regions] == sorted(
            (each.where for each in regions), key=["left", "ahead", "right"].index
        )
        for region in regions:
            named = lexicon.named_in(region.text.split())
            if named and (label := lexicon.things[named[0]].box) and photo.path in boxes:
                right.append(any(box.label == label and side_at(box.x) == region.where for box in boxes[photo.path]))
    assert len(right) > 50
    assert sum(right) > 0.7 * len(right)


def test_pages_and_signs_are_noticed_as_text_and_scenes_are_not(model, coco, real_data):
    def noticed(photos):
        views = (model.look(read_photo(photo)) for photo in photos)
        return sum(is_mostly_text(view.detections, view.pixels) for view in views)

    rows = map(json.loads, (real_data / "print/test.jsonl").read_text().splitlines())
    photos = {
        "receipts": [real_data / "print" / row["image"] for row in rows if row["kind"] == "total"],
        "signs": find_photos(real_data / "scenetext"),
        "scenes": [photo.path for photo in coco[0]],
    }
    found = shown({kind: noticed(each) for kind, each in photos.items()})
    assert found["receipts"] + found["signs"] >= LEAST_NOTICED_AS_TEXT[model.name]
    assert found["scenes"] <= 12


def test_signs_are_read(real_data):
    assert shown(reading_report(real_data / "scenetext/labels.jsonl", None, threads=1))["words_read"] >= 85


def test_two_captions_of_one_photo_are_told_from_those_of_two(coco):
    pairs, model = caption_pairs(coco[0]), Similarity()
    scores = [model.score(pair.first, pair.second) for pair in pairs]
    assert area_under_curve(scores, [pair.label for pair in pairs]) >= 0.97
