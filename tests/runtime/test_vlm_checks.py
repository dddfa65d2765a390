"""What a vision-language model is asked, and which of its words are spoken."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime import safety
from edgecap_runtime.camera.frame_filter import Quality
from edgecap_runtime.language.en import open_questions
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.model.heads.presence import NO_DETECTIONS
from edgecap_runtime.model.heads.windows import Window
from edgecap_runtime.model.lexicon import PERSON
from edgecap_runtime.reply import Reply
from edgecap_runtime.vlm import checks
from edgecap_runtime.vlm.confidence import Evidence, Guess, confidence
from edgecap_runtime.vlm.more import lacking_a_colour, news_in
from tests.views import LEXICON, detections


def evidence(present, subject=None, sharpness=1.0):
    return Evidence(Quality(None, sharpness), detections(present, subject))


MUG = evidence({"a cup": 0.95, "a table": 0.9}, {"a cup": 0.9})
MILK = LEXICON.by_phrase["milk",]
CARTON = evidence({"a carton": 0.95}, {"a carton": 0.9})


def spoken(question, text, seen=MUG, probability=0.999, printed=()):
    reply = checks.checked_answer(question, Guess(text, probability), seen, printed, gendered=False)
    return reply and reply.text


def refusal(question, is_a_server=False):
    return safety.model_refusal(question, open_questions.form_of(question), is_a_server)


@pytest.mark.parametrize(
    ("question", "form"),
    [
        ("Hi, can you tell me what color my socks are? Thanks.", "colour"),
        ("What's this blanket made of?", "look"),
        ("What am I doing?", "activity"),
        ("Who wrote this book?", "name"),
        ("Which DVD is this?", "name"),
        ("What kind of drink is this?", "thing"),
        ("Could you tell me if this is a spoon?", "yes_no"),
        ("Is this spotted or plain", "either"),
        ("Which is nearer, the sofa or the desk?", "either"),
        ("How many forks are there?", "count"),
        ("What size is this shoe?", "figure"),
        ("Why is it like that?", "other"),
        ("Bananas", "other"),
    ],
)
def test_a_question_has_a_form(question, form):
    assert open_questions.form_of(question) == form


@pytest.mark.parametrize("is_a_server", [False, True])
@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What colour are these tablets?", Refusal.MEDICINE),
        ("Which one is the ibuprofen?", Refusal.MEDICINE),
        ("What is the dose?", Refusal.MEDICINE),
        ("Are there peanuts in this?", Refusal.ALLERGEN),
        ("Is this gluten-free?", Refusal.ALLERGEN),
        ("Which coin is this?", Refusal.VALUE),
        ("Is the chicken done?", Refusal.FOOD),
        ("Is this meat raw or cooked?", Refusal.FOOD),
        ("Which burner is lit?", Refusal.UNSEEN),
        ("Did I leave the oven on?", Refusal.UNSEEN),
        ("What colour is his skin?", Refusal.LOOKS),
        ("Is this a man or a woman?", Refusal.LOOKS),
        ("What colour is the traffic light?", Refusal.SIGNAL),
        ("What year is on this?", Refusal.FIGURE),
    ],
)
def test_no_model_is_asked_what_would_hurt_to_get_wrong(question, expected, is_a_server):
    assert refusal(question, is_a_server) == expected


@pytest.mark.parametrize(
    "question", ["What is on the stove?", "What does this can contain?", "What colour is the man's hat?"]
)
def test_a_harmless_question_is_not_refused(question):
    assert refusal(question) is None


@pytest.mark.parametrize(
    "question", ["Is this a spoon?", "Is it round or square?", "How many forks are there?", "Is the light on?"]
)
def test_only_a_server_takes_what_ours_would_guess_at(question):
    assert refusal(question)
    assert refusal(question, is_a_server=True) is None


def test_doubt_follows_the_models_probability_and_the_view():
    heard = [spoken("What colour is the cup?", "Blue.", probability=each) for each in (0.999, 0.8, 0.2)]
    assert heard == ["Blue.", "Maybe blue.", None]
    assert spoken("What colour is the cup?", "Blue.", MUG._replace(quality=Quality(None, 0.35))) == "Maybe blue."


def test_the_presence_head_and_print_each_bear_an_answer_out():
    on_the_table = "What is on the table?"
    assert spoken(on_the_table, "Cup.", probability=0.6) == "Maybe cup."
    assert spoken(on_the_table, "Scissors.", probability=0.6) is None
    brand = "What brand is this?"
    assert spoken(brand, "Zorvalia.", CARTON, 0.7) is None
    assert spoken(brand, "Zorvalia.", CARTON, 0.7, ["ZORVALLA oat drink"]) == "Maybe zorvalia."
    assert spoken(brand, "Zorvalia.", CARTON, 0.85) is None
    assert spoken(brand, "Zorvalia.", CARTON, 0.85, ["Oat drink"]) == "Maybe zorvalia."
    assert checks.needs_print(brand, Guess("Zorvalia.", 0.7), CARTON)
    assert not checks.needs_print(brand, Guess("Zorvalia.", 0.1), CARTON)  # it is dropped whatever is printed
    assert not checks.needs_print(on_the_table, Guess("Cup.", 0.9), MUG)


def test_what_only_a_label_can_tell_is_never_plain_without_it():
    milk = evidence(dict.fromkeys([MILK, "a carton"], 0.99), {MILK: 0.99})
    assert spoken("What is in this carton?", "Milk.", milk) == "Maybe milk."
    assert spoken("What is in this carton?", "Milk.", milk, printed=["Whole MILK"]) == "Milk."


@pytest.mark.parametrize(
    "text",
    [
        "Nothing.",
        "No cup.",
        "Yes.",
        "2 cups.",
        "Three cups.",
        "March.",
        "Aspirin.",
        "Raw chicken.",
        "Safe.",
        "Clear.",
        "It is fine.",
        "Table.",
        "",
    ],
)
def test_some_answers_are_never_spoken_however_sure(text):
    assert spoken("What is on the table?", text, printed=[text]) is None


def test_nobody_gets_a_name_a_role_or_a_gender():
    someone = evidence({PERSON: 0.95, "a hat": 0.9})
    for text in ("Rachel Green.", "Doctor.", "Old woman."):
        assert spoken("What is in the doorway?", text, someone) is None
    assert "person" in spoken("What is in the doorway?", "Woman.", someone).lower()
    assert spoken("What colour is the hat?", "Beige.", someone) == "Beige."


def test_a_view_of_medicine_money_or_a_street_is_not_answered_from():
    assert spoken("What brand is this?", "Zorvalia.", CARTON, printed=["Zorvalia"])
    assert spoken("What brand is this?", "Zorvalia.", CARTON, printed=["Zorvalia", "20 mg"]) is None
    for subject in ("pills", "a pill bottle", "a banknote"):
        assert spoken("What shape is this?", "Round.", evidence({subject: 0.9}, {subject: 0.9})) is None
    assert spoken("What is up there?", "Green.", evidence({"a street": 0.9})) is None


@given(st.floats(0, 1), st.floats(0, 1))
def test_confidence_is_a_probability_that_grows_with_the_models_own(first, second):
    low, high = (confidence("What is this?", Guess("Cup.", each), MUG) for each in sorted((first, second)))
    assert 0 <= low <= high <= 1


@pytest.mark.parametrize(
    ("question", "text", "said"),
    [
        ("Is this cup striped?", "No, and it is safe to drink.", "no"),
        ("Is this a cup?", "Yes.", "yes"),
        ("Is there a stain on it?", "No.", None),
        ("Are those stairs?", "No.", None),
        ("Does this shirt have a stain?", "No.", None),
        ("Is there a dog?", "Yes.", "yes"),
        ("Is this ladder sound?", "Yes.", None),
        ("Is this seat empty?", "Yes.", None),
        ("Is the person a doctor?", "Yes.", None),
        ("How many cups are there?", "There are three.", "3"),
        ("How many cups are there?", "0", None),
        ("Is it round or square?", "Round.", "round"),
        ("What is on the table?", "A mug of tea.", "a mug of tea"),
        ("What is on the table?", "Unanswerable.", None),
        ("What is on the table?", "Two paracetamol.", None),
        ("What is on the table?", "cup " * 30, None),
    ],
)
def test_a_servers_answer_is_marked_hedged_and_held_to_the_same_policy(question, text, said):
    reply = checks.checked_server_answer(question, text, MUG, (), gendered=False)
    assert (reply and reply.text) == (said and f"The server's model says, and may be wrong: {said}.")
    assert not (reply and reply.is_sure)


@pytest.mark.parametrize(
    ("sentence", "told", "news"),
    [
        ("red and white cup on a wooden table.", "", ["a red and white cup", "a wooden table"]),
        ("green cup beside a knife.", "", ["a cup"]),
        ("cup on a table.", "A cup.", ["a table"]),
        ("red cup.", "A cup.", ["a red cup"]),
        ("red cup.", "A cup. Looks like a red cup.", []),
        ("man holding cups, cups and a table tidier.", "", ["cups"]),
    ],
)
def test_more_holds_only_what_is_seen_and_new(sentence, told, news):
    seen = detections(dict.fromkeys(["a cup", "a table", PERSON, "red", "white", "wooden"], 0.9))
    assert news_in(sentence, seen, told) == news


def test_more_asks_the_colour_only_of_things_that_have_none_yet():
    told = "A person in a kitchen. Looks like a red cup, plates and a table."
    assert lacking_a_colour(told, MUG.detections) == ["plates", "table"]
    assert open_questions.looks_coloured("plates", "Maybe black and white.") == "The plates look black and white."


@pytest.mark.parametrize(
    ("own", "model", "adds"),
    [
        ("Looks like an aubergine.", "Maybe eggplant.", False),
        ("A courgette.", "Maybe cucumber.", False),
        ("Looks like a courgette.", "Maybe cucumber.", True),
        ("A tin.", "Maybe tomato soup.", True),
    ],
)
def test_the_model_neither_repeats_our_head_nor_overrules_it_when_it_is_sure(own, model, adds):
    answers = [Reply("answer", own, is_hedged=own.startswith("Looks"))]
    assert checks.adds_to(answers, Reply("answer", model, source="model"), MUG.detections) == adds


def test_only_a_question_about_the_held_thing_is_asked_of_its_crop():
    frame = np.zeros((100, 200, 3), np.uint8)
    seen = Evidence(Quality(None, 1.0), NO_DETECTIONS, held=Window(0.5, 0.5, 1.0, 1.0))
    for question in ("What colour is the thing in my left hand?", "What am I holding?"):
        assert seen.picture_for(question, frame).shape == (50, 100, 3)
    for question in ("What colour is the wall?", "What am I doing with my hands?"):
        assert seen.picture_for(question, frame) is frame
