"""Tells from its captions whether a photo shows an empty room. A model that has seen few of those invents people."""

from collections.abc import Iterable

from edgecap.data.things import mentioned
from edgecap.names import standard_lexicon
from edgecap_runtime.model.lexicon import PERSON
from edgecap_runtime.model.vocabulary import tokenise

_ROOMS = frozenset(
    """room kitchen bathroom restroom bedroom livingroom office hallway corridor lobby apartment toilet sink shower
    bathtub stove oven refrigerator fridge microwave counter cabinets couch sofa bed desk fireplace furniture
    """.split()  # noqa: SIM905
)
_PETS = frozenset(["cat", "cats", "kitten", "dog", "dogs", "puppy"])


def _words(captions: Iterable[str]) -> set[str]:
    return {word for caption in captions for word in tokenise(caption)}


def names_a_person(caption: str) -> bool:
    return PERSON in mentioned(standard_lexicon(), [caption])


def is_empty_room(captions: Iterable[str]) -> bool:
    captions = list(captions)
    words = _words(captions)
    return bool(words & _ROOMS) and not words & _PETS and not any(map(names_a_person, captions))
