"""What is answered about a view."""

from dataclasses import replace

import numpy as np
import pytest

from edgecap_runtime import Assistant, Captioner, EdgecapError, Finder, describe
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.language.en.words import states_a_value
from edgecap_runtime.model.lexicon import PEOPLE, PERSON
from edgecap_runtime.scene import questions
from edgecap_runtime.scene.answers import Answers
from edgecap_runtime.scene.observation import Query
from edgecap_runtime.scene.resemblance import Recognition
from tests.helpers import toy_photo
from tests.views import detections, on_columns, view


def ask(question, present, subject=None, flaw=None):
    shown = view("", 0, detections(present, subject), flaw=flaw)
    if question == "describe":
        return questions.as_reply(describe(shown))
    return questions.held(shown).reply if question == "holding" else getattr(questions, question)(shown)


@pytest.mark.parametrize(
    ("question", "present", "subject", "expected"),
    [
        ("holding", {}, {"a mug": 0.97}, "A mug."),
        ("holding", {}, {"a carton of milk": 0.97}, "Looks like a carton of milk."),
        ("holding", {}, {"a mug": 0.3, "a kitchen": 0.7}, "Looks like a mug."),
        ("holding", {}, {"a kitchen": 0.99}, messages.CANNOT_TELL),
        ("place", {}, {"a mug": 0.7, "a kitchen": 0.3}, "Looks like a kitchen."),
        ("place", {}, {"a mug": 0.99, "a kitchen": 0.01}, messages.CANNOT_TELL_PLACE),
        ("people", {PERSON: 0.9}, None, "A person, on your left."),
        ("people", {PERSON: 0.5}, None, "Maybe a person, on your left."),
        ("people", {"a dog": 0.9}, None, messages.NOBODY),
        ("colour", {"a pedestrian signal": 0.6}, None, Refusal.SIGNAL.value),
        ("colour", {"a crossing": 0.6}, None, Refusal.COLOUR_IN_A_STREET.value),
    ],
)
def test_answers(question, present, subject, expected):
    reply = ask(question, present, subject)
    assert reply.text == expected
    assert reply.is_sure == (expected in ("A mug.", "A person, on your left."))


def test_people_on_both_sides_are_not_put_in_the_middle():
    found = detections({PERSON: 0.9, PEOPLE: 0.9})
    shown = view("", 0, replace(found, maps=np.tile(on_columns(0, 6)[:, None], found.maps.shape[1])))
    assert questions.people(shown).text == "Several people, on your left and on your right."


def crowd(person, people):
    """With the average photo's embedding, so that the count rests on the two probabilities."""
    found = replace(detections({PERSON: person, PEOPLE: people}, {"a dog": 1}), embedding=np.zeros(768, np.float32))
    return replace(view("", 0, found), features=np.zeros((49, 768)))


@pytest.mark.parametrize(
    ("person", "people", "expected"),
    [
        (0.99, 0.02, "One person, on your left."),
        (0.99, 0.45, "Maybe one person, on your left."),
        (0.999, 0.999, "Several people, on your left."),
        (0.5, 0.02, "Maybe a person, on your left."),
        (0.1, 0.02, messages.NOBODY),
    ],
)
def test_people_are_counted_only_where_someone_is_surely_there(person, people, expected):
    reply = questions.how_many_people(crowd(person, people))
    assert reply.text == expected
    assert reply.is_sure == expected.startswith(("One", "Several"))


def test_a_model_that_cannot_count_gives_no_number():
    assert ask("how_many_people", {PERSON: 0.9}).text == "A person, on your left."


@pytest.mark.parametrize("question", ["holding", "place", "people", "how_many_people", "colour", "describe"])
def test_a_dark_view_gets_the_hint_and_never_an_absence(question):
    assert ask(question, {}, flaw="dark").text.startswith("Too dark.")


@pytest.mark.parametrize(
    ("look", "label", "said"),
    [
        ("a carton of orange juice", "Orange Juice", "A carton of orange juice."),
        ("a carton of orange juice", "red grapefruit", "Looks like a carton of juice."),
        ("a carton of orange juice", "Whole Milk", "Looks like a carton."),
        ("a carton of orange juice", "", "Looks like a carton of orange juice."),
        ("a carton of milk", "Fresh MILK", "A carton of milk."),
        ("a carton of milk", "Oat Milk", "Looks like a carton."),
        ("a carton of milk", "Arla", "Looks like a carton of milk."),
    ],
)
def test_the_label_overrules_the_look(look, label, said):
    reply = questions.Held(questions.hint("dark"), pack=look).given(label)
    assert (reply.text, reply.is_sure) == (said, said.startswith("A "))


def test_money_is_called_money_and_its_label_is_not_read():
    note = questions.held(view("", 0, detections({}, {"a banknote": 0.99})))
    mug = questions.held_own(Recognition("my mug", False))
    assert (note.reply.text, note.wants_label, note.is_money) == (messages.MONEY, False, True)
    assert (mug.reply.text, mug.wants_label) == ("Maybe my mug.", True)
    assert describe(view("a coin on a table", 0.99, detections({"coins": 0.9}, {"coins": 0.99}))).spoken == "Money."


def test_a_value_is_not_looked_for(bundle):
    values = ["a ten pound note", "a 20 dollar bill", "a fiver", "fifty euros", "a 50p coin", "a twenty note"]
    others = ["a two pound bag of flour", "money", "a note", "a coin"]
    assert [states_a_value(each.split()) for each in values + others] == [True] * 6 + [False] * 4
    with pytest.raises(EdgecapError, match="value of money"):
        Finder(Captioner.load(bundle)).target(values[0])


def test_a_sentence_is_decoded_only_for_news(bundle):
    captioner = Captioner.load(bundle)
    answers = Answers(captioner, gendered=False)
    views = [captioner.look(toy_photo(colour)) for colour in ("red", "red", "red", "blue")]
    heard = [answers.to(Query(), each).description.sentence for each in views]
    assert ["red" in each for each in heard] == [True, True, True, False]
    assert [each.sentence.cache_info().misses for each in views] == [1, 0, 0, 1]


@pytest.mark.parametrize(("present", "is_declined"), [({"a person": 0.99}, True), ({"a dog": 0.9}, False)])
def test_a_narrower_question_about_people_is_declined_only_if_someone_is_in_view(bundle, present, is_declined):
    captioner = Captioner.load(bundle, threads=1)
    captioner.look = lambda _: view("", 0.0, detections(present))
    answer = Assistant(captioner, threads=1).ask(Intent("Is anyone lying down?", "people"), toy_photo("red"))
    assert answer.text.startswith(messages.ONLY_PEOPLE_IN_VIEW) == is_declined
    assert (answer.text == messages.NOBODY) != is_declined
