"""What the model made of a view, as the narrator needs it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edgecap_runtime.intent import Question
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.heads.presence import Side
from edgecap_runtime.model.heads.windows import Window
from edgecap_runtime.scene.describe import Description
from edgecap_runtime.scene.own_things import Sample

FOUND_FROM, _PLAIN_FROM = 0.8, 0.9
UNRELATED = 0.45  # similarities are scaled so that 99% of pairs of different photos stay under this


@dataclass(frozen=True)
class Finding:
    name: str  # of what was looked for, as it may be spoken
    score: float = 0.0  # from 0 to 1
    where: Side | None = None  # None for a place, which is all around
    box: Window | None = None
    thing: str | None = None  # the main one, if the presence head knows it
    is_hazard: bool = True  # unless the thing is known to be harmless and the view was usable
    instead: "Finding | None" = None  # for a taught thing that was not recognised: one of its kind that is in view

    @property
    def found(self) -> bool | None:
        """None for "I cannot tell". False is only for a harmless thing, which may still have been missed."""
        if self.score >= FOUND_FROM:
            return True
        return None if self.is_hazard else False

    @property
    def is_sure(self) -> bool:
        return self.score >= _PLAIN_FROM


@dataclass(frozen=True)
class Region:
    text: str  # as it may be spoken
    where: Side
    box: Window


class Query(NamedTuple):
    """What is asked of a view, besides its description."""

    target: str | None = None
    detail: bool = False
    question: Question | None = None
    sample: bool = False  # for teaching


@dataclass(frozen=True, eq=False)
class Seen:
    description: Description
    of_people: Description | None = None  # names them, if people are surely there
    probabilities: dict[str, float] = field(default_factory=dict)  # of the things that may be there
    embedding: Floats | None = None  # None for a model with no presence head
    query: Query = field(default_factory=Query)
    finding: Finding | None = None
    regions: tuple[Region, ...] = ()
    refusal: str = ""  # why the query has no answer
    unrelated: float = UNRELATED  # the model's own
    is_pending: bool = False  # the query's target is not ready yet
    is_text: bool = False  # mostly
    answer: str = ""  # to the query's question
    wants_label: bool = False  # whether the largest words of the thing's label should follow that
    sample: Sample | None = None

    def similarity(self, other: "Seen") -> float:
        """Near 1 for views of one scene, and near 0 for unrelated ones."""
        if self.embedding is None or other.embedding is None:
            return 1.0 if self.description == other.description else 0.5
        return float(np.interp(self.embedding @ other.embedding, (-1, 0, self.unrelated, 1), (-1, 0, UNRELATED, 1)))


@dataclass(frozen=True, eq=False)
class Observation:
    seen: Seen
    frame_number: int  # the newest that it accounts for
    frame_time: float
    is_still: bool = False  # the view has not changed since the model looked
