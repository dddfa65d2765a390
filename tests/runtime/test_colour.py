"""Colours from the pixels alone, and how far an embedding may sway them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file

from edgecap_runtime.camera.frame_filter import assess
from edgecap_runtime.model.captioner import View
from edgecap_runtime.model.heads.presence import NO_DETECTIONS, Coverage
from edgecap_runtime.scene.colour import NAMES, WEIGHTS, Colour, colour_of
from tests.swatches import SWATCHES, box, flat

WHITE, GREY, BLACK, RED, BLUE = (SWATCHES[name] for name in ("white", "grey", "black", "red", "blue"))


def ask(pixels, detections=NO_DETECTIONS, feature_width=768):
    features = np.zeros((49, feature_width))
    return colour_of(pixels, View(assess(pixels), detections, features, None, pixels, pixels, None))


def suggesting(name, strength=0.15):
    """The detections of an open vocabulary, whose embedding leans towards a colour."""
    vectors = load_file(WEIGHTS)["vectors"].astype(np.float32)
    direction = vectors[NAMES.index(name)] - vectors.mean(axis=0)
    return replace(NO_DETECTIONS, embedding=strength * direction / np.linalg.norm(direction), coverage=Coverage.OPEN)


def stripes(first, second):
    return np.where((np.arange(224) % 45 < 27)[:, None, None], flat(first), flat(second))


@pytest.mark.parametrize("name", SWATCHES)
def test_a_flat_field_and_a_box_are_named(name):
    assert ask(flat(SWATCHES[name])).names == (name,)
    for background in {WHITE, GREY} - {SWATCHES[name]}:
        for size in (196, 224):
            assert ask(box(SWATCHES[name], background, 0.5, size)).names == (name,)


@pytest.mark.parametrize("name", SWATCHES)
def test_a_small_thing_is_told_from_its_background(name):
    for background in {RED, BLUE, SWATCHES["green"]} - {SWATCHES[name]}:
        assert ask(box(SWATCHES[name], background, 0.15)).names == (name,)


def test_a_strong_colour_is_sure_wherever_it_lies_near_the_middle_in_a_noisy_frame():
    random = np.random.default_rng(0)
    for _ in range(50):
        name, other = random.choice(["red", "yellow", "green", "blue", "purple"], 2, replace=False)
        picture = np.roll(box(SWATCHES[name], SWATCHES[other], random.uniform(0.25, 0.8)), random.integers(-12, 12), 1)
        answer = ask(np.clip(picture + random.normal(0, 6, picture.shape), 0, 255).astype(np.uint8))
        assert ([each.split()[-1] for each in answer.names], answer.is_sure) == ([name], True)


def test_the_arm_that_holds_a_thing_is_left_out():
    picture = cv2.line(flat(WHITE), (0, 223), (100, 130), (120, 150, 205), 70)
    assert ask(cv2.circle(picture, (112, 112), 40, BLUE[::-1], -1)).names == ("blue",)


@pytest.mark.parametrize("name", ["white", "grey", "blue", "black"])
def test_a_warm_lamp_is_allowed_for(name):
    picture = box(SWATCHES[name], SWATCHES["brown"], 0.6)
    picture[:20] = 250  # a white wall
    assert ask((picture * (0.8, 0.92, 1)).astype(np.uint8)).names[0].split()[-1] == name


def test_a_strong_blue_is_not_taken_for_darkness():
    assert assess(flat((0, 0, 255))).flaw == "dark"
    assert ask(flat((0, 0, 255))) == Colour(("blue",), is_sure=True)


def test_in_the_dark_there_is_no_colour_and_in_dim_light_no_certainty():
    assert ask(box(RED, WHITE, 0.5) // 10) == Colour((), is_sure=False)
    assert ask(flat((10, 15, 60))) == Colour(("dark blue",), is_sure=False)


def test_grey_against_the_lens_may_be_the_exposure():
    assert ask(box(GREY, WHITE, 0.5)) == Colour(("grey",), is_sure=True)
    assert ask(flat(GREY)) == Colour(("grey",), is_sure=False)


def test_light_grey_is_told_from_dim_white_only_beside_something_brighter():
    light_grey = (180, 180, 182)
    assert ask(box(light_grey, WHITE, 0.5)).names == ("light grey",)
    assert not ask(flat(light_grey)).is_sure
    assert not ask(box(light_grey, BLUE, 0.5)).is_sure


def test_a_monochrome_camera_is_never_sure():
    picture = box(BLACK, WHITE, 0.6) * np.linspace(0.5, 1, 28 * 28).reshape(28, 28, 1).repeat(8, 0).repeat(8, 1)
    assert ask(picture.astype(np.uint8)) == Colour(("black",), is_sure=True)
    assert ask(picture[..., [0, 0, 0]].astype(np.uint8)) == Colour(("black",), is_sure=False)


@pytest.mark.parametrize(("first", "second"), [("red", "white"), ("black", "yellow"), ("blue", "white")])
def test_stripes_get_both_names_with_the_wider_first(first, second):
    assert ask(stripes(SWATCHES[first], SWATCHES[second])) == Colour((first, second), is_sure=True)


def test_a_colour_between_two_names_gets_one_and_the_embedding_decides():
    teal = box((20, 140, 150), WHITE, 0.6)
    assert len(ask(teal).names) == 1
    assert [ask(teal, suggesting(name)).names for name in ("green", "blue")] == [("green",), ("blue",)]


def test_an_embedding_does_not_give_a_small_thing_the_colour_of_its_background():
    picture = box(SWATCHES["brown"], SWATCHES["yellow"], 0.12)
    assert ask(picture, suggesting("yellow", 0.4)).names == ("brown",)


def test_an_embedding_from_another_space_is_ignored():
    for embedding, coverage in [(suggesting("green", 1).embedding, Coverage.CLOSED), (np.ones(16), Coverage.OPEN)]:
        detections = replace(NO_DETECTIONS, embedding=embedding, coverage=coverage)
        assert ask(flat(RED), detections) == Colour(("red",), is_sure=True)
