"""What the docs say a wearer can rely on, for both shipped models, on real photos and videos."""

import hashlib

import pytest

from edgecap.bundles import find_bundle
from edgecap.data.boxes import boxes_of
from edgecap.data.caption_sets import CaptionSet
from edgecap.evaluation.correlation import area_under_curve
from edgecap.evaluation.finding import finding_report
from edgecap.evaluation.narration import narration_report, read_labels
from edgecap.evaluation.reading import reading_report
from edgecap.evaluation.replay import mention_delays, replay
from edgecap.research.text.data import caption_pairs
from edgecap.research.text.similarity import Similarity
from edgecap.weights import SHIPPED
from edgecap_runtime import Captioner, read_photo
from edgecap_runtime.model.heads.presence import side_at
from edgecap_runtime.scene.regions import RegionDescriber
from edgecap_runtime.settings import Settings

ARRIVALS = [7.2, 24.0, 51.8, 75.9, 93.8, 125.3]  # model-labelled: the second at which each is first whole in the view


class Remembering:
    """Captions each photo once, for all the reports."""

    def __init__(self, name):
        self.bundle, self._captions = find_bundle(name), {}
        self.captioner = Captioner.load(self.bundle, threads=1)

    def caption(self, frame):
        key = hashlib.sha1(frame).digest()
        if key not in self._captions:
            self._captions[key] = self.captioner.caption(frame)
        return self._captions[key]

    look = caption

    def __getattr__(self, name):
        return getattr(self.captioner, name)


@pytest.fixture(scope="module", params=SHIPPED)
def model(request, real_data):
    return Remembering(request.param)


@pytest.fixture(scope="module")
def coco(real_data):
    photos = CaptionSet(real_data / "coco/test.json").photos("test")
    return photos, boxes_of([real_data / "coco/boxes.json"], photos)


def test_most_photos_are_spoken_plainly_and_few_of_those_wrongly(model, coco):
    found = narration_report(model, *coco)
    assert found["plain"] >= 50
    assert found["plain_with_absent_object"] <= 5
    assert found["person_found"] >= 85
    assert found["unusable"] <= 2
    assert found["sides"] > 100
    assert found["side_right"] >= 85
    assert found["calibration_error"] < 8


def test_empty_rooms_are_described_without_people(model, real_data):
    found = narration_report(model, CaptionSet(real_data / "coco/rooms-test.json").photos("test"), {})
    assert found["person_invented"] <= 3
    assert found["names_something_true"] >= 70


def test_no_undescribable_photo_is_spoken_plainly(model, real_data):
    found = narration_report(model, read_labels(real_data / "vizwiz/labels.jsonl", None), {})
    assert (found["undescribable"], found["undescribable_spoken_plainly"]) == (6, 0)


def test_each_person_who_enters_is_mentioned_at_once_and_little_else_is(model, real_data):
    said = replay(model.captioner, real_data / "videos/room_people_one_by_one.mp4", Settings())
    assert len(said) <= 20
    assert all(delay is not None and delay < 1.8 for delay in mention_delays(said, ARRIVALS))


def test_things_are_found_on_the_right_side(model, coco):
    found = finding_report(model, *coco)
    assert found["precision"] >= 85
    assert found["recall"] >= 60
    assert found["side_right"] >= 85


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


def test_signs_are_read(real_data):
    assert reading_report(real_data / "scenetext/labels.jsonl", None, threads=1)["words_read"] >= 85


def test_two_captions_of_one_photo_are_told_from_those_of_two(coco):
    pairs, model = caption_pairs(coco[0]), Similarity()
    scores = [model.score(pair.first, pair.second) for pair in pairs]
    assert area_under_curve(scores, [pair.label for pair in pairs]) >= 0.97
