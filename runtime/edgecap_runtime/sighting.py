"""What the model made of a view, as the narrator needs it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edgecap_runtime.alignment.finding import Finding, Region
from edgecap_runtime.backends import Floats
from edgecap_runtime.judgement.description import Description


class Query(NamedTuple):
    """What is asked of a view, besides its description."""

    target: str | None = None
    detail: bool = False


@dataclass(frozen=True, eq=False)
class Seen:
    description: Description
    of_people: Description | None = None  # names them, if people are surely there
    chances: dict[str, float] = field(default_factory=dict)
    gist: Floats | None = None  # None for a model with no presence head
    query: Query = field(default_factory=Query)
    finding: Finding | None = None
    regions: tuple[Region, ...] = ()
    refusal: str = ""  # why the query has no answer

    def likeness(self, other: "Seen") -> float:
        """Near 1 for views of one scene, and near 0 for unrelated ones."""
        if self.gist is None or other.gist is None:
            return 1.0 if self.description == other.description else 0.5
        return float(np.dot(self.gist, other.gist))


@dataclass(frozen=True, eq=False)
class Sighting:
    seen: Seen
    frame_number: int  # the newest that it accounts for
    frame_time: float
    is_still: bool = False  # the view has not changed since the model looked
