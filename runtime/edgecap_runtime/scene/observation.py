"""What the model made of a view, as the narrator needs it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.heads.presence import Side
from edgecap_runtime.model.heads.windows import Window
from edgecap_runtime.scene.describe import Description

FOUND_FROM = 0.8
_PLAIN_FROM = 0.9
LINGERING = 0.4  # the score from which a thing that was found has not gone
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
    is_look_alike: bool = False  # for a taught thing: what is in view looks like it, but bears other words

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
class Pending:
    """In place of a finding, while the target is being made ready."""


@dataclass(frozen=True)
class Region:
    text: str  # as it may be spoken
    where: Side
    box: Window
    is_sure: bool = True


@dataclass(frozen=True, eq=False)
class Job:
    """A request's work on one view. No two are equal, so asking the same thing again takes a fresh look."""

    function: Callable[[Any, Any], object]  # of the `Answers` and the `View`
    looks_closely: bool = False  # so that the view must hold the camera's full frame


class Query(NamedTuple):
    """What is asked of a view, besides its description."""

    target: str | None = None  # of the search that goes on
    may_download: bool = True  # to make that target ready
    job: Job | None = None

    @property
    def looks_closely(self) -> bool:
        """Otherwise the model's process is sent only the encoder's square, which is a fortieth of a 1080p frame."""
        return self.target is not None or (self.job is not None and self.job.looks_closely)


@dataclass(frozen=True, eq=False)
class Seen:
    description: Description
    of_people: Description | None = None  # names them, if people are surely there
    probabilities: dict[str, float] = field(default_factory=dict)  # of the things that may be there
    embedding: Floats | None = None  # None for a model with no presence head
    unrelated: float = UNRELATED  # the model's own
    is_text: bool = False  # mostly
    query: Query = field(default_factory=Query)
    finding: Finding | Pending | PhraseError | None = None  # for the query's target
    is_searching: bool = False  # whether parts of this same view are yet to be searched for it
    is_reading: bool = False  # whether a taught thing's label is yet to be read, from a full frame
    names_own: bool = False  # whether the description is of a taught thing
    result: object = None  # what the query's job gave, or the PhraseError that it raised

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
