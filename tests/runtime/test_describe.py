"""What is said of a view, given its sentence and its evidence."""

import pytest

from edgecap_runtime import describe
from edgecap_runtime.model.heads.presence import NO_DETECTIONS
from edgecap_runtime.model.lexicon import PEOPLE, PERSON
from tests.views import detections, view

MILK, JUICE = "a carton of milk", "a carton of juice"


def hear(text, confidence, present, subject=None, gendered=False, **quality):
    description = describe(view(text, confidence, detections(present, subject), **quality), gendered)
    return description.kind, description.spoken


@pytest.mark.parametrize("subject", [None, {"a dog": 0.99}], ids=["closed", "open"])
def test_doubt_is_heard(subject):
    sentence, present = "a dog in a kitchen", {"a dog": 0.99, "a kitchen": 0.9}
    assert hear(sentence, 0.99, present, subject) == ("plain", "A dog in a kitchen, on your left.")
    hedged = ("hedged", "Maybe a dog in a kitchen, on your left.")
    assert hear(sentence, 0.99, present, subject, sharpness=0.35) == hedged


def test_without_an_open_vocabulary_a_weak_sentence_is_hedged_or_gives_way_to_what_is_sure():
    assert hear("a kitchen", 0.6, {"a kitchen": 0.7}) == ("hedged", "Maybe a kitchen.")
    assert hear("a dog in a room", 0.2, {"a dog": 0.3, "a kitchen": 0.9}) == ("hedged", "Looks like a kitchen.")
    assert hear("a dog in a room", 0.2, {"a dog": 0.3, "a room": 0.5}) == ("silent", None)


def test_what_nothing_has_checked_is_never_said_plainly():
    assert hear("a zorp in a kitchen", 0.99, {"a kitchen": 0.99}) == ("hedged", "Maybe a zorp in a kitchen.")
    assert describe(view("a man", 0.99, NO_DETECTIONS)).spoken == "Maybe a person."
    assert describe(view("", 0, NO_DETECTIONS)).spoken is None


def test_a_caption_that_does_not_fit_the_view_gives_way_to_the_name():
    present = {"bananas": 0.7, "asparagus": 0.99}
    assert hear("a bunch of bananas", 0.95, present, {"asparagus": 0.99}) == ("plain", "Asparagus.")
    assert hear("", 0, present, {"asparagus": 0.99}) == ("plain", "Asparagus.")
    assert hear("", 0, present, {"asparagus": 0.99}, sharpness=0.35) == ("hedged", "Looks like asparagus.")


def test_the_most_specific_name_that_is_sure_is_spoken():
    assert hear("", 0, {MILK: 0.99}, {MILK: 0.99}) == (
        "hedged",
        "Looks like a carton of milk.",
    )  # only its label can tell
    kinds = [MILK, JUICE, *(f"a carton of {each}" for each in ("oat milk", "soya milk", "yoghurt", "cream"))]
    assert hear("", 0, {"a carton": 0.99}, dict.fromkeys(kinds, 0.165)) == ("plain", "A carton.")


def test_a_toss_up_between_two_names_is_not_called_plainly_for_either():
    kind, spoken = hear("", 0, {MILK: 0.7, JUICE: 0.7}, {MILK: 0.52, JUICE: 0.47})
    assert kind == "hedged" or spoken == "A carton."


def test_nothing_is_said_when_no_name_stands_out_or_only_a_vague_one():
    unrelated = ["a dog", "a kitchen", "asparagus", "keys", "a bus", "a rug", "a wallet", "a bin", "a sink", "a shirt"]
    assert hear("", 0, {}, dict.fromkeys(unrelated, 0.05)) == ("silent", None)
    assert hear("", 0, {"a wall": 0.99}, {"a wall": 0.99}) == ("silent", None)


def test_the_wearers_own_hands_are_no_person():
    body = {"a hand": 0.99, "an arm": 0.99, "legs": 0.99}
    held = describe(view(f"a hand holding {MILK}", 0.99, detections(body | {MILK: 0.99}, {MILK: 0.99})))
    assert (held.spoken, held.things) == ("Maybe a hand holding a carton of milk.", (MILK,))
    assert hear("a hand", 0.99, body, {"a wall": 0.1}) == ("silent", None)
    assert hear("", 0, {"a shirt": 0.99}, {"a shirt": 0.99}) == ("plain", "A shirt.")


def test_someone_who_is_surely_there_is_never_left_out_and_a_doubtful_one_is():
    kitchen = {"a kitchen": 0.99}
    assert hear("a kitchen", 0.99, kitchen | {PERSON: 0.5}, kitchen)[1] == "A kitchen."
    assert hear("a kitchen", 0.99, kitchen | {PERSON: 0.99}, kitchen)[1] == "A kitchen, and a person."
    assert hear("", 0, kitchen | {PERSON: 0.99, PEOPLE: 0.99}, kitchen)[1] == "A kitchen, and several people."
    assert hear("", 0, {PERSON: 0.99})[1] == "Looks like a person, on your left."


def test_gender_is_guessed_only_on_request():
    assert hear("a man", 0.99, {PERSON: 0.99})[1] == "A person, on your left."
    assert hear("a man", 0.99, {PERSON: 0.99}, gendered=True)[1] == "A man, on your left."


def test_an_unusable_view_gets_a_hint_whatever_the_model_makes_of_it():
    kind, spoken = hear("a dog", 0.99, {"a dog": 0.99}, {"a dog": 0.99}, flaw="dark")
    assert (kind, spoken.partition(".")[0]) == ("hint", "Too dark")


def test_a_sentence_about_a_person_is_plain_only_if_it_tells_what_the_view_is_of():
    present = {PERSON: 0.99, "a bicycle": 0.9, "a street": 0.9}
    assert hear("a man on a bicycle", 0.99, present, {"a bicycle": 0.6})[0] == "plain"
    assert hear("a man on a street", 0.99, present, {"a bicycle": 0.6, "a street": 0.01})[0] == "hedged"
    assert hear("a man", 0.99, present, {"a bicycle": 0.2})[0] == "hedged"


def test_a_kind_takes_its_side_from_a_broader_name_only_where_that_is_seen():
    evidence = detections({"a puppy": 0.99})
    assert evidence.side_of("a puppy") == "left"
    evidence.maps[:] /= 10
    assert evidence.map_of("a puppy") is None
    assert evidence.map_of("a dog") is not None
