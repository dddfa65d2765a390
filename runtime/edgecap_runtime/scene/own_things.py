"""Learns the wearer's own things from a few views each, with no training, and recognises them."""

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.language.en import messages, thing_messages
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.language.en.thing_names import BACKGROUND, BLANK, DEFINITE, HAIR, OWNERS
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.lexicon import MONEY, PERSON
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.scene.held import Label, Shown, fit_of, in_hand, locate, unit
from edgecap_runtime.scene.thing_store import Teaching, ThingStore, checked_name, close_name, key_of
from edgecap_runtime.scene.thing_words import Verdict, Words, compare, of_lesson

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import Captioner, View

MOST_VIEWS = 20  # of one thing, that are used
NEAREST = 2  # views, whose similarities are averaged
_CLEAR_LEAD = 0.1  # in the classifier's scores, which run from 0 to about 1
_RIDGE = 0.1
_SAME_VIEW = 0.995
_MOST_CANDIDATES = 3
_SOMEONE_FROM = 0.2  # a probability. It is low, since a person who fills the view is easily missed
_MOSTLY = 0.5  # the probability of being the view's subject
_LEAST_AREA = 0.15  # of the view, for a thing that is not in a hand


class Thresholds(NamedTuple):
    """Cosine similarities, which are fitted for each encoder."""

    with_words: float  # from which a thing whose words agree is named with a doubt
    possible: float  # and any other
    sure_with_words: float  # from which they are named plainly
    sure: float
    whole_view: float  # for a lesson of an earlier release, which is never sure


# Nothing is known of how such an encoder tells things apart, so only all but the same view passes, and with a doubt.
_UNFITTED = Thresholds(with_words=0.98, possible=0.98, sure_with_words=math.inf, sure=math.inf, whole_view=0.98)


class Sample(NamedTuple):
    """What one view can teach: an embedding, or else the reason why not."""

    encoder_id: str
    embedding: Floats | None = None
    refusal: str = ""
    label: Label | None = None  # for its words to be read. It is never stored
    words: Words = Words()


class Recognition(NamedTuple):
    name: str
    is_sure: bool


class Candidate(NamedTuple):
    name: str
    similarity: float
    score: float  # the classifier's
    words: Words  # that it was taught with


class Resemblance(NamedTuple):
    """The taught things that a view looks like, the likeliest first. Its words have yet to be read."""

    candidates: list[Candidate]
    thresholds: Thresholds

    @property
    def needs_words(self) -> bool:
        return any(each.words.main for each in self.candidates)

    def given(self, seen: Words, ruled_out: Collection[str] = ()) -> Recognition | None:
        """A thing that has words is never named plainly without them."""
        verdicts = {each.name: compare(each.words, seen) for each in self.candidates if each.name not in ruled_out}
        left = [each for each in self.candidates if verdicts.get(each.name, Verdict.OTHER) is not Verdict.OTHER]
        if not left:
            return None
        best, *others = left
        limits = self.thresholds
        if verdicts[best.name] is Verdict.SAME:
            least = limits.with_words
            sure = limits.sure_with_words
        else:
            least = limits.possible
            sure = math.inf if best.words.main else limits.sure
        if best.similarity < least:
            return None
        is_clear = not others or best.score - others[0].score >= _CLEAR_LEAD
        return Recognition(best.name, best.similarity >= sure and is_clear)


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
    words = of_lesson([each.words for each in samples if each.embedding is not None])
    if len(codes) == 1:
        return _teach_with_code(store, name, samples[0].encoder_id, kept, codes[0], words)
    if not kept:
        raise PhraseError(max(reasons, key=reasons.count, default=thing_messages.NOTHING_TO_LEARN))
    told = thing_messages.learned(name, store.add(name, samples[0].encoder_id, _spread(np.stack(kept)), words=words))
    return f"{told} {thing_messages.SEVERAL_CODES}" if codes else told


def _teach_with_code(
    store: ThingStore, name: str, encoder_id: str, views: list[Floats], code: str, words: Words
) -> str:
    earlier_name = store.read().names_by_code.get(code)
    embeddings = _spread(np.stack(views)) if views else np.empty((0, 1), np.float32)
    was_known = store.add(name, encoder_id, embeddings, [code], words)
    told = thing_messages.learned_with_code(name, was_known, has_views=bool(views))
    if earlier_name and key_of(earlier_name) != key_of(name):
        return f"{told} {thing_messages.code_moved_from(earlier_name)}"
    return told


class _Classifier:
    """Kernel ridge regression. It weighs what tells look-alikes apart, where a mean weighs what they share."""

    def __init__(self, lessons: dict[str, list[Teaching]]) -> None:
        """`lessons` are each thing's, by its name."""
        self._names = list(lessons)
        self._words = [_words_of(each) for each in lessons.values()]
        views = [_spread(np.concatenate([lesson.embeddings for lesson in each])) for each in lessons.values()]
        counts = [len(each) for each in views]
        self._views = np.concatenate(views)  # [views, width]
        self._starts = np.cumsum(counts)[:-1]
        labels = np.eye(len(views), dtype=np.float32).repeat(counts, axis=0)  # [views, things]
        self._weights = np.linalg.solve(self._views @ self._views.T + _RIDGE * np.eye(len(labels)), labels)

    def candidates(self, embedding: Floats, least: float) -> list[Candidate]:
        """None if the likeliest thing is less similar than `least`."""
        similarities = self._views @ embedding
        scores = similarities @ self._weights
        by_thing = np.split(similarities, self._starts)
        found = []
        for index in np.argsort(-scores)[:_MOST_CANDIDATES]:
            similarity = float(np.sort(by_thing[index])[-NEAREST:].mean())
            found.append(Candidate(self._names[index], similarity, float(scores[index]), self._words[index]))
        return found if found[0].similarity >= least else []


class ThingRecogniser:
    """By their look alone, as in the model's process. `OwnThings` also reads their words."""

    def __init__(self, captioner: "Captioner", store: ThingStore | None = None) -> None:
        self.store = store or ThingStore()
        self._model = captioner.model
        self._fit = fit_of(self._model.encoder_id)
        self.thresholds = Thresholds(*self._fit["thresholds"].tolist()) if self._fit else _UNFITTED
        things = captioner.lexicon.things.values()
        self._background = [*BACKGROUND, *(each.name for each in things if each.place and not each.broader)]
        self._stamp: object = None
        self.refresh()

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
        self._classifiers = {kind: _Classifier(each) for kind, each in lessons.items()}
        self.warnings = [thing_messages.taught_otherwise(self.unusable)] if self.unusable else []
        if contents.damaged:
            self.warnings.append(thing_messages.THINGS_DAMAGED)
        if contents.newer:
            self.warnings.append(thing_messages.THINGS_NEWER)
        return True

    def sample(self, view: "View") -> Sample:
        """It takes a closer look at a small thing in a hand."""
        encoder_id = self._model.encoder_id
        if not (encoder_id and self._model.presence):
            return Sample(encoder_id, refusal=thing_messages.CANNOT_LEARN)
        if flaw := view.quality.flaw:
            hint = messages.as_sentence(messages.HINTS[flaw])
            return Sample(encoder_id, refusal=f"{thing_messages.NOT_LEARNED} {hint}")
        shown = in_hand(view, self._fit)
        for detections in (view.detections, shown.view.detections):
            if detections.probability(PERSON) >= _SOMEONE_FROM or detections.share(HAIR) >= _MOSTLY:
                return Sample(encoder_id, refusal=thing_messages.NO_FACES)
            if detections.share(MONEY) >= _MOSTLY:  # notes of two values are too alike to be told apart
                return Sample(encoder_id, refusal=Refusal.VALUE.value)
        is_far = shown.view is view and shown.window.area < _LEAST_AREA
        if is_far or self._is_background(shown):
            return Sample(encoder_id, refusal=thing_messages.NOTHING_TO_LEARN)
        return Sample(encoder_id, shown.embedding, label=shown.label)

    def recognise(self, view: "View") -> Recognition | None:
        """With no closer look. A thing that has words is not named if they cannot be checked."""
        if not self.names:
            return None
        shown = locate(view, self._fit)
        resemblance = self.resemblance(shown, view)
        seen = self.words_on(shown.label) if resemblance.needs_words else Words()
        return None if seen is None else resemblance.given(seen)

    def seek(self, name: str, view: "View") -> tuple[Recognition, Shown] | None:
        """For a search, which looks closer at a small thing, and may tell of unchecked words with a doubt."""
        shown = locate(view, self._fit)
        closest = shown
        if shown.is_there and shown.is_small:
            closest = locate(view.closer(shown.window), self._fit)
        resemblance = self.resemblance(closest, view)
        if all(each.name != name for each in resemblance.candidates):
            return None
        seen = self.words_on(closest.label) if resemblance.needs_words else None
        recognised = resemblance.given(seen or Words())
        return (recognised, shown) if recognised and recognised.name == name else None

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
        names = BLANK if shown.is_in_hand else self._background
        return not shown.is_there or sum(map(shown.view.detections.share, names)) >= _MOSTLY

    def named_by(self, phrase: str, is_thing: bool) -> str | None:
        """The taught name that a phrase means. If it `is_thing` of the table too, "a mug" is any mug."""
        names = {key_of(name): name for name in self.names}
        words = tokenise(phrase)
        if name := names.get(key_of(phrase)):
            return name if not is_thing or words == tokenise(name) or words[0] in DEFINITE else None
        return close_name(phrase, self.names) if not is_thing or words[0] in OWNERS else None


def _words_of(lessons: list[Teaching]) -> Words:
    legible = frozenset(word for each in lessons for word in each.words)
    return Words(legible, frozenset(word for each in lessons for word in each.main_words))


def evenly_spaced(count: int, most: int) -> list[int]:
    positions: list[int] = np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
    return positions


def _spread(embeddings: Floats) -> Floats:
    return embeddings[evenly_spaced(len(embeddings), MOST_VIEWS)]
