"""What is said unasked: news of the scene, and hints when the view is unusable."""

import math

from edgecap_runtime import messages
from edgecap_runtime.messages import Utterance
from edgecap_runtime.narration.recap import Recap
from edgecap_runtime.narration.scene_changes import SceneChangeDetector, Verbosity, is_gone
from edgecap_runtime.scene.describe import Description
from edgecap_runtime.scene.observation import Observation, Seen

_HINT_AFTER_S, _BLUR_HINT_AFTER_S = 1.0, 2.0  # a camera takes a moment to adjust, and every step blurs a frame
_MENDED_S = 3.0  # a flaw that returns sooner is the same one
_CUT_AFTER_S = 0.3


class CaptionScheduler:
    def __init__(self, repeat_after_s: float) -> None:
        self._changes, self._repeat_after_s = SceneChangeDetector(repeat_after_s), repeat_after_s
        self.recap = Recap()
        self._flawed_since: float | None = None
        self._hinted: dict[str | None, float] = {}  # when the flaw of each hint given was last in view
        self._saying: tuple[Seen, Description] | None = None
        self._gone_since: float | None = None
        self._ended_at = -math.inf

    def forget(self) -> None:
        """The wearer needs the scene again, even if it is the same."""
        self._changes.forget()
        self._hinted.clear()
        self._flawed_since = None

    @property
    def is_speaking(self) -> bool:
        return self._saying is not None

    def fell_silent(self, now: float) -> None:
        """Call whenever no caption is being spoken."""
        if self._saying:
            self._saying, self._gone_since, self._ended_at = None, None, now

    def give_way(self, observation: Observation) -> None:
        """To a find, which has cut in or taken this turn."""
        if self._saying:
            self._changes.unsay(*self._saying)
            self.fell_silent(observation.frame_time)
        if (finding := observation.seen.finding) and finding.found and finding.thing:
            self._changes.heard_of(finding.thing, observation)

    def rest(self, now: float) -> None:
        """Leave the usual gap after an answer too, in which the wearer can ask for it again."""
        self._ended_at = now

    def tell(self, observation: Observation, description: Description, asked: bool = False) -> Utterance:
        assert description.spoken
        if description.kind == "hint":
            self._changes.forget()
            self._hinted[description.sentence] = observation.frame_time
        else:
            self._changes.told(observation, description)
            self.recap.note(observation.seen, description, observation.frame_time)
            self._saying, self._gone_since = None if asked else (observation.seen, description), None
        kind: messages.Kind = "answer" if asked else "hint" if description.kind == "hint" else "caption"
        return Utterance(kind, description.spoken, observation.frame_time)

    def on_observation(self, observation: Observation, verbosity: Verbosity, may_start: bool) -> Utterance | None:
        """Call for every sighting. Even when nothing may start, a caption may be cut short or replaced."""
        seen, now = observation.seen, observation.frame_time
        if seen.description.kind == "hint":
            if self._is_hint_due(seen.description, now) and (may_start or self._saying):
                self._saying = None
                return self.tell(observation, seen.description)
            return None
        self._flawed_since = None
        news = self._changes.consider(observation, verbosity, 0 if self._saying else now - self._ended_at)
        if not self._saying:
            return self.tell(observation, news) if news and may_start else None
        if not is_gone(*self._saying, seen):
            self._gone_since = None
            return self.tell(observation, news) if news and self._changes.is_arrival(seen) else None
        self._gone_since = now if self._gone_since is None else self._gone_since
        if now - self._gone_since < _CUT_AFTER_S:
            return None
        self._changes.unsay(*self._saying)
        self.fell_silent(now)
        return messages.CUT

    def _is_hint_due(self, hint: Description, now: float) -> bool:
        is_blur = hint.sentence == messages.HINTS["blurred"]
        self._flawed_since = now if self._flawed_since is None else self._flawed_since
        if now - self._hinted.get(hint.sentence, -math.inf) < (self._repeat_after_s if is_blur else _MENDED_S):
            self._hinted[hint.sentence] = self._flawed_since = now
        return now - self._flawed_since >= (_BLUR_HINT_AFTER_S if is_blur else _HINT_AFTER_S)
