"""Tells the wearer when the target of `find` comes into view, where it is, and that the search goes on."""

import math
from collections.abc import Sequence

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.language.en import messages
from edgecap_runtime.scene.observation import LINGERING, Finding, Observation
from edgecap_runtime.utterance import Utterance

_SURER_FROM = 0.97  # a finding's score
_SETTLE_S = 0.15  # for which a find must hold before it is told
_MOVED_S = 0.8  # likewise for another side
_LOST_S = 2.0  # with no sign of the thing
_FADED_S = 8.0  # with signs of it, but no find
_STILL_LOOKING_S = 15.0


class TargetTracker:
    def __init__(self, targets: Sequence[str], start: bool) -> None:
        self._targets = targets
        self._index = 0 if start else len(targets)
        self._asked: str | None = None  # in a request, which goes ahead of the settings' targets
        self.reset()

    @property
    def target(self) -> str | None:
        return self._asked or (self._targets[self._index] if self._index < len(self._targets) else None)

    def look_for(self, phrase: str | None) -> None:
        self._asked = phrase
        self._index = len(self._targets)
        self.reset()

    def next_target(self) -> Utterance | None:
        """On to the next target, and after the last to none. A target is named once the model has accepted it."""
        if self._asked:
            self.look_for(None)
            return messages.NOT_LOOKING
        self._index = (self._index + 1) % (len(self._targets) + 1)
        self.reset()
        if self.target is None:
            return messages.NOT_LOOKING if self._targets else messages.NO_TARGETS
        return None

    def reset(self) -> None:
        self._announced: Finding | None = None
        self._pending: tuple[Finding, float] | None = None
        self._found_at = self._in_view_at = self._spoke_at = -math.inf
        self._is_refused = False

    @property
    def query_target(self) -> str | None:
        return None if self._is_refused else self.target

    @property
    def is_about_to_announce(self) -> bool:
        return self._pending is not None and self._announced is None

    def on_observation(self, observation: Observation, may_start: bool, may_cut_in: bool) -> Utterance | None:
        """Only a find may cut in on a caption. The rest waits for silence."""
        seen = observation.seen
        now = observation.frame_time
        if not self.query_target or seen.query.target != self.target:
            return None
        if isinstance(seen.finding, PhraseError):
            return self._refuse(seen.finding) if may_start or may_cut_in else None
        if not isinstance(seen.finding, Finding):
            return None
        finding = seen.finding.instead or seen.finding
        is_unusable = seen.description.flaw is not None
        if finding.found or is_unusable:  # a blurred view is no sign that the thing has gone, and has its own hint
            self._found_at = now
        if finding.score >= LINGERING or is_unusable:
            self._in_view_at = now
        said = None
        if self._has_changed(finding, observation) and (may_start or may_cut_in):
            self._announced = finding
            self._pending = None
            said = messages.found(finding.name, finding.where, finding.is_sure, now)
        elif not may_start or self.is_about_to_announce:
            return None
        elif self._announced and (now - self._in_view_at > _LOST_S or now - self._found_at > _FADED_S):
            said = messages.lost(self._announced.name, finding.is_hazard)
            self._announced = None
        elif self._spoke_at == -math.inf:
            said = messages.looking(finding.name, still=False)
        elif not self._announced and not is_unusable and now - self._spoke_at >= _STILL_LOOKING_S:
            said = messages.looking(finding.name, still=True)
        if said:
            self._spoke_at = now
        return said

    def _refuse(self, refusal: PhraseError) -> Utterance:
        self._is_refused = True
        self._asked = None
        return Utterance("answer", refusal.cause)

    def _has_changed(self, finding: Finding, observation: Observation) -> bool:
        told = self._announced
        is_surer = told is not None and not told.is_sure and finding.score >= _SURER_FROM
        if not finding.found or (told and (told.name, told.where) == (finding.name, finding.where) and not is_surer):
            self._pending = None
            return False
        if self._pending is None or (self._announced and self._pending[0].where != finding.where):
            self._pending = finding, observation.frame_time
        held_s = observation.frame_time - self._pending[1]
        is_first_answer = self._asked is not None and self._spoke_at == -math.inf  # the wearer is waiting for it
        return held_s >= _MOVED_S if told else observation.is_still or is_first_answer or held_s >= _SETTLE_S
