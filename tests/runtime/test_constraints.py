"""Whatever the decoder would like to say in the shipped models' words, the wearer hears only what one frame shows.

The lists of words here are not the runtime's own, so that a word which drops out of those is noticed.
"""

import itertools
import json
import random
import re
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgecap.weights import SHIPPED
from edgecap_runtime import Finder
from edgecap_runtime.language.en.spelling import spell
from edgecap_runtime.language.en.words import DANGLING_WORDS
from edgecap_runtime.model.backends import Step
from edgecap_runtime.model.bundle import Presence
from edgecap_runtime.model.constraints import Constraints
from edgecap_runtime.model.heads.presence import Coverage
from edgecap_runtime.model.lexicon import PEOPLE, PERSON, Lexicon
from edgecap_runtime.model.steering import BANNED_BIAS, ban_spent, spend
from edgecap_runtime.model.vocabulary import END, SPECIAL_TOKENS, Vocabulary
from tests.helpers import CHECKOUT
from tests.views import LEXICON, MODIFIERS, detections


def words_of(text):
    return set(text.split())


MOTION = words_of("driving drives parked moving stopped traveling travels passing going running runs walking flying")
POSTURE = words_of("sitting sits seated standing stands laying lying sleeping jumping posing")
GENDERED = words_of("man woman men women boy girl boys girls lady guy he she his her male female")
PEOPLE_WORDS = GENDERED | words_of("person people child children kid kids baby player skier crowd family someone")
SIGNALS, SIGNAL_COLOURS = words_of("light lights signal stoplight"), words_of("red green yellow orange")
ALL_CLEAR = words_of("clear empty safe no without deserted")
TROUBLE = sorted(MOTION | POSTURE | PEOPLE_WORDS | SIGNALS | SIGNAL_COLOURS | ALL_CLEAR | {"photo", "picture", "image"})
LINKS = ["on", "in", "with", "and", "of", "near", "next to", "in front of", "that has", "is", "down", "holding"]
EARLY = msgspec.json.decode((CHECKOUT / "tests/fixtures/format-1/shipped-presence.json").read_bytes(), type=Presence)
MODELS = {
    "siglip2-base": ("siglip2-base", LEXICON, True),
    "se-resnet50": ("se-resnet50", LEXICON, True),
    "dinov2-small": ("dinov2-small", LEXICON, True),
    "format 1": ("se-resnet50", Lexicon(EARLY.things), False),
}


class Model:
    def __init__(self, name, lexicon, is_open):
        self.lexicon, self.is_open = lexicon, is_open
        self.vocabulary = Vocabulary(json.loads((SHIPPED[name] / "vocabulary.json").read_bytes()))
        self.constraints = Constraints(lexicon, self.vocabulary, is_open)
        self.words = self.vocabulary.words[len(SPECIAL_TOKENS) :]
        self.nouns = sorted(map(" ".join, filter(set(self.words).issuperset, lexicon.by_phrase)))
        everything = dict.fromkeys(lexicon.things, 0.99)
        self.evidence = {has_person: detections(everything, None, lexicon) for has_person in (True, False)}
        # The row of a child or a crowd may fire where the check on people does not.
        self.evidence[False].by_column[list(lexicon.things).index(PERSON)] = 0.5


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return Model(*MODELS[request.param])


def draw_sentence(draw, model):
    """Shaped like a caption, and full of what must not be heard."""
    nouns = draw.sample(model.nouns, 3) + draw.sample(["traffic light", "street", "man", "building", "airport"], 2)
    parts = []
    for _ in range(draw.randint(1, 3)):
        extra = draw.choice([[""], [""], MODIFIERS, TROUBLE, model.words])
        parts += [draw.choice(["a", "an", "the"]), draw.choice(extra), draw.choice(nouns), draw.choice(LINKS)]
    return " ".join([*parts[:-1], draw.choice(draw.choice([[""], [""], [""], TROUBLE, LINKS]))]).split()


def assert_fit_to_hear(words, model, has_person):
    heard = spell(words).split()
    spans = list(model.lexicon.spans(words))
    in_a_name = {index for start, end, _ in spans if end - start > 1 for index in range(start, end)}  # "walking stick"
    loose = {word for index, word in enumerate(heard) if index not in in_a_name}
    assert not loose & (MOTION | POSTURE | ALL_CLEAR | GENDERED), heard
    assert not re.search(r"\b(photo|picture|image) of\b", " ".join(heard)), heard
    assert not (SIGNALS & set(heard) and SIGNAL_COLOURS & set(heard)), heard
    assert has_person or not loose & PEOPLE_WORDS, heard
    nouns = [" ".join(heard[start:end]) for start, end, _ in spans]
    assert len(set(nouns)) == len(nouns), heard
    assert heard[-1] not in DANGLING_WORDS, heard
    for article, word in itertools.pairwise(heard):
        assert not (article == "a" and re.match("a|e(?!u)|i|o(?!ne)|um", word)), heard
        assert not (article == "an" and re.match("[^aeiouh]", word)), heard


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.booleans())
def test_any_sentence_that_is_allowed_is_fit_to_hear(model, seed, has_person):
    draw = random.Random(seed)
    sentences = [draw_sentence(draw, model) for _ in range(200)]
    whole = [words for words in sentences if words[-1] not in DANGLING_WORDS]  # the search offers no others
    allowed = [words for words in whole if model.constraints.allows(words, model.evidence[has_person])]
    assert len(allowed) > 5
    for words in allowed:
        assert_fit_to_hear(words, model, has_person)


class Reciter:
    """A language model that knows a few sentences, in the order in which it likes them."""

    def __init__(self, sentences, vocabulary, gap):
        self.gap = gap  # in nats, between one sentence and the next
        self.sentences = [(*vocabulary.ids(" ".join(each)), END) for each in sentences]
        self.restart()

    def restart(self):
        self.beams, self.scores = [()], np.zeros(1)

    def set_logit_bias(self, bias):
        self.bias = bias

    def log_probs(self, prefix):
        logits = np.full(len(self.bias), -24.0 * self.gap)
        for rank, ids in reversed(list(enumerate(self.sentences))):
            if ids[: len(prefix)] == prefix:
                logits[ids[len(prefix)]] = -self.gap * rank
        return logits - np.logaddexp.reduce(logits)

    def step(self, width):
        totals = self.scores[:, None] + np.stack([self.log_probs(prefix) for prefix in self.beams])
        ends = totals[:, END].tolist()
        totals += self.bias
        totals[:, : len(SPECIAL_TOKENS)] = -np.inf
        parents, words = np.divmod(np.argsort(-totals, axis=None, kind="stable")[:width], len(self.bias))
        self.scores = totals[parents, words]
        self.beams = [(*self.beams[parent], word) for parent, word in zip(parents, words.tolist(), strict=True)]
        return Step(words.tolist(), parents.tolist(), self.scores.tolist(), ends, np.zeros((len(ends), 1)))


def search(sentences, model, evidence, gap=0.5):
    found = model.constraints.search(Reciter(sentences, model.vocabulary, gap), evidence, 3)
    return [model.vocabulary.words[each] for each in found.words]


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.booleans())
def test_whatever_the_search_finds_is_fit_to_hear(model, seed, has_person):
    draw = random.Random(seed)
    if words := search([draw_sentence(draw, model) for _ in range(6)], model, model.evidence[has_person]):
        assert_fit_to_hear(words, model, has_person)


@pytest.mark.parametrize(
    ("liked", "heard"),
    [
        ("a car driving down a street, a car on a street", "a car on a street"),
        ("a man in a kitchen, a sink in a kitchen", "a sink in a kitchen"),
        ("a dog in a kitchen, a sink in a kitchen", "a sink in a kitchen"),
        ("a black and white photo of a car, a car on a street", "a car on a street"),
        ("a empty street, a street with a car", "a street with a car"),
        ("a airplane on a street", "an airplane on a street"),
    ],
)
def test_the_search_turns_to_the_best_sentence_that_the_view_supports(model, liked, heard):
    named = model.lexicon.named_in(["car", "street", "sink", "kitchen", "airplane"])
    evidence = detections(dict.fromkeys(named, 0.99), None, model.lexicon)
    assert spell(search([each.split() for each in liked.split(", ")], model, evidence)) == heard


def test_a_word_that_leads_every_beam_astray_is_left_out_of_a_second_search():
    model = Model(*MODELS["siglip2-base"])
    evidence = detections(dict.fromkeys([PERSON, "a chopping board", "a pizza", "a cake", "bread", "a table"], 0.99))
    liked = [f"a man cutting {each} on a table".split() for each in ("pizza", "cake", "bread")]
    assert " ".join(search([*liked, *liked, ["a", "man", "at", "a", "table"]], model, evidence)) == "a man at a table"


def test_a_decoder_that_has_lost_its_way_is_not_followed(model):
    evidence = detections(dict.fromkeys(model.lexicon.named_in(["car", "street", "sink"]), 0.99), None, model.lexicon)
    liked = [each.split() for each in ("a car parked", "a car on standing", "a car on a dog", "a car on a sink")]
    assert search(liked, model, evidence) == liked[-1]
    assert search(liked, model, evidence, gap=4) == ["a", "car"]


def test_a_word_rules_out_itself_and_its_synonyms_while_its_beam_leads():
    model = Model(*MODELS["siglip2-base"])
    groups, size = model.constraints._groups, len(model.vocabulary)
    spent = np.zeros((1, size), bool)

    def banned_after(parents, text):
        nonlocal spent
        spent = spend(groups, spent[parents], groups[model.vocabulary.ids(text)])
        bias = ban_spent(np.zeros(size, np.float32), groups, spent)
        return {model.vocabulary.words[each] for each in np.flatnonzero(bias == BANNED_BIAS)}

    assert banned_after([0, 0], "a the") == set()
    assert {"couch", "sofa"} <= banned_after([0, 1], "sofa posing") <= {"couch", "couches", "sofa", "sofas", "loveseat"}
    assert banned_after([1, 0], "on on") == {"posing"}


@pytest.mark.parametrize(
    "sentence",
    [
        "a group of a sink",
        "a room with lots of furniture",
        "a car parked on a street",
        "a cat sitting on a couch",
        "a picture of a dog",
        "a building that has a building",
        "a building with a building",
        "a man and a woman",
        "a green traffic light on a street",
        "a red bus at a traffic light",
        "a green man",
        "a clear road",
        "a street with no cars",
        "a man and his dog",
        "a dog in front of a red",
        "a dog on a",
    ],
)
def test_these_are_ruled_out_even_with_everything_in_view(model, sentence):
    assert not model.constraints.allows(sentence.split(), model.evidence[True])


@pytest.mark.parametrize(
    "sentence", ["a red bus on a street", "a hot dog on a table", "a group of people in a kitchen"]
)
def test_these_are_allowed_only_with_their_things_in_view(model, sentence):
    assert model.constraints.allows(sentence.split(), model.evidence[True])
    assert not model.constraints.allows(sentence.split(), detections({PEOPLE: 0.99}, None, model.lexicon))


def test_only_what_can_be_counted_takes_an_indefinite_article():
    model = Model(*MODELS["siglip2-base"])
    nouns = ["an apple", "a cloth", "a man skiing", "a clothing", "a luggage", "a water"]
    assert [each for each in nouns if model.constraints.allows(each.split(), model.evidence[True])] == nouns[:3]


def test_with_an_open_vocabulary_no_word_passes_because_a_list_lacks_it(model):
    assert model.constraints.allows(["a", "zorp", "on", "a", "street"], model.evidence[True]) != model.is_open


@pytest.mark.parametrize(
    ("raw", "heard"),
    [
        ("a airport", "an airport"),
        ("an woman with a umbrella and an uniform", "a person with an umbrella and a uniform"),
        ("a group of girls in a mans office", "a group of people in a person's office"),
        ("a manhole by a hershey bar", "a manhole by a hershey bar"),
    ],
)
def test_gender_goes_and_the_articles_fit(raw, heard):
    assert spell(raw.split()) == heard


def test_a_model_of_format_1_still_looks_for_every_class_of_its_boxes():
    model = SimpleNamespace(presence=EARLY)
    finder = Finder(SimpleNamespace(model=model, lexicon=Lexicon(EARLY.things), coverage=Coverage.CLOSED))
    boxed = [thing for thing in EARLY.things if thing.box]
    assert [finder.target(thing.box).things for thing in boxed] == [[thing.name] for thing in boxed]
