import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime.model.vocabulary import DANGLING_WORDS
from edgecap_runtime.scene.wording import without_gender, without_safety_claims


@pytest.mark.parametrize(
    ("raw", "heard"),
    [
        ("a man walking his dog", "a person walking their dog"),
        ("an old lady with a cat next to her", "an old person with a cat next to them"),
        ("a woman smiles as she brushes her teeth", "a person smiles as they brush their teeth"),
        ("a guy waves while he is surfing by himself", "a person waves while they are surfing by themselves"),
        ("a man and a woman sitting on a bench", "two people sitting on a bench"),
        ("a group of men and women", "a group of people"),
        ("two men and a woman at a table", "several people at a table"),
        ("a woman and a child flying a kite", "a person and a child flying a kite"),
        ("a little girl and a young boy", "a child and a young person"),
        ("a female athlete on a court", "an athlete on a court"),
        ("a male in a womans hat", "a person in a person's hat"),
        ("a male sitting on a couch", "a person sitting on a couch"),
        ("a bride and groom cutting a cake", "two people cutting a cake"),
        ("a mother elephant and her calf", "an adult elephant and their calf"),
        ("a manhole by a hershey bar", "a manhole by a hershey bar"),
    ],
)
def test_gender_goes_and_the_grammar_holds(raw, heard):
    assert without_gender(raw) == heard


@pytest.mark.parametrize(
    ("raw", "heard"),
    [
        ("a green traffic light on a pole", "a traffic light on a pole"),
        ("a red and green stop light", "a stop light"),
        ("a black and yellow traffic signal", "a traffic signal"),
        ("a traffic light that is green", "a traffic light"),
        ("a traffic light showing red at night", "a traffic light"),
        ("a car and green traffic lights", "a car and traffic lights"),
        ("a red bus stopped at an orange light", "a bus stopped at a light"),
        ("a crosswalk signal says walk", "a crosswalk signal"),
        ("an empty street with a hydrant", "a street with a hydrant"),
        ("a city street with no cars", "a city street"),
        ("the road is clear of snow", "the road"),
        ("a person safely crossing a road", "a person crossing a road"),
        ("a red bus on a street", "a red bus on a street"),
        ("people walk across a crosswalk", "people walk across a crosswalk"),
        ("an empty bowl under a clear sky", "an empty bowl under a clear sky"),
    ],
)
def test_no_signal_has_a_colour_and_no_way_is_clear(raw, heard):
    assert without_safety_claims(raw) == heard


WORDS = "a the and is on with red green light street clear no safe man her girls she bus showing".split()  # noqa: SIM905


@given(st.lists(st.sampled_from(WORDS), max_size=12))
def test_whatever_the_model_says(words):
    heard = without_gender(without_safety_claims(" ".join([*words, "bus"]))).split()
    assert not {"man", "her", "girls", "she", "safe"} & set(heard)
    assert "light" not in heard or not {"red", "green"} & set(heard)
    assert "street" not in heard or not {"clear", "no"} & set(heard)
    assert not heard or heard[-1] not in DANGLING_WORDS
