"""Tiles, following and guidance. The evidence comes from a rule: a cup or a knife is a red patch, if large enough."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgecap.evaluation.requested import play
from edgecap_runtime import Finder, find_closely, safety
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import grammar, guide_messages
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.listening.matcher import match_exactly
from edgecap_runtime.model.heads.presence import Coverage
from edgecap_runtime.model.heads.windows import WHOLE, Window
from edgecap_runtime.model.lexicon import Lexicon
from edgecap_runtime.requests import guiding
from edgecap_runtime.scene.answers import Answers
from edgecap_runtime.scene.find import Target
from edgecap_runtime.scene.following import Track
from edgecap_runtime.scene.light import light_in
from edgecap_runtime.scene.observation import Query
from edgecap_runtime.scene.search import TILES
from tests import views

RED = (0, 0, 255)
THINGS = ("a cup", "a knife")
LEXICON = Lexicon(
    [msgspec.structs.replace(views.LEXICON.things[name], located=True, broader=None) for name in (*THINGS, "a person")]
)
FPS = 10


class RedPatches:
    """In a captioner's place. Its map hints at a patch that is too small to be found."""

    lexicon = LEXICON
    coverage = Coverage.CLOSED
    model = SimpleNamespace(presence=SimpleNamespace(rows=len(LEXICON.things), unrelated=0.45))

    def __init__(self):
        self.looks = 0

    def look(self, frame):
        self.looks += 1
        red = cv2.inRange(frame, RED, RED).astype(np.float32) / 255
        probability = float(np.interp(red.mean(), (0, 0.005, 0.02), (0.01, 0.05, 0.97)))
        cells = cv2.resize(red, (7, 7), interpolation=cv2.INTER_AREA).ravel() + 1e-3
        evidence = views.detections(dict.fromkeys(THINGS, probability), lexicon=LEXICON)
        evidence = replace(evidence, maps=np.tile(cells[:, None], len(LEXICON.things)))
        pixels = cv2.resize(frame, (56, 56))
        return replace(
            views.view("", 0, evidence), features=np.zeros((49, 1)), pixels=pixels, frame=frame, look=self.look
        )


def room(across=None, down=0.5, size=(360, 640)):
    """With a patch that is 0.5% of a frame of the usual size."""
    tiles = np.random.default_rng(0).integers(40, 200, (size[0] // 10, size[1] // 10, 3), np.uint8)
    pixels = cv2.resize(tiles, size[::-1], interpolation=cv2.INTER_CUBIC)
    if across is not None:
        Window.around((across, down), 34 / size[1], 34 / size[0]).crop(pixels)[:] = RED
    return pixels


def turning(*stretches):
    """Frames of a camera that turns evenly to each (seconds, left edge). At 640 the patch is low, in the middle."""
    panorama = room(0.5, 0.8, (360, 1920))
    left = stretches[0][1]
    for seconds, end in stretches:
        for edge in np.linspace(left, end, round(seconds * FPS)).astype(int):
            yield panorama[:, edge : edge + 640]
        left = end


def heard(frames, requests):
    intents = {round(t * FPS): match_exactly(text) for t, text in requests.items()}
    moments = play(Answers(RedPatches(), gendered=False), frames, FPS, intents)
    return [each.utterance for each in moments if each.utterance]


def words(utterances):
    return [each.text for each in utterances if each.text]


@settings(max_examples=25)
@given(st.floats(0.05, 0.95), st.floats(0.05, 0.95))
def test_a_thing_that_one_look_misses_is_found_and_placed_in_six(across, down):
    answers = Answers(RedPatches(), gendered=False)
    target = answers.finder.target("a cup")
    view = answers.captioner.look(room(across, down))
    assert not answers.finder.find(target, view).found
    finding = find_closely(answers.finder, target, view)
    assert finding.found
    assert finding.box.middle == pytest.approx((across, down), abs=0.05)
    assert answers.captioner.looks <= 6


def test_a_thing_in_plain_view_takes_one_look():
    answers = Answers(RedPatches(), gendered=False)
    view = answers.captioner.look(room(0.5)[140:220, 280:360])
    assert find_closely(answers.finder, answers.finder.target("a cup"), view).found
    assert answers.captioner.looks == 1


def test_a_tile_that_the_closer_look_does_not_bear_out_is_no_find():
    answers = Answers(RedPatches(), gendered=False)
    view = answers.captioner.look(room())
    glimpse = answers.captioner.look(room(0.5)[90:270, 160:480])
    tiles_only = replace(view, look=lambda crop: glimpse if crop.shape[1] == 320 else view)
    assert answers.finder.find(target := answers.finder.target("a cup"), glimpse).found
    assert find_closely(answers.finder, target, tiles_only).found is False


def test_a_name_that_was_never_trained_on_needs_surer_tiles():
    """Its scores run high in any bare crop."""
    captioner = RedPatches()
    captioner.coverage = Coverage.OPEN
    captioner.model = SimpleNamespace(presence=SimpleNamespace(rows=1))  # the cup's
    finder = Finder(captioner)
    glimpse = views.detections(dict.fromkeys(THINGS, 0.85), lexicon=LEXICON)
    whole = captioner.look(room())
    view = replace(whole, look=lambda crop: replace(whole, detections=glimpse))
    targets = [Target(name, [name], None, is_name=True, is_hazard=False) for name in THINGS]
    assert [find_closely(finder, target, view).found for target in targets] == [True, False]


def test_a_crossing_that_only_the_tiles_show_is_never_told_plainly():
    captioner = RedPatches()
    captioner.lexicon = views.LEXICON
    finder = Finder(captioner)
    whole = replace(captioner.look(room()), detections=views.detections({}))
    glimpse = replace(whole, detections=views.detections({"a crossing": 0.999, "a bench": 0.999}))
    view = replace(whole, look=lambda crop: glimpse)
    findings = [find_closely(finder, finder.target(name), view) for name in ("a crossing", "a bench")]
    assert [(each.found, each.is_sure) for each in findings] == [(True, False), (True, True)]


def test_a_still_view_has_each_tile_searched_once_and_then_the_model_rests():
    answers = Answers(RedPatches(), gendered=False)
    list(play(answers, [room()] * 15 * FPS, FPS, {0: Intent("", "find", "a cup")}))
    assert answers.captioner.looks == 2 * len(TILES)


def test_only_a_search_or_a_job_that_asks_is_sent_the_full_frame():
    assert [Query().looks_closely, Query("a cup").looks_closely] == [False, True]


def test_a_small_thing_is_told_as_it_comes_into_view_and_when_it_has_gone():
    said = words(heard(turning((3, 0), (1, 400), (4, 400), (1, 0), (4, 0)), {0: "find a cup"}))
    assert said == ["Looking for a cup.", "A cup, on your right.", "I have lost sight of a cup."]


def test_guidance_warns_once_follows_the_thing_and_tells_which_way_it_went():
    frames = turning((9, 400), (1, 640), (3, 640), (3, 1100), (4, 1100), (1, 880), (12, 880))
    said = heard(frames, {0: "find a cup", 1: "guide me to it", 26: "stop", 28: "guide me to it"})
    assert words(said) == [
        "A cup, on your right.",
        guide_messages.NO_OBSTACLES.text,
        "A cup, at 1 o'clock, low.",
        "At 12 o'clock, low.",
        "At 11 o'clock, low.",
        "I have lost sight of a cup, to your left.",
        "A cup, at 11 o'clock, low.",
        "Stopped.",
        "A cup, at 11 o'clock, low.",
    ]
    assert sum(not each.text for each in said) > 5  # tones


def test_guidance_goes_on_after_where_is_it_now_and_after_louder():
    said = heard(turning((20, 640)), {0: "guide me to the cup", 10: "where is it now", 14: "louder"})
    assert words(said)[1:] == ["The cup, at 12 o'clock, low."] * 2 + ["Louder."]
    assert said[-1].tone


def test_guidance_to_what_is_never_seen_ends_and_says_so():
    said = words(heard([room()] * 70 * FPS, {0: "guide me to the cup"}))
    assert (said[1], said[-1]) == ("Looking for the cup.", guide_messages.NO_LONGER_GUIDING.text)


def test_a_knife_is_found_but_not_guided_to():
    said = words(heard(turning((12, 640)), {0: "guide me to the knife"}))
    assert said == [Refusal.NOT_GUIDED.value, "The knife, ahead."]


@pytest.mark.parametrize("request_", ["guide me to it", "where is it now"])
def test_it_means_nothing_before_a_search(request_):
    assert words(heard([room()] * 3, {0: request_})) == [guide_messages.NOTHING_SOUGHT]


@pytest.mark.parametrize(
    ("phrase", "by_name", "if_taught"),
    [
        ("keys", True, True),
        ("a red mug", True, True),
        ("a pill bottle", True, True),
        ("my front door keys", False, True),
        ("my zorp", False, True),
        ("my guitar", False, True),
        ("a knife", False, False),
        ("my knife set", False, False),
        ("a pan", False, False),
        ("my kettle", False, False),
        ("a crossing", False, False),
        ("stairs", False, False),
        ("a person", False, False),
        ("a bottle of cleaner", False, False),
        ("a mug on a stove", False, False),
        ("a broken bottle", False, True),
    ],
)
def test_only_what_is_safe_to_touch_is_guided_to(phrase, by_name, if_taught):
    allowed = [safety.guide_refusal(phrase.split(), is_taught) is None for is_taught in (False, True)]
    assert allowed == [by_name, if_taught]


def test_one_ear_hears_the_thing_come_to_the_middle_and_grow():
    pitches = [guiding.tone(Window.around((across, 0.5), 0.1, 0.1)).hertz for across in (0.1, 0.3, 0.5)]
    gaps = [guiding.gap_s(Window.around((0.5, 0.5), side, side)) for side in (0.1, 0.3, 0.5)]
    assert pitches[0] < pitches[1] < pitches[2]
    assert gaps[0] > gaps[1] > gaps[2]


def test_a_track_grows_with_the_thing_and_ends_with_the_picture():
    frame = room(0.5)
    track = Track.start(frame, Window.around((0.5, 0.5), 0.1, 0.1))
    for side in (0.95, 0.9, 0.85, 0.8):
        track = track.moved_to(cv2.resize(Window.around((0.5, 0.5), side, side).crop(frame), (640, 360)))
    assert track.box == pytest.approx(Window.around((0.5, 0.5), 0.125, 0.125), abs=0.005)
    assert track.moved_to(frame * 0) is None


@given(st.floats(-1, 2), st.floats(-1, 2), st.floats(0, 2))
def test_a_window_around_any_point_is_inside_the_view_and_has_pixels(across, down, side):
    window = Window.around((across, down), side, side)
    assert all(0 <= edge <= 1 + 1e-9 for edge in window)
    assert window.crop(np.zeros((3, 5, 3))).size
    assert window.within(WHOLE) == window


def test_the_light_is_told_as_dark_or_by_where_it_is_and_never_as_on_or_off():
    lit = room()
    cv2.circle(lit, (100, 50), 15, (255, 255, 255), -1)
    paper = np.full_like(lit, 252)
    assert [light_in(frame).text for frame in (lit, room() // 10, room(), paper)] == [
        "It is very bright at 11 o'clock, high. That may be a lamp, daylight, or something white.",
        guide_messages.DARK,
        guide_messages.NO_LIGHT_IN_VIEW,
        guide_messages.NO_LIGHT_IN_VIEW,
    ]


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("Guide me to it.", "guide"),
        ("Could you guide my hand to it, please?", "guide"),
        ("Take me to them", "guide"),
        ("Guide me to my keys", "find"),
        ("Where is it now?", "whereabouts"),
        ("Where did they go?", "whereabouts"),
        ("Where's it gone?", "whereabouts"),
        ("How do I get to it?", "guide"),
        ("Help me reach the bottle", "find"),
        ("Stop guiding", "stop"),
        ("Take me to the station", "unable"),
        ("Is there a light on in my room?", "light"),
        ("How many people?", "people"),
        ("Is the light on?", "light"),
        ("Are the lights on or off in here?", "light"),
        ("Did I leave the kitchen light on?", "light"),
        ("Is there a light on?", "light"),
        ("Is it dark in here?", "light"),
        ("Is the screen on?", "open"),
    ],
)
def test_wordings(text, action):
    assert match_exactly(text).action == action


def test_people_are_counted_only_if_a_number_is_asked_for():
    asked = ["How many people are here?", "Count the people", "Is anyone here?"]
    assert [grammar.asks_how_many(text) for text in asked] == [True, True, False]


@pytest.mark.parametrize(
    ("sentence", "said"),
    [
        ("two people on a sidewalk next to a street", "two people, a sidewalk and a street"),
        ("a person in a red coat at the edge of a platform", "a person in a red coat and a platform"),
        ("a car near a crossing", "a car and a crossing"),
        ("a cat on a couch", "a cat on a couch"),
    ],
)
def test_nothing_is_said_to_be_on_a_footway(sentence, said):
    assert safety.unplaced(sentence) == said
    assert safety.may_be_said(sentence) == (sentence == said)


@pytest.mark.parametrize(
    ("shares", "is_refused"),
    [
        ({"a knife": 0.8, "a kitchen knife": 0.6}, True),
        ({"a kitchen utensil": 0.9, "a corkscrew": 0.7}, True),
        ({"a container": 0.9, "a bottle": 0.8}, False),
        ({"a label": 0.9, "a pharmacy label": 0.8}, False),
        ({"furniture": 0.7, "a counter": 0.6, "a knife": 0.1}, False),
    ],
)
def test_a_taught_thing_is_not_guided_to_if_it_looks_unsafe_whatever_its_name(shares, is_refused):
    assert (safety.guide_refusal_by_look(shares) is Refusal.NOT_GUIDED) == is_refused


def test_a_person_in_view_does_not_pass_for_a_yes_to_a_narrower_question():
    narrow = ["Is anyone lying on the floor?", "Is anyone in this seat?", "How many people are standing?"]
    whole = ["Is anyone in the room?", "Is anyone on my left?", "How many people are here?", "Am I on my own?"]
    assert all(map(grammar.asks_more_than_presence, narrow))
    assert not any(map(grammar.asks_more_than_presence, whole))
