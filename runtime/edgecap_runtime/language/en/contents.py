"""Names such as "a carton of oat milk", whose last words only a label can tell."""

import re
from functools import cache

from edgecap_runtime.language.en import names

# Eggs, tissues and matches have packs of their own shapes.
_FILLED = re.compile(r"(a (?:bottle|box|can|carton|jar|packet|tin|tub|tube)) of (?!eggs|tissues|matches|food)(.+)")
_SPELLINGS = {"yogurt": "yoghurt", "soy": "soya"}


@cache
def contents_of(name: str) -> tuple[str, ...]:
    """None for any other name, and for one that fine-tuning added, which is that of a pack known by its look."""
    found = _FILLED.fullmatch(name)
    return tuple(found[2].split()) if found and name in names.entries() else ()


def is_on_label(name: str, label: str) -> bool:
    """Whether the label tells of these contents, and of no variety of them: "Oat milk" is no carton of milk."""
    printed = _words_of(label)
    return set(contents_of(name)) <= printed and not _rivals(name) & printed


def as_far_as_label_allows(name: str, label: str) -> str:
    """The name, or a broader one if the label tells of something else."""
    printed = _words_of(label)
    found = _FILLED.fullmatch(name)
    if not found or not contents_of(name):
        return name
    *variety, _ = contents_of(name)
    lacks_variety = bool(printed) and not set(variety) <= printed
    if not lacks_variety and not _rivals(name) & printed:
        return name
    return as_far_as_label_allows(names.entries()[name].broader or found[1], label)


def _words_of(label: str) -> set[str]:
    return {_SPELLINGS.get(word, word) for word in re.findall(r"[^\W\d]+", label.casefold())}


@cache
def _rivals(name: str) -> frozenset[str]:
    """The words for what else such a pack may hold, other than a kind of these contents."""
    pack = name.partition(" of ")[0]
    others = [
        other
        for other, entry in names.entries().items()
        if other.startswith(f"{pack} of ") and name not in (other, entry.broader)
    ]
    return frozenset(word for other in others for word in contents_of(other)) - set(contents_of(name))
