"""Learns the wearer's own things from a few views each, with no training, and recognises them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.language.en import messages, thing_messages
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.language.en.thing_names import BACKGROUND, BLANK, DEFINITE, HAIR, OWNERS
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.heads.windows import Window
from edgecap_runtime.model.lexicon import MONEY, PERSON
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.scene.held import Label, Shown, closer_look, fit_of, locate, unit
from edgecap_runtime.scene.resemblance import Classifier, Recognition, Resemblance, Thresholds, spread
from edgecap_runtime.scene.thing_store import Teaching, ThingStore, checked_name, close_name, key_of
from edgecap_runtime.scene.thing_words import NO_WORDS, Verdict, Words, compare

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import Captioner, View

_SAME_VIEW = 0.995
_SOMEONE_FROM = 0.2  # a probability. It is low, since a person who fills the view is easily missed
_MOSTLY = 0.5  # the probability of being the view's subject
_WORTH_A_LOOK = 0.85  # of the least similarity that can give a name
_STILL_LIKE = 0.75  # a likeness. A hand may hide part of a thing that is followed
_LEAST_AREA = 0.15  # of the view, for a thing that is not in a hand
# Nothing is known of how such an encoder tells things apart, so these lie above those of every shipped one.
_UNFITTED = Thresholds(with_words=0.9, possible=0.9, sure_with_words=0.9, sure=0.98, whole_view=0.9)


class Sample(NamedTuple):
    """What one view can teach: an embedding, or else the reason why not."""

    encoder_id: str
    embedding: Floats | None = None
    refusal: str = ""
    label: Label | None = None  # for its words to be read. It is never stored
    words: Words = NO_WORDS


class Sighted(NamedTuple):
    recognition: Recognition | None
    window: Window
    is_look_alike: bool = False


def teach(store: ThingStore, name: str, samples: Sequence[Sample], codes: Sequence[str] = ()) -> str:
    """Returns what to tell the wearer. Unusable views are left out, but not many with a person or money in them.

    `codes` are those that were in view. One is stored only if it is alone, since another may be the shelf's.
    """
    name = checked_name(name)
    reasons = [each.refusal for each in samples if each.embedding is None]
    for reason in (thing_messages.NO_FACES, Refusal.VALUE.value):
        if 2 * reasons.count(reason) >= len(samples) > 0:
            raise PhraseError(reason)
    kept: list[Floats] = []
    for embedding in (each.embedding for each in samples if each.embedding is not None):
        if all(embedding @ other < _SAME_VIEW for other in kept):
            kept.append(embedding)
    labels = [each.words for each in samples if each.embedding is not None and each.words.legible]
    if len(codes) == 1:
        return _teach_with_code(store, name, samples[0].encoder_id, kept, codes[0], labels)
    if not kept:
        raise PhraseError(max(reasons, key=reasons.count, default=thing_messages.NOTHING_TO_LEARN))
    was_known = store.add(name, samples[0].encoder_id, spread(np.stack(kept)), labels=labels)
    told = thing_messages.learned(name, was_known)
    return f"{told} {thing_messages.SEVERAL_CODES}" if codes else told


def _teach_with_code(
    store: ThingStore, name: str, encoder_id: str, views: list[Floats], code: str, labels: list[Words]
) -> str:
    earlier_name = store.read().names_by_code.get(code)
    embeddings = spread(np.stack(views)) if views else np.empty((0, 1), np.float32)
    was_known = store.add(name, encoder_id, embeddings, [code], labels)
    told = thing_messages.learned_with_code(name, was_known, has_views=bool(views))
    if earlier_name and key_of(earlier_name) != key_of(name):
        return f"{told} {thing_messages.code_moved_from(earlier_name)}"
    return told


class ThingRecogniser:
    """It cannot read, and so never names a thing that has words. `OwnThings` and `WatchedThings` can."""

    def __init__(self, captioner: "Captioner", store: ThingStore | None = None) -> None:
        self.store = store or ThingStore()
        self._model = captioner.model
        self._fit = fit_of(self._model.encoder_id)
        self.thresholds = Thresholds(*self._fit["thresholds"].tolist()) if self._fit else _UNFITTED
        things = captioner.lexicon.things.values()
        self._background = [*BACKGROUND, *(each.name for each in things if each.place and not each.broader)]
        self._stamp: object = None
        self.refresh()

    @property
    def is_reading(self) -> bool:
        """Whether a name waits for a label to be read, for which the next frame is needed in full."""
        return False

    def refresh(self) -> bool:
        """Take in whatever has been taught, forgotten or damaged since. Returns whether anything was."""
        self.store.erase_expired()
        stamp = self.store.stamp()
        if stamp == self._stamp:
            return False
        self._stamp = stamp
        contents = self.store.read()
        self.names: list[str] = []
        self.unusable: list[str] = []  # taught only with other models
        # By their kind, and by their width, so that a file of a wrong one cannot stop the others.
        lessons: dict[tuple[bool, int], dict[str, list[Teaching]]] = {}
        for key, teachings in contents.things.items():
            name = contents.name(key)
            with_views = [each for each in teachings.values() if each.halves]  # the others hold only a code
            own = [each for each in with_views if each.encoder_id == self._model.encoder_id]
            if own:
                self.names.append(name)
            elif with_views:
                self.unusable.append(name)
            # A whole view holds the room too, so it serves only until the thing is taught again.
            for each in [each for each in own if not each.is_of_whole_views] or own:
                lessons.setdefault((each.is_of_whole_views, each.width), {}).setdefault(name, []).append(each)
        self._classifiers = {kind: Classifier(each) for kind, each in lessons.items()}
        self.warnings = [thing_messages.taught_otherwise(self.unusable)] if self.unusable else []
        if contents.damaged:
            self.warnings.append(thing_messages.THINGS_DAMAGED)
        if contents.newer:
            self.warnings.append(thing_messages.THINGS_NEWER)
        return True

    def sample(self, view: "View") -> Sample:
        """It takes a closer look, which leaves most of a small thing's background out."""
        encoder_id = self._model.encoder_id
        if not (encoder_id and self._model.presence):
            return Sample(encoder_id, refusal=thing_messages.CANNOT_LEARN)
        if flaw := view.quality.flaw:
            hint = messages.as_sentence(messages.HINTS[flaw])
            return Sample(encoder_id, refusal=f"{thing_messages.NOT_LEARNED} {hint}")
        located = self.locate(view)
        shown = self.closely(located)
        for detections in (view.detections, shown.view.detections):
            if detections.probability(PERSON) >= _SOMEONE_FROM or detections.share(HAIR) >= _MOSTLY:
                return Sample(encoder_id, refusal=thing_messages.NO_FACES)
            if detections.share(MONEY) >= _MOSTLY:  # notes of two values are too alike to be told apart
                return Sample(encoder_id, refusal=Refusal.VALUE.value)
        is_lost_in_room = located.window.area < _LEAST_AREA or self._is_background(located)
        if (is_lost_in_room and not located.has_hand) or self._is_background(shown):
            return Sample(encoder_id, refusal=thing_messages.NOTHING_TO_LEARN)
        return Sample(encoder_id, shown.embedding, label=shown.label)

    def locate(self, view: "View") -> Shown:
        return locate(view, self._fit)

    def closely(self, shown: Shown) -> Shown:
        """With a closer look, unless it is no thing."""
        return closer_look(shown, self._fit) if shown.has_hand or not self._is_background(shown) else shown

    def shown_in(self, view: "View", held: Shown | None = None) -> Shown:
        """With the closer look that teaching takes, unless a large thing is already unlike all that were taught.

        `held` is from `in_hand`, whose closer look, if it took one, is that same look.
        """
        shown = self.locate(view)
        classifier = self._classifiers.get((False, view.features.shape[1]))
        least = _WORTH_A_LOOK * self.thresholds.with_words
        is_worth_it = classifier and (shown.is_small or classifier.candidates(shown.embedding, least))
        if not is_worth_it:
            return shown
        return held if held and held.wider else self.closely(shown)

    def recognise(self, view: "View") -> Recognition | None:
        if not self.names:
            return None
        shown = self.shown_in(view)
        resemblance = self.resemblance(shown, view)
        seen = self._words_for(resemblance, shown)
        return None if seen is None else resemblance.given(seen)

    def seek(self, name: str, view: "View") -> Sighted:
        """In one look, for a search, which chooses its own closer ones."""
        shown = self.locate(view)
        resemblance = self.resemblance(shown, view)
        candidate = next((each for each in resemblance.candidates if each.name == name), None)
        seen = self._words_for(resemblance, shown) if candidate else None
        if not candidate or seen is None:
            return Sighted(None, shown.window)
        recognised = resemblance.given(seen)
        if recognised and recognised.name == name:
            return Sighted(recognised, shown.window)
        return Sighted(None, shown.window, is_look_alike=compare(candidate.labels, seen) is Verdict.OTHER)

    def _words_for(self, resemblance: Resemblance, shown: Shown) -> Words | None:
        """None if they are needed and cannot be checked, when no name may be given."""
        return self.words_on(shown.label) if resemblance.needs_words else NO_WORDS

    def still_shows(self, name: str, view: "View") -> bool:
        """For a thing that was recognised there a moment ago. Its words can only rule it out."""
        classifier = self._classifier_of(name, view)
        if not classifier or self.likeness(name, view) < _STILL_LIKE:
            return False
        labels = classifier.labels[name]
        seen = self.words_on(self.locate(view).label) if labels else None
        return seen is None or compare(labels, seen) is not Verdict.OTHER

    def likeness(self, name: str, view: "View") -> float:
        """How like the thing a view is, where 1 is enough to name it with a doubt."""
        classifier = self._classifier_of(name, view)
        if not classifier:
            return 0.0
        return classifier.similarity(name, self.locate(view).embedding) / self.thresholds.possible

    def place(self, name: str, view: "View") -> Shown:
        """Where in a view the thing would be."""
        classifier = self._classifier_of(name, view)
        return locate(view, self._fit, like=classifier.views[name].mean(axis=0) if classifier else None)

    def _classifier_of(self, name: str, view: "View") -> Classifier | None:
        width = view.features.shape[1]
        return next((each for kind, each in self._classifiers.items() if kind[1] == width and name in each.views), None)

    def resemblance(self, shown: Shown, whole: "View") -> Resemblance:
        """`shown` is in the `whole` view, or in a crop of it."""
        width = whole.features.shape[1]
        limits = self.thresholds
        of_things = self._classifiers.get((False, width))
        of_views = self._classifiers.get((True, width))
        found = Resemblance([], limits)
        if of_things and not shown.view.quality.flaw and not self._is_background(shown):
            found = Resemblance(of_things.candidates(shown.embedding, limits.with_words), limits)
        if of_views and not whole.quality.flaw:
            earlier = of_views.candidates(unit(whole.features.mean(axis=0)), limits.whole_view)
            if earlier and all(earlier[0].similarity > each.similarity for each in found.candidates):
                return Resemblance(earlier, limits._replace(possible=limits.whole_view, sure=math.inf))
        return found

    def words_on(self, label: Label) -> Words | None:
        """None where nothing can be read."""
        return None

    def _is_background(self, shown: Shown) -> bool:
        """A room or a surface is no thing, whatever lies in it, unless a hand holds that up."""
        names = BLANK if shown.has_hand else self._background
        return not shown.is_there or sum(map(shown.view.detections.share, names)) >= _MOSTLY

    def named_by(self, phrase: str, is_thing: bool) -> str | None:
        """The taught name that a phrase means. If it `is_thing` of the table too, "a mug" is any mug."""
        names = {key_of(name): name for name in self.names}
        words = tokenise(phrase)
        if name := names.get(key_of(phrase)):
            return name if not is_thing or words == tokenise(name) or words[0] in DEFINITE else None
        return close_name(phrase, self.names) if not is_thing or words[0] in OWNERS else None
