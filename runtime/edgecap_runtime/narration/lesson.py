"""The few seconds of views from which the wearer teaches a thing."""

from dataclasses import dataclass, field

from edgecap_runtime.scene.observation import Observation
from edgecap_runtime.scene.own_things import Sample

INTERVAL_S = 0.3  # between its views
_SECONDS = 3.0


@dataclass
class Lesson:
    name: str
    samples: list[Sample] = field(default_factory=list)
    _started_at: float | None = None

    def add(self, observation: Observation) -> bool:
        """Returns whether the lesson is over."""
        if not (sample := observation.seen.sample):
            return False
        self._started_at = observation.frame_time if self._started_at is None else self._started_at
        if not (self.samples and self.samples[-1] is sample):  # a still view is given again and again
            self.samples.append(sample)
        return observation.frame_time - self._started_at >= _SECONDS
