"""Where the shown thing is, and what follows from that. The evidence comes from a rule: a thing is a bright patch."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

from edgecap.evaluation.requested import play
from edgecap_runtime import find_closely
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import thing_messages, thing_names
from edgecap_runtime.model.heads.presence import Coverage
from edgecap_runtime.model.heads.windows import WHOLE, Window
from edgecap_runtime.model.lexicon import HAND, PERSON
from edgecap_runtime.scene import held, own_things, questions
from edgecap_runtime.scene.answers import Answers
from edgecap_runtime.scene.own_things import ThingRecogniser, teach
from edgecap_runtime.scene.resemblance import Thresholds
from edgecap_runtime.scene.thing_store import Teaching, ThingStore
from edgecap_runtime.system.storage import write_checksummed
from tests import views

RED = (0, 0, 255)
BLUE = (255, 0, 0)
CENTRE = np.zeros((1, 3, 3), np.float32)
CENTRE[0, 1, 1] = 1
# A region's features are its shares of red and of blue, and the whole view's share of the room.
FIT = {
    "probe": np.array([[30], [30], [0]], np.float32),
    "bias": np.array([-5], np.float32),
    "kernel": CENTRE,
    "prior": np.zeros((7, 7), np.float32),
    "thresholds": np.array(Thresholds(0.7, 0.8, 0.8, 0.95, 0.9), np.float32),
}


class Patches:
    """In a captioner's place."""

    lexicon = views.LEXICON
    coverage = Coverage.CLOSED
    presence = SimpleNamespace(rows=len(lexicon.things), unrelated=0.45)
    model = SimpleNamespace(presence=presence, encoder_id="patches")

    def __init__(self, present=(), subject=None):
        self.evidence = views.detections(dict(present), subject)
        self.looks = 0

    def look(self, frame):
        self.looks += 1
        masks = [cv2.inRange(frame, colour, colour).astype(np.float32) / 255 for colour in (RED, BLUE)]
        shares = [cv2.resize(mask, (7, 7), interpolation=cv2.INTER_AREA).ravel() for mask in masks]
        features = np.stack([*shares, np.full(49, 1 - sum(masks).mean(), np.float32)], axis=1)
        pixels = cv2.resize(frame, (56, 56))
        return replace(views.view("", 0, self.evidence), features=features, pixels=pixels, frame=frame, look=self.look)


@pytest.fixture(autouse=True, scope="module")
def fitted():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(own_things, "fit_of", lambda _: FIT)
        yield


def room(colour=None, middle=(0.5, 0.5), side=0.2):
    tiles = np.random.default_rng(0).integers(40, 200, (36, 64, 3), np.uint8)
    pixels = cv2.resize(tiles, (640, 360), interpolation=cv2.INTER_CUBIC)
    if colour:
        Window.around(middle, side, side).crop(pixels)[:] = colour
    return pixels


def taught(folder):
    captioner = Patches()
    own = ThingRecogniser(captioner, ThingStore(folder))
    teach(own.store, "my zork", [own.sample(captioner.look(room(RED, side=0.7)))])
    own.refresh()
    return Answers(captioner, gendered=False, own=own)


def test_every_listed_name_is_in_the_table():
    listed = {*thing_names.BACKGROUND, *thing_names.OFTEN_HELD, *thing_names.SELDOM_HELD, thing_names.HAIR}
    assert listed - views.LEXICON.things.keys() == set()


def test_three_encoders_have_thresholds_of_their_own_in_half_precision():
    tensors = load_file(held.FITS)
    fitted = {Thresholds(*each.tolist()) for key, each in tensors.items() if key.endswith(".thresholds")}
    assert len(fitted) == 3
    assert all(each.with_words < each.sure_with_words < each.possible < each.sure < 0.9 for each in fitted)
    assert {each.dtype for each in tensors.values()} == {np.dtype(np.float16)}


@given(st.floats(0.2, 0.8), st.floats(0.2, 0.8))
def test_a_small_thing_in_a_hand_gets_one_closer_look_and_its_label_is_cut_from_the_frame(across, down):
    captioner = Patches({HAND: 0.9})
    frame = room(RED, (across, down))
    shown = held.in_hand(captioner.look(frame), FIT)
    assert captioner.looks == 2
    assert shown.wider.window.middle == pytest.approx((across, down), abs=0.06)
    assert shown.label.pixels.size < 0.6 * frame.size
    assert (shown.label.pixels == RED).all(axis=2).sum() == (frame == RED).all(axis=2).sum()


def test_one_closer_look_serves_to_name_a_held_thing_and_to_recognise_it(tmp_path):
    answers = taught(tmp_path)
    captioner = Patches({HAND: 0.9})
    view = captioner.look(room(RED))
    shared = answers.likely_own(view, held.in_hand(view, FIT))
    assert captioner.looks == 2
    (candidate,) = shared.resemblance.candidates
    (alone,) = answers.likely_own(view).resemblance.candidates
    assert (candidate.name, candidate.similarity) == ("my zork", alone.similarity)


def test_with_no_hand_or_no_probe_the_whole_view_is_meant():
    view = Patches().look(room(RED))
    assert held.in_hand(view, FIT).view is view
    assert held.in_hand(Patches({HAND: 0.9}).look(room(RED)), {}).window == WHOLE


def test_the_colour_is_that_of_the_thing_in_the_hand_and_is_hedged():
    view = Patches({HAND: 0.9}).look(room(BLUE, (0.8, 0.7)))
    assert questions.colour(view).text != "Maybe blue."
    assert questions.colour(view, held.in_hand(view, FIT).view).text == "Maybe blue."


@pytest.mark.parametrize(
    ("whole", "closer", "expected"),
    [
        ({"a sink": 0.9, "a mug": 0.1}, {"a sink": 0.6, "a mug": 0.4}, "Looks like a mug."),
        ({"a kitchen": 0.99}, {"a mug": 0.5, "a teacup": 0.5}, "Looks like a cup."),
        ({"a paintbrush": 0.9, "a pen": 0.1}, {"a paintbrush": 0.4, "a pen": 0.6}, "Looks like a paintbrush."),
        ({"a mug": 0.97}, {"a mug": 0.97}, "A mug."),
    ],
)
def test_both_looks_name_what_the_hand_holds(whole, closer, expected):
    shown = [views.view("", 0, views.detections({HAND: 0.9}, subject)) for subject in (whole, closer)]
    assert questions.held(shown[0], closer=shown[1]).reply.text == expected


@pytest.mark.parametrize(
    ("frame", "present", "subject", "refusal"),
    [
        (room(), {}, None, thing_messages.NOTHING_TO_LEARN),
        (room(), {HAND: 0.9}, None, thing_messages.NOTHING_TO_LEARN),
        (room(RED, side=0.12), {}, None, thing_messages.NOTHING_TO_LEARN),
        (room(RED, side=0.7), {}, {"a kitchen": 0.8}, thing_messages.NOTHING_TO_LEARN),
        (room(RED, side=0.7), {PERSON: 0.3}, None, thing_messages.NO_FACES),
        (room(RED, side=0.7), {}, {"hair": 0.8}, thing_messages.NO_FACES),
        (room(RED, side=0.12), {HAND: 0.9}, None, ""),
    ],
)
def test_a_room_a_far_thing_or_a_near_person_teaches_nothing(frame, present, subject, refusal):
    captioner = Patches(present, subject)
    assert ThingRecogniser(captioner).sample(captioner.look(frame)).refusal == refusal


def test_the_room_in_which_a_thing_was_taught_is_not_the_thing():
    captioner = Patches({HAND: 0.9})
    own = ThingRecogniser(captioner)
    teach(own.store, "my keys", [own.sample(captioner.look(room(RED)))])
    own.refresh()
    shown = (room(RED, (0.3, 0.6)), room(), room(BLUE))
    assert [bool(own.recognise(captioner.look(frame))) for frame in shown] == [True, False, False]


def test_a_lesson_of_format_1_is_hedged_until_the_thing_is_taught_again():
    captioner = Patches()
    view = captioner.look(room(RED, side=0.7))
    store = ThingStore()
    store.folder.mkdir(parents=True)
    halves = held.unit(view.features.mean(axis=0)).astype("<f2").tobytes()
    earlier = {"format_version": 1, "name": "my mug", "encoder_id": "patches", "width": 3, "halves": halves}
    write_checksummed(store.folder / "1.thing", msgspec.msgpack.encode(earlier))
    own = ThingRecogniser(captioner)
    assert own.recognise(view) == ("my mug", False)
    teach(store, "my mug", [own.sample(view)])
    own.refresh()
    assert own.recognise(view) == ("my mug", True)
    assert Teaching(**earlier) in store.read().things["mug"].values()


@settings(max_examples=15)
@given(st.floats(0.1, 0.9), st.floats(0.1, 0.9))
def test_a_small_taught_thing_is_found_and_placed_in_seven_looks(tmp_path_factory, across, down):
    answers = taught(tmp_path_factory.mktemp("things"))
    captioner = answers.captioner
    target = answers.finder.target("my zork")
    captioner.looks = 0
    view = captioner.look(room(RED, (across, down), side=0.08))
    assert not answers.finder.find(target, view).found
    finding = find_closely(answers.finder, target, view)
    assert finding.found
    assert finding.box.middle == pytest.approx((across, down), abs=0.06)
    assert captioner.looks <= 7
    assert not find_closely(answers.finder, target, captioner.look(room(BLUE, (across, down), side=0.08))).found


def test_a_small_taught_thing_is_guided_to_and_its_loss_is_told(tmp_path):
    frames = [room(RED, (0.85, 0.8), side=0.08)] * 120 + [room()] * 80
    moments = play(taught(tmp_path), frames, 10, {0: Intent("", "find", "my zork"), 30: Intent("", "guide")})
    said = [each.utterance.text for each in moments if each.utterance and "zork" in each.utterance.text]
    assert [each.lower().removeprefix("maybe ") for each in said[:2]] == [
        "my zork, on your right.",
        "my zork, at 1 o'clock, low.",
    ]
    assert "lost" in said[2]
