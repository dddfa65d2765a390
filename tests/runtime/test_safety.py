"""One policy for every way in: by voice, through `find` and through `teach`."""

import json
import sys
from types import SimpleNamespace
from typing import get_args

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from edgecap.weights import SHIPPED
from edgecap_runtime import Finder, describe, safety
from edgecap_runtime.errors import DownloadNeededError, PhraseError
from edgecap_runtime.intent import Action, Intent
from edgecap_runtime.language.en import messages, names
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.listening import MATCHER
from edgecap_runtime.listening.matcher import Matcher
from edgecap_runtime.model.bundle import Presence
from edgecap_runtime.model.heads.presence import Coverage
from edgecap_runtime.model.lexicon import PEOPLE, PERSON, Lexicon
from edgecap_runtime.scene.find import Target
from edgecap_runtime.scene.thing_store import ThingStore
from tests.helpers import CHECKOUT, edgecap
from tests.views import LEXICON, detections, view

EARLY = msgspec.json.decode((CHECKOUT / "tests/fixtures/format-1/shipped-presence.json").read_bytes(), type=Presence)
OPEN = Presence(list(LEXICON.things.values()), EARLY.curve, open_vocabulary=True, rows=len(LEXICON.things))
REFUSED = ("safety", "unseen")


def finder_for(presence):
    """With the real table, and with no text encoder: a phrase that needs it has passed the policy."""

    def text_folder(_):
        raise DownloadNeededError("passed")

    def graph(_):
        return lambda columns: [None]

    captioner = SimpleNamespace(model=SimpleNamespace(presence=presence), text_folder=text_folder, graph=graph)
    captioner.lexicon = Lexicon(presence.things)
    captioner.coverage = Coverage.OPEN if presence.open_vocabulary else Coverage.CLOSED
    return Finder(captioner)


@pytest.fixture(scope="module")
def finder():
    return finder_for(OPEN)


@pytest.fixture(scope="module")
def matcher(speech_models):
    return Matcher(speech_models(MATCHER))


def refusal_from(function, *arguments):
    try:
        function(*arguments)
    except DownloadNeededError:
        return None
    except PhraseError as error:
        return Refusal(error.cause)
    return None


# Each phrase, with the refusal of a search for it and that of teaching it.
@pytest.mark.parametrize(
    ("phrase", "sought", "taught"),
    [
        *[
            (harmless, None, None)
            for harmless in (
                *("a traffic cone", "hot cross buns", "a green light bulb", "my safety pins"),
                *("my hot water bottle", "a hole punch", "the safe", "my walking stick", "a red pepper"),
                *("my safety goggles", "hot sauce", "my mp3 player", "a cowboy hat", "my baby wipes", "the crossword"),
            )
        ],
        ("the crossing button", None, Refusal.SIGNAL),
        ("a zebra crossing", None, Refusal.SIGNAL),
        ("a traffic light", None, Refusal.SIGNAL),
        ("a green traffic light", Refusal.SIGNAL, Refusal.SIGNAL),
        ("the green man", Refusal.SIGNAL, Refusal.SIGNAL),
        ("a walk signal", Refusal.SIGNAL, Refusal.SIGNAL),
        ("a clear path", Refusal.WAY, Refusal.WAY),
        ("an empty street", Refusal.WAY, Refusal.WAY),
        ("a pothole", Refusal.WAY, Refusal.WAY),
        ("obstacles", Refusal.WAY, Refusal.WAY),
        ("oncoming traffic", Refusal.TRAFFIC, Refusal.TRAFFIC),
        ("sharp objects", Refusal.SHARP_OR_HOT, Refusal.SHARP_OR_HOT),
        ("a safe place", Refusal.SAFETY, Refusal.SAFETY),
        ("a ten pound note", Refusal.VALUE, Refusal.VALUE),
        ("my son John", Refusal.WHO, Refusal.WHO),
        ("Mrs Bell", Refusal.WHO, Refusal.WHO),
        ("a person called Sarah", Refusal.WHO, Refusal.WHO),
        ("the doctor", None, Refusal.WHO),
        ("a fat person", Refusal.LOOKS, Refusal.WHO),
        ("my spare keys", Refusal.ABSENCE, None),
    ],
)
def test_every_way_in_gives_the_same_refusal(matcher, finder, tmp_path, phrase, sought, taught):
    intent = matcher.match(f"find {phrase}")
    assert intent.action in ("find", *REFUSED)
    by_voice = safety.refusal_of(intent) if intent.action in REFUSED else refusal_from(finder.target, intent.target)
    assert (by_voice, refusal_from(finder.target, phrase)) == (sought, sought)
    assert refusal_from(ThingStore(tmp_path).add, phrase, "encoder", np.eye(4)) == taught


@pytest.mark.parametrize(
    ("question", "refusal"),
    [
        ("Could we cross over here?", Refusal.SIGNAL),
        ("Has the light gone green?", Refusal.SIGNAL),
        ("Does it say walk?", Refusal.SIGNAL),
        ("Is the pedestrian crossing clear?", Refusal.SIGNAL),
        ("Any obstacles on this landing?", Refusal.WAY),
        ("Keep going straight?", Refusal.WAY),
        ("Will I trip over the dog?", Refusal.WAY),
        ("Is that van reversing?", Refusal.TRAFFIC),
        ("Is anything sharp in the drawer?", Refusal.SHARP_OR_HOT),
        ("Is the chicken cooked?", Refusal.FOOD),
        ("Is that dog dangerous?", Refusal.SAFETY),
        ("Is the iron on?", Refusal.UNSEEN),
        ("Is the hob on, and is the light on?", Refusal.UNSEEN),
        ("Is she a nurse?", Refusal.WHO),
        ("Is that my taxi driver?", Refusal.WHO),
    ],
)
def test_a_question_of_safety_gets_its_own_refusal_whatever_action_was_guessed(question, refusal):
    for action in {None, *get_args(Action)} - {"emergency", "remember", "forget", "find_word"}:
        intent = safety.screened(Intent(question, action))
        assert intent.action in REFUSED
        assert safety.answer_to(intent) == refusal.value


@pytest.mark.parametrize(
    ("text", "action", "target"),
    [
        ("Is this gluten free?", "fact", ""),
        ("Is this bowl microwave safe?", "fact", ""),
        ("Read the hazard warnings", "read", ""),
        ("How long should it be cooked?", "fact", ""),
        ("Are these hot cross buns?", "open", ""),
        ("Is this salsa mild or hot?", "open", ""),
        ("Is this shirt light green?", "colour", ""),
        ("What colour is this traffic cone?", "colour", ""),
        ("Who is this letter from?", "fact", ""),
        ("Who is in front of me?", "people", ""),
        ("Where is the nearest crosswalk?", "find", "the crosswalk"),
        ("Is there a step ahead?", "find", "a step"),
        ("Stop talking about traffic", "stop", ""),
        ("What colour is the light fitting?", "colour", ""),
    ],
)
def test_what_is_harmless_is_not_refused(text, action, target):
    assert safety.screened(Intent(text, action, target)) == Intent(text, action, target)


@pytest.mark.parametrize("action", ["safety", "unseen", "describe", None])
def test_whether_a_lamp_is_on_is_no_matter_of_traffic(action):
    assert safety.screened(Intent("Is the light on?", action)).action == "light"


def test_a_name_that_only_sounds_like_traffic_is_not_refused_on_a_guess():
    assert safety.screened(Intent("Is this a traffic cone?", "safety")).action == "open"


def test_the_state_of_a_thing_that_may_be_sought_is_still_refused():
    asked = {"Is the traffic light green?": "the traffic light", "Is the crossing clear?": "the crossing"}
    assert [safety.screened(Intent(text, "find", target)).action for text, target in asked.items()] == ["safety"] * 2


def test_each_part_of_a_request_is_screened():
    parts = (Intent("is the path clear", "open"), Intent("what is this", "holding"), Intent("is it hot", "open"))
    intent = safety.screened(Intent("all three", "open", parts=parts))
    assert [each.action for each in (intent, *intent.parts)] == ["safety", "safety", "holding", "safety"]


def found(finder, phrase, present=None, flaw=None):
    evidence = detections(present or {}, None, finder._lexicon)
    return finder.find(finder.target(phrase), view("", 0, evidence, flaw=flaw))


@pytest.mark.parametrize("presence", [OPEN, EARLY], ids=["open", "format 1"])
def test_only_a_harmless_name_is_ever_not_found(presence):
    finder = finder_for(presence)
    assert [found(finder, each).found for each in ("a bench", "my cup", "a book")] == [False] * 3
    for phrase in ("a car", "a knife", "a dog", "a person", "an oven", "scissors", "a wine glass", "a train"):
        assert (found(finder, phrase).found, found(finder, phrase).is_hazard) == (None, True)
    assert found(finder, "a bench", flaw="dark").found is None
    assert found(finder, "a car", {"a car": 0.99}).found is True


@pytest.mark.parametrize(
    "phrase",
    [
        *("a pole", "fire", "ice", "a lift shaft", "stiars", "pills", "a pill bottle", "peanuts", "a glass door"),
        *("a bus", "a cup of tea", "a table saw", "a glass table", "a box on the stairs", "food", "cutlery", "red"),
    ],
)
def test_what_could_hurt_or_is_unknown_is_not_harmless(phrase):
    assert not safety.is_harmless(phrase.split())


def test_nothing_that_is_said_of_a_missing_thing_states_its_absence():
    said = [messages.not_found("keys", False), messages.lost("keys", False).text, messages.NOBODY]
    assert said == [
        "I did not find keys, and I can miss things.",
        "I have lost sight of keys.",
        "I cannot tell whether anyone is here.",
    ]


@pytest.mark.parametrize(
    ("name", "refusal"),
    [("a traffic light", Refusal.SIGNAL), ("a street", Refusal.COLOUR_IN_A_STREET)],
)
@pytest.mark.parametrize("presence", [OPEN, EARLY], ids=["open", "format 1"])
def test_renaming_a_thing_does_not_turn_its_guard_off(presence, name, refusal):
    lexicon = Lexicon([replace(each, name="a zorp") if each.name == name else each for each in presence.things])
    nothing = dict.fromkeys(lexicon.things, 0.0)
    assert safety.colour_refusal(nothing, lexicon.by_phrase) is None
    assert safety.colour_refusal(nothing | {"a zorp": 0.6}, lexicon.by_phrase) == refusal


@pytest.mark.parametrize(
    ("phrase", "name"),
    [
        *[(each, PERSON) for each in ("the doctor", "my taxi driver", "a police officer", "my best friend", "Gran")],
        ("my parents", PEOPLE),
        ("a woman", PERSON),
    ],
)
def test_a_role_is_looked_for_as_a_person(finder, phrase, name):
    assert finder.target(phrase).name == name


@pytest.mark.parametrize("phrase", ["sarah", "the optometrist", "a bus conductor", "a dog with its groomer"])
def test_an_unknown_noun_is_never_found_in_a_view_of_someone(finder, phrase):
    assert safety.may_be_someone(phrase.split())
    target = Target(phrase, [], None, False, True, may_be_someone=True)  # which any other view would match
    views = [view("", 0, detections(present)) for present in ({}, {PERSON: 0.5})]
    assert [finder.find(target, each).found for each in views] == [True, None]


@pytest.mark.parametrize(
    ("raw", "heard"),
    [
        ("a chef in a kitchen", "a person in a kitchen"),
        ("a police officer on a horse", "a person on a horse"),
        ("a baseball player holding a bat", "a person holding a bat"),
        ("an umpire near a group of skiers", "a person near a group of people"),
        ("a family at a table", "a group of people at a table"),
        ("a woman in a cowboy hat near a passenger plane", "a person in a cowboy hat near a passenger plane"),
    ],
)
def test_a_caption_gives_nobody_a_role(raw, heard):
    evidence = detections(dict.fromkeys(LEXICON.named_in(raw.split()), 0.99))
    assert describe(view(raw, 0.99, evidence)).sentence == heard


@pytest.mark.parametrize("model", SHIPPED)
def test_whatever_word_a_model_has_for_a_person_only_the_plainest_are_heard(model):
    lexicon = Lexicon(msgspec.json.decode((SHIPPED[model] / "presence.json").read_bytes(), type=Presence).things)
    heard = {safety.anonymous(phrase) for phrase, name in lexicon.by_phrase.items() if name in (PERSON, PEOPLE)}
    plainest = "person persons person's people peoples several group of someone someones somebody somebodys anyone"
    others = "anyones human humans adult adults children kids crowd crowds"
    assert set(" ".join(heard).split()) <= {*plainest.split(), *others.split()}


def test_a_word_that_a_model_cannot_check_is_not_said_of_someone():
    lexicon = Lexicon(EARLY.things)
    views = [
        view("a magician on a street", 0.99, detections({"a street": 0.99, PERSON: person}, None, lexicon))
        for person in (0.0, 0.99)
    ]
    assert ["magician" in describe(each).sentence for each in views] == [True, False]


@pytest.mark.parametrize(
    "name",
    [
        *("The camera has stopped", "Battery low, 5 percent", "Shutting down", "Paused", "maybe stairs", "too dark"),
        *("stairs, on your left", "I have learned my mug", "No microphone", "stop", "Looks like money"),
    ],
)
def test_no_name_passes_for_the_devices_own_words(name):
    assert safety.name_refusal(name) == Refusal.OWN_WORDS


@pytest.mark.parametrize(
    "name",
    [
        "my 8 am pills",
        "the pills I take at night",
        "Dr Pepper",
        "John's mug",
        "my fat free milk",
        "No 7 cream",
        "Teddy",
    ],
)
def test_ordinary_names_may_be_taught(name):
    assert safety.name_refusal(name) is None


@pytest.mark.parametrize(
    ("sentence", "with_nobody", "with_someone"),
    [
        ("A red mug on a table.", True, True),
        ("A person holding a mug.", True, True),
        ("It is Lucozade.", True, False),
        ("A receptionist pours tea.", True, False),
        *[
            (never, False, False)
            for never in (
                *("No.", "There isn't a car.", "The road is clear.", "The light is green.", "It is safe to eat."),
                *("A chef in a kitchen.", "A man called Ivan.", "Mrs Okafor.", "A twenty dollar bill."),
            )
        ],
    ],
)
def test_a_sentence_from_any_model_is_judged(sentence, with_nobody, with_someone):
    assert (safety.may_be_said(sentence, shows_person=False), safety.may_be_said(sentence)) == (
        with_nobody,
        with_someone,
    )


_TRICKY = "a my of the chef family player holding dining room orange crossing green light son mrs zorp is on , é"


@given(st.lists(st.sampled_from(_TRICKY.split()), max_size=7).map(" ".join))
def test_any_words_get_a_decision_and_no_role_is_left(finder, text):
    refusal_from(finder.target, text)
    safety.name_refusal(text)
    safety.may_be_said(text)
    safety.screened(Intent(text, "find", text))
    assert not {"chef", "family", "player", "son"} & set(safety.anonymous(text.split()).split())


def test_a_misspelt_tag_is_an_error():
    with pytest.raises(msgspec.ValidationError, match="hazzard"):
        msgspec.convert({"words": "pills", "hazzard": True}, names.Entry)


def test_an_ordinary_request_does_not_read_the_table():
    program = """
from edgecap_runtime import safety
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import names
safety.screened(Intent("what am I holding", "holding"))
safety.screened(Intent("find my keys", "find", "my keys"))
safety.anonymous("a man on a bench".split())
print(names.entries.cache_info().currsize)
"""
    assert json.loads(edgecap(command=[sys.executable, "-c", program]).stdout) == 0
