"""The table of names."""

from collections import Counter

import numpy as np
import pytest

from edgecap.names import name_vectors, standard_lexicon
from edgecap_runtime.language.en.spelling import indefinite_article
from edgecap_runtime.model.lexicon import OWN_BODY, PERSON
from edgecap_runtime.model.vocabulary import tokenise

LEXICON = standard_lexicon()
THINGS = LEXICON.things


def test_it_is_large_and_every_name_that_it_refers_to_is_in_it():
    assert len(THINGS) >= 1500
    assert {name for thing in THINGS.values() for name in (thing.broader, *thing.shown_by) if name} <= THINGS.keys()


def test_no_name_is_a_kind_of_itself_or_proves_itself():
    for name, thing in THINGS.items():  # a cycle would recurse without end
        assert name not in LEXICON.lineage(name)[1:]
        assert LEXICON.with_implied([name]).isdisjoint(thing.shown_by), name


def test_a_phrase_names_one_thing_and_is_written_as_captions_are_tokenised():
    phrases = Counter(phrase for thing in THINGS.values() for phrase in thing.phrases)
    assert [phrase for phrase, count in phrases.items() if count > 1] == []
    assert [phrase for phrase in phrases if tokenise(phrase) != phrase.split()] == []


def test_a_spoken_name_is_understood_as_itself_and_has_the_right_article():
    assert [name for name in THINGS if LEXICON.named_in(tokenise(name)) != [name]] == []
    spelled = {name: name.split() for name in THINGS if name.startswith(("a ", "an ")) and name.islower()}
    assert [name for name, (article, word, *_) in spelled.items() if article != indefinite_article(word)] == []


def test_each_name_has_a_unit_vector_of_its_own_near_those_of_its_kin():
    vectors = name_vectors()
    table = np.stack([vectors[name] for name in THINGS])
    assert np.linalg.norm(table, axis=1) == pytest.approx(1, abs=0.05)  # adapting them to photos moves them a little
    assert len({row.tobytes() for row in table}) == len(THINGS)
    typical = table @ table.mean(axis=0)
    nearer = [
        vectors[name] @ vectors[each.broader] > typical[row]
        for row, (name, each) in enumerate(THINGS.items())
        if each.broader
    ]
    assert np.mean(nearer) > 0.9  # as it would not be, were the rows out of step with the names


def test_neither_the_wearers_body_nor_clothes_are_a_person():
    clothes = [name for name in THINGS if "clothes" in LEXICON.lineage(name)]
    assert clothes
    assert PERSON not in LEXICON.with_implied([*OWN_BODY, *clothes])


def test_nothing_intimate_is_named():
    words = {word for name in THINGS for word in tokenise(name)}
    assert not words & {"naked", "nude", "underwear", "knickers", "panties", "bra", "lingerie", "condom", "tampon"}


@pytest.mark.parametrize(
    ("sentence", "names"),
    [
        ("a hot dog on top of a rug", ["a hot dog", "a rug"]),
        ("an orange cat and an orange", ["a cat", "oranges"]),
        ("a woman with a carton of oat milk", [PERSON, "a carton of oat milk"]),
    ],
)
def test_the_longest_phrase_wins(sentence, names):
    assert LEXICON.named_in(sentence.split()) == names


def test_a_pepper_is_the_vegetable():
    assert LEXICON.named_in(["a", "pepper", "and", "a", "pepper", "mill"]) == ["a bell pepper", "a pepper mill"]
