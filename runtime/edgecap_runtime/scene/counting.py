"""How many people a view shows. An ordinal regression on its embedding gives the count's probabilities.

recipes/wearer/people_counts.py fits it. A 7x7 map cannot count, since neighbours share its cells.
"""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from safetensors.numpy import load_file

from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.heads.presence import PERSON_FROM, Coverage
from edgecap_runtime.model.lexicon import PEOPLE, PERSON

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View

WEIGHTS = Path(__file__).with_name("counting.safetensors")
MOST_COUNTED = 3
_EMBEDDING_WIDTH = 768  # of SigLIP 2's space
_EMBEDDING_GAIN = 10  # so that one penalty suits its weights and those of the logits
_SURE_FROM = 0.8


class Count(NamedTuple):
    number: int | None  # None for several, which is three or more
    is_sure: bool


def count_people(view: "View") -> Count | None:
    """None if it is in doubt that anyone is in view, or if the model's embedding is not in SigLIP 2's space."""
    detections = view.detections
    if view.quality.flaw or detections.probability(PERSON) < PERSON_FROM:
        return None
    if detections.coverage is not Coverage.OPEN or len(detections.embedding) != _EMBEDDING_WIDTH:
        return None
    logits = _weights()[weights_key(view)] @ np.append(1, signals_of(view))  # of more than one, two and three
    more_than = np.minimum.accumulate([1, *(1 / (1 + np.exp(-logits)))])
    shares = -np.diff(more_than, append=0)  # of one, two, three and more
    number = int(shares.argmax()) + 1
    if number > MOST_COUNTED:
        return Count(None, bool(more_than[MOST_COUNTED - 1] >= _SURE_FROM))
    return Count(number, bool(shares.max() >= _SURE_FROM))


def signals_of(view: "View") -> Floats:
    detections = view.detections
    probabilities = np.clip([detections.probability(PERSON), detections.probability(PEOPLE)], 1e-4, 1 - 1e-4)
    logits = np.log(probabilities / (1 - probabilities))
    return np.append(logits, _EMBEDDING_GAIN * detections.embedding).astype(np.float32)


def weights_key(view: "View") -> str:
    """An embedding that was distilled from SigLIP 2's has kept less of the count, and has weights of its own."""
    return "siglip" if view.features.shape[1] == _EMBEDDING_WIDTH else "distilled"


@cache
def _weights() -> dict[str, Floats]:
    return {key: each.astype(np.float32) for key, each in load_file(WEIGHTS).items()}
