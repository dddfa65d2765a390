"""What is said unasked: a caption when the scene changes, and a hint when the view is unusable.

`SceneChangeDetector` tells a change in the world from a change in the model's words. `CaptionScheduler` decides when a
caption or a hint starts, and when one is cut short.
"""

import math
from dataclasses import dataclass, replace

from edgecap_runtime.camera.frame_filter import Flaw
from edgecap_runtime.language.en import messages, print_messages
from edgecap_runtime.model.heads.presence import LIKELY, SURE
from edgecap_runtime.model.lexicon import PEOPLE, PERSON
from edgecap_runtime.narration.recap import Recap
from edgecap_runtime.scene.describe import Description
from edgecap_runtime.scene.observation import Finding, Observation, Seen
from edgecap_runtime.utterance import Kind, Utterance

_OTHER_PLACE = 0.35  # a cosine similarity of embeddings
# A thing's probability.
_LINGERING = 0.4
_GONE = 0.15
_PERSON_LEFT_S = 2.0  # whoever comes after this long is someone new
_SETTLE_S = _CUT_AFTER_S = 0.3
_ARRIVAL_SETTLE_S = 0.15  # two looks. Someone who passes close by is soon too near to be made out
_HINT_AFTER_S = 1.0  # a camera takes a moment to adjust
_BLUR_HINT_AFTER_S = 2.0  # every step blurs a frame
_SAME_FLAW_S = 3.0  # a flaw that returns sooner is the same one


@dataclass(frozen=True)
class Verbosity:
    same_scene: float  # the similarity from which a view is nothing new
    same_things: float  # the same, for a view whose description names nothing new
    new_thing: float  # the probability from which a thing that was not there is a change
    gap_s: float  # of silence after a caption, unless a person comes or the place changes


NORMAL = Verbosity(0.6, _OTHER_PLACE, SURE, 3.0)
CHATTY = Verbosity(0.8, 0.8, LIKELY, 0.0)


def is_gone(before: Seen, description: Description, now_seen: Seen) -> bool:
    """Whether a sentence about the view `before` no longer holds."""
    main_thing = description.things[0] if description.things else ""
    has_left = bool(main_thing) and now_seen.probabilities.get(main_thing, 0) < _GONE
    return now_seen.similarity(before) < _OTHER_PLACE or has_left


class SceneChangeDetector:
    def __init__(self, repeat_after_s: float) -> None:
        self._repeat_after_s = repeat_after_s
        # What the wearer knows of, and when each was last in view.
        self._things: dict[str, float] = {}
        self._scenes: dict[Seen, float] = {}
        self._said_at: dict[str | None, float] = {}
        self._last: tuple[Seen, Description] | None = None
        self._candidate: Observation | None = None  # the first that showed the change that is now being debounced

    def reset(self) -> None:
        for memory in (self._things, self._scenes, self._said_at):
            memory.clear()
        self._last = self._candidate = None

    def mark_spoken(self, observation: Observation, description: Description) -> None:
        seen = observation.seen
        now = observation.frame_time
        # What was plainly in view, but left out, would only be a rewording later. People are never left to that.
        in_view = {name for name, probability in seen.probabilities.items() if probability >= LIKELY} - {PERSON, PEOPLE}
        if description == seen.description:  # not a word about people alone, after which the scene is still undescribed
            self._things |= dict.fromkeys(in_view, now)
            self._scenes[seen] = now
        self._things |= dict.fromkeys(description.things, now)
        if description == seen.of_people:
            self._things[PERSON] = now
        self._said_at[description.sentence] = now
        self._last = (seen, description)
        self._candidate = None

    def mark_interrupted(self, seen: Seen, description: Description) -> None:
        """It was cut short, so it is spoken again if its scene comes back."""
        self._scenes.pop(seen, None)
        self._said_at.pop(description.sentence, None)
        if description == seen.of_people:
            self._things.pop(PERSON, None)
        self._last = seen, Description("silent", things=description.things)

    def mark_found(self, name: str, observation: Observation) -> None:
        """`find` has announced this thing, so a description that names no more is no change."""
        self._things[name] = observation.frame_time
        if observation.seen.description.things == (name,):
            self.mark_spoken(observation, observation.seen.description)

    def is_arrival(self, seen: Seen) -> bool:
        return seen.of_people is not None and PERSON not in self._things

    def update(self, observation: Observation, verbosity: Verbosity, silent_s: float) -> Description | None:
        """Call for every usable observation. Returns what is worth saying, once it has held for a moment."""
        self._age_memory(observation, verbosity)
        seen = observation.seen
        first = self._candidate
        description = seen.of_people if self.is_arrival(seen) else self._change_of_scene(seen, verbosity)
        if description is None or self._last is None:
            self._candidate = None
            return description
        if first is None or (seen.embedding is not None and seen.similarity(first.seen) < NORMAL.same_scene):
            first = self._candidate = observation
        settle_s = _ARRIVAL_SETTLE_S if self.is_arrival(seen) and self.is_arrival(first.seen) else _SETTLE_S
        is_settled = observation.is_still or observation.frame_time - first.frame_time >= settle_s
        is_due = silent_s >= verbosity.gap_s or self.is_arrival(seen) or is_gone(*self._last, seen)
        return description if is_settled and is_due else None

    def _age_memory(self, observation: Observation, verbosity: Verbosity) -> None:
        """A thing is forgotten only when it has been seen to be absent: time without observations proves nothing."""
        seen = observation.seen
        now = observation.frame_time
        for name, seen_at in list(self._things.items()):
            if seen.probabilities.get(name, 0) >= _LINGERING:
                self._things[name] = now
            elif now - seen_at > (_PERSON_LEFT_S if name == PERSON else self._repeat_after_s):
                del self._things[name]
        for scene, seen_at in list(self._scenes.items()):
            if seen.similarity(scene) >= verbosity.same_scene:
                self._scenes[scene] = now
            elif now - seen_at > self._repeat_after_s:
                del self._scenes[scene]
        self._said_at = {text: at for text, at in self._said_at.items() if now - at < self._repeat_after_s}

    def _change_of_scene(self, seen: Seen, verbosity: Verbosity) -> Description | None:
        description = seen.description
        if description.sentence is None or description.sentence in self._said_at:
            return None
        if self._last and description.sentence == self._last[1].sentence and self._last[0] in self._scenes:
            return None
        new = [seen.probabilities[name] for name in description.things if name not in self._things]
        alike_from = verbosity.same_scene if new or not description.things else verbosity.same_things
        is_new_scene = all(seen.similarity(scene) < alike_from for scene in self._scenes)
        return description if is_new_scene or max(new, default=0) >= verbosity.new_thing else None


class CaptionScheduler:
    def __init__(self, repeat_after_s: float) -> None:
        self._changes = SceneChangeDetector(repeat_after_s)
        self._repeat_after_s = repeat_after_s
        self.recap = Recap(NORMAL.same_scene)
        self._flawed_since: float | None = None
        self._hinted: dict[Flaw, float] = {}  # when each flaw that has had its hint was last in view
        self._saying: tuple[Seen, Description] | None = None
        self._gone_since: float | None = None
        self._was_text = False
        self._ended_at = self._text_at = -math.inf  # the second is when the text that was told of was last in view

    def reset(self) -> None:
        """The wearer needs the scene again, even if it is the same."""
        self._changes.reset()
        self._hinted.clear()
        self._flawed_since = None

    @property
    def is_speaking(self) -> bool:
        return self._saying is not None

    def on_silence(self, now: float) -> None:
        """Call whenever no caption is being spoken."""
        if self._saying:
            self._saying = None
            self._gone_since = None
            self._ended_at = now

    def yield_to_find(self, observation: Observation) -> None:
        """`find` has cut in, or has taken this turn."""
        if self._saying:
            self._changes.mark_interrupted(*self._saying)
            self.on_silence(observation.frame_time)
        finding = observation.seen.finding
        if isinstance(finding, Finding) and finding.found and finding.thing:
            self._changes.mark_found(finding.thing, observation)

    def on_text_read(self, now: float) -> None:
        self._text_at = now

    def start_gap(self, now: float) -> None:
        """Leave the usual gap after an answer too, in which the wearer can ask for it again."""
        self._ended_at = now

    def speak(self, observation: Observation, description: Description, asked: bool = False) -> Utterance:
        assert description.spoken
        if description.flaw:
            self._changes.reset()
            self._hinted[description.flaw] = observation.frame_time
        else:
            self._changes.mark_spoken(observation, description)
            self.recap.add(observation.seen, description, observation.frame_time)
            self._saying = None if asked else (observation.seen, description)
            self._gone_since = None
        kind: Kind = "answer" if asked else "hint" if description.flaw else "caption"
        return Utterance(kind, description.spoken, observation.frame_time)

    def on_observation(self, observation: Observation, verbosity: Verbosity, may_start: bool) -> Utterance | None:
        """Call for every observation. Even when nothing may start, a caption may be cut short or replaced."""
        seen = observation.seen
        now = observation.frame_time
        if flaw := seen.description.flaw:  # a shake of the camera is no sign that the scene has changed
            if self._is_hint_due(flaw, now) and (may_start or self._saying):
                self._saying = None
                return self.speak(observation, seen.description)
            return None
        self._flawed_since = None
        change = self._changes.update(observation, verbosity, 0 if self._saying else now - self._ended_at)
        is_new_text = seen.is_text and now - self._text_at > self._repeat_after_s + _SAME_FLAW_S
        self._text_at = now if seen.is_text and not is_new_text else self._text_at
        was_text = self._was_text
        self._was_text = seen.is_text
        if not self._saying:
            if may_start and not change and is_new_text and was_text:  # in two looks, so not a sign that flits by
                self._text_at = now
                return replace(print_messages.MOSTLY_TEXT, frame_time=now)
            return self.speak(observation, change) if change and may_start else None
        if not is_gone(*self._saying, seen):
            self._gone_since = None
            return self.speak(observation, change) if change and self._changes.is_arrival(seen) else None
        self._gone_since = now if self._gone_since is None else self._gone_since
        if now - self._gone_since < _CUT_AFTER_S:
            return None
        self._changes.mark_interrupted(*self._saying)
        self.on_silence(now)
        return messages.CUT

    def _is_hint_due(self, flaw: Flaw, now: float) -> bool:
        is_blur = flaw == "blurred"
        self._flawed_since = now if self._flawed_since is None else self._flawed_since
        if now - self._hinted.get(flaw, -math.inf) < (self._repeat_after_s if is_blur else _SAME_FLAW_S):
            self._hinted[flaw] = self._flawed_since = now
        return now - self._flawed_since >= (_BLUR_HINT_AFTER_S if is_blur else _HINT_AFTER_S)
