"""Names the thing in a hand, from the whole view and a closer look together."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edgecap_runtime.language.en.thing_names import OFTEN_HELD, SELDOM_HELD
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.heads.presence import Detections
from edgecap_runtime.model.lexicon import MONEY, Lexicon

# These were chosen on head-camera frames outside the test set, whose held things are model-labelled.
_CLOSER_WEIGHT = 2 / 3  # the whole view has the rest: it tells a paintbrush from a pen by the paints beside it
_OFTEN_PRIOR = 10.0
_SELDOM_PRIOR = 0.1
_NAMED_FROM = 0.1  # a probability
_NARROWER_FROM = 0.6  # of its kind's


class _Tables(NamedTuple):
    """Each has an entry for each thing."""

    broader: np.ndarray  # the column of its broader name, or one past the last
    kind: np.ndarray  # the column of the name in `OFTEN_HELD` that it comes under, or else its own
    prior: Floats


def held_name(whole: Detections, closer: Detections) -> str | None:
    """For a hedged answer. None if no name stands out."""
    lexicon = whole.lexicon
    tables = _tables(lexicon)
    of_closer = _own_shares(closer, tables.broader) ** _CLOSER_WEIGHT
    of_whole = _own_shares(whole, tables.broader) ** (1 - _CLOSER_WEIGHT)
    shares = tables.prior * of_closer * of_whole
    by_kind = np.bincount(tables.kind, shares)
    kind = by_kind.argmax()
    if by_kind[kind] <= _NAMED_FROM * shares.sum():
        return None
    narrower = np.where(tables.kind == kind, shares, 0).argmax()
    name = list(lexicon.things)[narrower if shares[narrower] >= _NARROWER_FROM * by_kind[kind] else kind]
    return None if MONEY in lexicon.lineage(name) else name


def _own_shares(detections: Detections, broader: np.ndarray) -> Floats:
    """[things]: the probability that each is the subject, and not a narrower name."""
    shares = detections.subject
    of_narrower = np.bincount(broader, shares, minlength=len(shares) + 1)[:-1]
    return np.maximum(shares - of_narrower, 1e-7)


@lru_cache(1)
def _tables(lexicon: Lexicon) -> _Tables:
    count = len(lexicon.things)
    tables = _Tables(np.full(count, count), np.arange(count), np.ones(count, np.float32))
    for column, thing in enumerate(lexicon.things.values()):
        lineage = lexicon.lineage(thing.name)
        if len(lineage) > 1:
            tables.broader[column] = lexicon.columns[lineage[1]]
        if thing.place or thing.vague or lexicon.names_a_person([thing.name]):
            tables.prior[column] = 0
        elif kind := next((name for name in lineage if name in OFTEN_HELD), None):
            tables.prior[column] = _OFTEN_PRIOR
            if kind not in lexicon.broad:  # "fruit" tells the wearer nothing
                tables.kind[column] = lexicon.columns[kind]
        elif any(name in SELDOM_HELD for name in lineage):
            tables.prior[column] = _SELDOM_PRIOR
    return tables
