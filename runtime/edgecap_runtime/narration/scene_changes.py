"""Tells a change in the world from a change in the model's words."""

from dataclasses import dataclass

from edgecap_runtime.model.lexicon import PEOPLE, PERSON
from edgecap_runtime.scene.describe import LIKELY, SURE, Description
from edgecap_runtime.scene.observation import Observation, Seen

# In likeness of gists. docs/narrator.md says how they were chosen.
_OTHER_PLACE = 0.35
_LINGERING, _GONE = 0.4, 0.15  # in a thing's chance
_PERSON_LEFT_S = 2.0  # whoever comes after this long is someone new
_SETTLE_S = 0.3


@dataclass(frozen=True)
class Verbosity:
    same_scene: float  # the likeness from which a view is nothing new
    same_things: float  # the same, for a view whose description names nothing new
    new_thing: float  # the chance from which a thing that was not there is news
    gap_s: float  # of silence after a caption, unless a person comes or the place changes


NORMAL, CHATTY = Verbosity(0.6, _OTHER_PLACE, SURE, 3.0), Verbosity(0.8, 0.8, LIKELY, 0.0)


def is_gone(told: Seen, description: Description, now_seen: Seen) -> bool:
    """Whether a sentence about `told` no longer holds."""
    if now_seen.description.kind == "hint":
        return False  # a shake of the camera is no sign that the scene has changed
    main_thing = description.things[0] if description.things else ""
    return now_seen.similarity(told) < _OTHER_PLACE or now_seen.probabilities.get(main_thing, 1) < _GONE


class SceneChangeDetector:
    def __init__(self, repeat_after_s: float) -> None:
        self._repeat_after_s = repeat_after_s
        # What the wearer knows of, and when each was last in view.
        self._things: dict[str, float] = {}
        self._scenes: dict[Seen, float] = {}
        self._said_at: dict[str | None, float] = {}
        self._last: tuple[Seen, Description] | None = None
        self._candidate: Observation | None = None  # the first that showed the news now waiting to settle

    def forget(self) -> None:
        for memory in (self._things, self._scenes, self._said_at):
            memory.clear()
        self._last = self._candidate = None

    def told(self, observation: Observation, description: Description) -> None:
        seen, now = observation.seen, observation.frame_time
        # What was plainly in view, but left out, would only be a rewording later. People are never left to that.
        in_view = {name for name, chance in seen.probabilities.items() if chance >= LIKELY} - {PERSON, PEOPLE}
        if description == seen.description:  # not a word about people alone, after which the scene is still untold
            self._things |= dict.fromkeys(in_view, now)
            self._scenes[seen] = now
        self._things |= dict.fromkeys([*description.things, *[PERSON] * (description == seen.of_people)], now)
        self._said_at[description.sentence] = now
        self._last, self._candidate = (seen, description), None

    def unsay(self, seen: Seen, description: Description) -> None:
        """It was cut short, so it is news again if its scene comes back."""
        self._scenes.pop(seen, None)
        self._said_at.pop(description.sentence, None)
        if description == seen.of_people:
            self._things.pop(PERSON, None)
        self._last = seen, Description("silent", things=description.things)

    def heard_of(self, name: str, observation: Observation) -> None:
        """A search has told of this thing, so a description that names no more is not news."""
        self._things[name] = observation.frame_time
        if observation.seen.description.things == (name,):
            self.told(observation, observation.seen.description)

    def is_arrival(self, seen: Seen) -> bool:
        return seen.of_people is not None and PERSON not in self._things

    def consider(self, observation: Observation, verbosity: Verbosity, silent_s: float) -> Description | None:
        """Call for every usable sighting. Returns what is worth saying, once it has held for a moment."""
        self._observe(observation, verbosity)
        seen, first = observation.seen, self._candidate
        description = seen.of_people if self.is_arrival(seen) else self._other_news(seen, verbosity)
        if description is None or self._last is None:
            self._candidate = None
            return description
        if first is None or (seen.embedding is not None and seen.similarity(first.seen) < NORMAL.same_scene):
            first = self._candidate = observation
        is_settled = observation.is_still or observation.frame_time - first.frame_time >= _SETTLE_S
        is_due = silent_s >= verbosity.gap_s or self.is_arrival(seen) or is_gone(*self._last, seen)
        return description if is_settled and is_due else None

    def _observe(self, observation: Observation, verbosity: Verbosity) -> None:
        """A thing is forgotten only when it has been seen to be absent: time without sightings proves nothing."""
        seen, now = observation.seen, observation.frame_time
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

    def _other_news(self, seen: Seen, verbosity: Verbosity) -> Description | None:
        description = seen.description
        if description.sentence is None or description.sentence in self._said_at:
            return None
        if self._last and description.sentence == self._last[1].sentence and self._last[0] in self._scenes:
            return None
        new = [seen.probabilities[name] for name in description.things if name not in self._things]
        alike_from = verbosity.same_scene if new or not description.things else verbosity.same_things
        is_new_scene = all(seen.similarity(scene) < alike_from for scene in self._scenes)
        return description if is_new_scene or max(new, default=0) >= verbosity.new_thing else None
