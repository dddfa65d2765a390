"""The example wordings of examples.toml, from which the matcher learns."""

import itertools
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import get_args

import msgspec

from edgecap_runtime.intent import Action
from edgecap_runtime.language.en.grammar import plain

_FILE = Path(__file__).with_name("examples.toml")
_THINGS_EACH = 3  # for a wording with a gap, so that no action is learnt from the things that it names


@cache
def examples() -> dict[str, Action | None]:
    """By `plain` wording. None is for a sentence that is no request."""
    return dict(listed())


def listed() -> Iterator[tuple[str, Action | None]]:
    table = msgspec.toml.decode(_FILE.read_bytes())
    things = itertools.cycle(_items(table.pop("things")))
    actions: dict[str, Action | None] = {"none": None, **{action: action for action in get_args(Action)}}
    for name, listing in table.items():
        for wording in itertools.chain.from_iterable(map(_variants, _items(listing))):
            for thing in itertools.islice(things, _THINGS_EACH) if "{}" in wording else [""]:
                yield plain(wording.format(thing)), actions[name]


@cache
def words_of(action: Action | None) -> frozenset[str]:
    """All that its examples use."""
    return frozenset(word for wording, each in examples().items() if each == action for word in wording.split())


def _items(listing: str) -> list[str]:
    return re.split(r"\s*[|\n]\s*", listing.strip())


def _variants(item: str) -> Iterator[str]:
    return map(" ".join, itertools.product(*(word.split("/") for word in item.split())))
