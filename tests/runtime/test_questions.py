"""What is answered about a view, and what the narrator does with a request."""

import math
from dataclasses import replace

import numpy as np
import pytest

from edgecap_runtime import Captioner, EdgecapError, Finder, describe
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.language.en.words import states_a_value
from edgecap_runtime.model.lexicon import PEOPLE, PERSON
from edgecap_runtime.scene.answers import Answers
from edgecap_runtime.scene.observation import Finding, Query
from edgecap_runtime.scene.own_things import Recognition, Sample
from edgecap_runtime.scene.questions import answer
from edgecap_runtime.utterance import Utterance
from tests.helpers import toy_photo
from tests.runtime.test_narrator import CAT, DOG, hear, new_narrator, walk
from tests.runtime.test_narrator import view as scene
from tests.views import detections, on_columns, view


def ask(question, present, subject=None, own=None, flaw=None):
    shown = view("", 0, detections(present, subject), flaw=flaw)
    return answer(question, shown, own=own)


@pytest.mark.parametrize(
    ("question", "present", "subject", "expected"),
    [
        ("holding", {}, {"a carton of milk": 0.97}, "A carton of milk."),
        ("holding", {}, {"a mug": 0.3, "a kitchen": 0.7}, "Looks like a mug."),
        ("holding", {}, {"a kitchen": 0.99}, messages.CANNOT_TELL.text),
        ("place", {}, {"a mug": 0.7, "a kitchen": 0.3}, "Looks like a kitchen."),
        ("place", {}, {"a mug": 0.99, "a kitchen": 0.01}, messages.CANNOT_TELL_PLACE),
        ("people", {PERSON: 0.9}, None, "A person, on your left."),
        ("people", {PERSON: 0.5}, None, "Maybe a person, on your left."),
        ("people", {"a dog": 0.9}, None, messages.NOBODY),
        ("money", {}, {"a banknote": 0.9}, messages.MONEY),
        ("money", {}, {"a mug": 0.9}, Refusal.VALUE.value),
        ("colour", {"a pedestrian signal": 0.6}, None, Refusal.SIGNAL.value),
        ("colour", {"a crossing": 0.6}, None, Refusal.COLOUR_IN_A_STREET.value),
    ],
)
def test_answers(question, present, subject, expected):
    assert ask(question, present, subject).text == expected


def test_people_on_both_sides_are_not_put_in_the_middle():
    found = detections({PERSON: 0.9, PEOPLE: 0.9})
    shown = view("", 0, replace(found, maps=np.tile(on_columns(0, 6)[:, None], found.maps.shape[1])))
    assert answer("people", shown).text == "Several people, on your left and on your right."


@pytest.mark.parametrize("question", ["holding", "place", "people", "colour", "money", "describe"])
def test_a_dark_view_gets_the_hint_and_never_an_absence(question):
    assert ask(question, {}, flaw="dark").text.startswith("Too dark.")


def test_money_is_called_money_and_its_label_is_not_read():
    assert ask("holding", {}, {"a banknote": 0.99}, Recognition("my note", True)) == (messages.MONEY, False)
    assert ask("holding", {}, {"a mug": 0.99}, Recognition("my mug", False)) == ("Maybe my mug.", True)
    assert describe(view("a coin on a table", 0.99, detections({"coins": 0.9}, {"coins": 0.99}))).spoken == "Money."


def test_a_value_is_not_looked_for(bundle):
    values = ["a ten pound note", "a 20 dollar bill", "a fiver", "fifty euros", "a 50p coin", "a twenty note"]
    others = ["a two pound bag of flour", "money", "a note", "a coin"]
    assert [states_a_value(each.split()) for each in values + others] == [True] * 6 + [False] * 4
    with pytest.raises(EdgecapError, match="value of money"):
        Finder(Captioner.load(bundle)).target(values[0])


def test_a_sentence_is_decoded_only_for_news_or_for_a_question(bundle):
    captioner = Captioner.load(bundle)
    answers = Answers(captioner, gendered=False)
    heard = [
        answers.to(Query(), captioner.look(toy_photo(colour))).description.sentence for colour in ["red"] * 3 + ["blue"]
    ]
    assert (["red" in each for each in heard], answers.sentences) == ([True, True, True, False], 2)
    answers.to(Query(question="describe"), captioner.look(toy_photo("blue")))
    assert answers.sentences == 3


def request(narrator, now, action, target="", seen=None):
    narrator.on_intent(Intent("Some words.", action, target), now)
    return hear(narrator, now, seen)


def test_nothing_but_a_fault_is_said_while_the_microphone_is_open():
    narrator = new_narrator(tick_after_s=1)
    narrator.on_command("listen", 0)
    narrator.announce(messages.HOT)
    assert (walk(narrator, (5, DOG)), narrator.interval_s) == ([], math.inf)
    assert hear(narrator, 6, None, camera_age=3) == messages.CAMERA_STOPPED.text
    assert narrator.request is None


def test_a_question_waits_for_its_own_view_says_what_was_understood_and_then_reads_the_label():
    narrator = new_narrator()
    assert request(narrator, 0, "holding", seen=DOG) is None
    seen = replace(DOG, query=narrator.query, answer="A carton.", wants_label=True)
    assert hear(narrator, 0.1, seen) == "What you are holding. A carton."
    assert hear(narrator, 0.2, CAT) is None
    narrator.on_text([Utterance("answer", "It says Oat Drink.")], 1)
    assert hear(narrator, 1, None) == "It says Oat Drink."
    assert [request(narrator, 2, "repeat"), hear(narrator, 3, None)] == [
        "What you are holding. A carton.",
        "It says Oat Drink.",
    ]


def test_a_thing_to_remember_with_no_name_is_asked_for_by_name():
    assert messages.not_understood("Remember this, please.").text.endswith(messages.NAME_NEEDED)
    assert "did not understand" in messages.not_understood("I remember that song.").text


def test_an_unclear_request_changes_nothing_and_a_matter_of_safety_is_refused():
    narrator = new_narrator()
    assert request(narrator, 0, None) == 'I heard "Some words", and did not understand. Please ask again, or say help.'
    assert request(narrator, 1, "safety") == Refusal.SAFETY.value
    assert (narrator.query, narrator.request, narrator.paused) == (Query(), None, False)
    assert [request(narrator, 2, each) for each in ("pause", "pause", "resume", "slower", "help")] == [
        *("Paused.", "Paused.", "Describing.", "Slower.", messages.HELP[0])
    ]


def test_talking_less_and_more_stop_at_the_ends():
    narrator, levels = new_narrator(), []
    for action in ("talk_less", "talk_less", "talk_more", "talk_more", "talk_more"):
        assert request(narrator, 0, action) == messages.TALKATIVENESS[narrator.talkativeness].text
        levels.append(narrator.talkativeness)
    assert levels == ["on-request", "on-request", "normal", "chatty", "chatty"]


def test_a_spoken_search_starts_says_when_it_is_not_ready_and_stops():
    narrator = new_narrator(talkativeness="on-request")
    request(narrator, 0, "find", "my keys")
    seen = replace(DOG, query=narrator.query)
    assert hear(narrator, 1, replace(seen, is_pending=True)) == "Getting ready to look for my keys."
    assert hear(narrator, 2, replace(seen, is_pending=True)) is None
    assert hear(narrator, 3, replace(seen, finding=Finding("my keys"))) == "Looking for my keys."
    other = Finding("my keys", instead=Finding("keys", 0.95, "left"))
    assert hear(narrator, 4, replace(seen, finding=other)) == "Keys, on your left."
    own = replace(seen, finding=Finding("my keys", 1, "left"))
    assert [hear(narrator, now, own) for now in (5, 6)] == [None, "My keys, on your left."]
    assert (request(narrator, 7, "stop"), narrator.query) == ("No longer looking.", Query())


def test_a_lesson_takes_three_seconds_of_views_after_its_prompt_and_a_fault_ends_it():
    narrator = new_narrator()
    assert request(narrator, 0, "remember", "my mug").startswith("Learning my mug.")
    for now in (1, 2, 3, 4, 5):
        assert narrator.take_lesson() is None
        hear(narrator, now, replace(DOG, sample=Sample("id", np.array([now]))), speaking=now == 1)
    assert [each.embedding[0] for each in narrator.take_lesson().samples] == [2, 3, 4, 5]
    request(narrator, 6, "remember", "my jug")
    assert hear(narrator, 7, None, camera_age=3) == messages.CAMERA_STOPPED.text
    assert (narrator.request, narrator.take_lesson()) == (None, None)


def test_a_view_that_is_mostly_text_is_told_of_once():
    page = replace(scene("a sink"), is_text=True)
    heard = walk(new_narrator(), (20, page), (5, replace(page, is_text=False)), (20, page))
    assert heard == ["A sink", "This is mostly text"]


def test_the_model_rests_while_little_changes_and_hurries_when_someone_comes():
    narrator = new_narrator()
    walk(narrator, (2, DOG))
    resting = narrator.interval_s
    walk(narrator, (0.2, scene("a dog", also=[PERSON])))
    assert (resting, narrator.interval_s) == (0.6, 0.2)
