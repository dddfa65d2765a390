"""Names the thing in a hand, from the whole view and a closer look together."""

from functools import lru_cache

import numpy as np

from edgecap_runtime.language.en.thing_names import SELDOM_HELD
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.heads.presence import Detections
from edgecap_runtime.model.lexicon import MONEY, Lexicon

# These were chosen on head-camera frames outside the test set, whose held things are model-labelled.
_CLOSER_WEIGHT = 2 / 3  # the whole view has the rest: it tells a paintbrush from a pen by the paints beside it
_SELDOM_PRIOR = 0.1
_NAMED_FROM = 0.15  # a probability


def held_name(whole: Detections, closer: Detections) -> str | None:
    """The narrowest name, if one stands out. It is for a hedged answer."""
    lexicon = whole.lexicon
    broader, prior = _tables(lexicon)
    shares = (
        prior * _own_shares(closer, broader) ** _CLOSER_WEIGHT * _own_shares(whole, broader) ** (1 - _CLOSER_WEIGHT)
    )
    name = list(lexicon.things)[shares.argmax()]
    is_clear = shares.max() > _NAMED_FROM * shares.sum()
    return name if is_clear and MONEY not in lexicon.lineage(name) else None


def _own_shares(detections: Detections, broader: np.ndarray) -> Floats:
    """[things]: the probability that each is the subject, and not a narrower name."""
    shares = detections.subject
    of_narrower = np.bincount(broader, shares, minlength=len(shares) + 1)[:-1]
    return np.maximum(shares - of_narrower, 1e-7)


@lru_cache(1)
def _tables(lexicon: Lexicon) -> tuple[np.ndarray, Floats]:
    """[things]: the column of each one's broader name, or one past the last; and how likely it is to be held."""
    things = lexicon.things.values()
    broader = [lexicon.columns.get(each.broader or "", len(things)) for each in things]
    prior = np.ones(len(things), np.float32)
    for column, thing in enumerate(things):
        if thing.place or thing.vague or lexicon.names_a_person([thing.name]):
            prior[column] = 0
        elif any(name in SELDOM_HELD for name in lexicon.lineage(thing.name)):
            prior[column] = _SELDOM_PRIOR
    return np.array(broader), prior
