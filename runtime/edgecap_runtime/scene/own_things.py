"""Learns the wearer's own things from a few views each, with no training, and recognises them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.language.en import messages, thing_messages
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.language.en.thing_names import DEFINITE, OWNERS
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.heads.presence import LIKELY
from edgecap_runtime.model.lexicon import MONEY, PERSON
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.scene.thing_store import ThingStore, checked_name, close_name, key_of

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import Captioner, View

MOST_VIEWS = 20  # of one thing, that are used
# Cosine similarities, chosen by leaving out each teaching photo of 31 look-alike cartons in turn: 99% of views reach
# the first with their own carton, and 1 in 400 reaches the second with a given other one.
_POSSIBLE = 0.62
_SURE = 0.85
_CLEAR_LEAD = 0.2  # in the classifier's scores, which run from 0 to about 1
_RIDGE = 0.1
_NEAREST = 2  # views, whose similarities are averaged
_SAME_VIEW = 0.995
_BLANK = ("a wall", "a floor", "a ceiling", "a surface", "the sky", "the ground")


class Sample(NamedTuple):
    """What one view can teach: an embedding, or else the reason why not."""

    encoder_id: str
    embedding: Floats | None = None
    refusal: str = ""


class Recognition(NamedTuple):
    name: str
    is_sure: bool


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
    if len(codes) == 1:
        return _teach_with_code(store, name, samples[0].encoder_id, kept, codes[0])
    if not kept:
        raise PhraseError(max(reasons, key=reasons.count, default=thing_messages.NOTHING_TO_LEARN))
    told = thing_messages.learned(name, store.add(name, samples[0].encoder_id, _spread(np.stack(kept))))
    return f"{told} {thing_messages.SEVERAL_CODES}" if codes else told


def _teach_with_code(store: ThingStore, name: str, encoder_id: str, views: list[Floats], code: str) -> str:
    earlier_name = store.read().names_by_code.get(code)
    embeddings = _spread(np.stack(views)) if views else np.empty((0, 1), np.float32)
    was_known = store.add(name, encoder_id, embeddings, [code])
    told = thing_messages.learned_with_code(name, was_known, has_views=bool(views))
    if earlier_name and key_of(earlier_name) != key_of(name):
        return f"{told} {thing_messages.code_moved_from(earlier_name)}"
    return told


class _Classifier:
    """Kernel ridge regression. It weighs what tells look-alikes apart, where a mean weighs what they share."""

    def __init__(self, views: dict[str, Floats]) -> None:
        """`views` are each thing's embeddings, by its name."""
        self._names = list(views)
        counts = [len(each) for each in views.values()]
        self._views = np.concatenate(list(views.values()))  # [views, width]
        self._starts = np.cumsum(counts)[:-1]
        labels = np.eye(len(views), dtype=np.float32).repeat(counts, axis=0)  # [views, things]
        self._weights = np.linalg.solve(self._views @ self._views.T + _RIDGE * np.eye(len(labels)), labels)

    def recognise(self, embedding: Floats) -> Recognition | None:
        similarities = self._views @ embedding
        scores = similarities @ self._weights
        best, *others = np.argsort(-scores)
        similarity = np.sort(np.split(similarities, self._starts)[best])[-_NEAREST:].mean()
        if similarity < _POSSIBLE:
            return None
        is_clear = not others or scores[best] - scores[others[0]] >= _CLEAR_LEAD
        return Recognition(self._names[best], bool(similarity >= _SURE and is_clear))


class OwnThings:
    def __init__(self, captioner: "Captioner", store: ThingStore | None = None) -> None:
        self.store = store or ThingStore()
        self._model = captioner.model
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
        views: dict[int, dict[str, Floats]] = {}  # by width, so that a file of a wrong one cannot stop the others
        for key, teachings in contents.things.items():
            name = contents.name(key)
            with_views = [each for each in teachings.values() if each.halves]  # the others hold only a code
            own = [each for each in with_views if each.encoder_id == self._model.encoder_id]
            if own:
                self.names.append(name)
            elif with_views:
                self.unusable.append(name)
            for width in {each.width for each in own}:
                embeddings = np.concatenate([each.embeddings for each in own if each.width == width])
                views.setdefault(width, {})[name] = _spread(embeddings)
        self._classifiers = {width: _Classifier(each) for width, each in views.items()}
        self.warnings = [thing_messages.taught_otherwise(self.unusable)] if self.unusable else []
        if contents.damaged:
            self.warnings.append(thing_messages.THINGS_DAMAGED)
        if contents.newer:
            self.warnings.append(thing_messages.THINGS_NEWER)
        return True

    def teach(self, name: str, views: Sequence["View"]) -> str:
        told = teach(self.store, name, [self.sample(view) for view in views])
        self.refresh()
        return told

    def sample(self, view: "View") -> Sample:
        detections = view.detections
        encoder_id = self._model.encoder_id
        if not (encoder_id and self._model.presence):
            return Sample(encoder_id, refusal=thing_messages.CANNOT_LEARN)
        if flaw := view.quality.flaw:
            return Sample(
                encoder_id, refusal=f"{thing_messages.NOT_LEARNED} {messages.as_sentence(messages.HINTS[flaw])}"
            )
        if detections.probability(PERSON) >= LIKELY:
            return Sample(encoder_id, refusal=thing_messages.NO_FACES)
        if detections.share(MONEY) >= 0.5:  # notes of two values are too alike to be told apart
            return Sample(encoder_id, refusal=Refusal.VALUE.value)
        if sum(detections.share(name) for name in _BLANK) >= 0.5:
            return Sample(encoder_id, refusal=thing_messages.NOTHING_TO_LEARN)
        return Sample(encoder_id, _embedding(view))

    def recognise(self, view: "View") -> Recognition | None:
        if not self.names or view.quality.flaw:
            return None
        embedding = _embedding(view)
        classifier = self._classifiers.get(len(embedding))
        return classifier.recognise(embedding) if classifier else None

    def named_by(self, phrase: str, is_thing: bool) -> str | None:
        """The taught name that a phrase means. If it `is_thing` of the table too, "a mug" is any mug."""
        names = {key_of(name): name for name in self.names}
        words = tokenise(phrase)
        if name := names.get(key_of(phrase)):
            return name if not is_thing or words == tokenise(name) or words[0] in DEFINITE else None
        return close_name(phrase, self.names) if not is_thing or words[0] in OWNERS else None


def _embedding(view: "View") -> Floats:
    """From the encoder alone, which no fine-tuning or new head changes."""
    mean = view.features.mean(axis=0)
    return mean / max(np.linalg.norm(mean), 1e-9)


def _spread(embeddings: Floats) -> Floats:
    count = min(len(embeddings), MOST_VIEWS)
    return embeddings[np.linspace(0, len(embeddings) - 1, count).round().astype(int)]
