"""All that is said of one view: its description, and the answer to a query about it."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property, lru_cache

from edgecap_runtime.camera.frame_filter import CRISP_FROM
from edgecap_runtime.errors import PhraseError
from edgecap_runtime.model.captioner import Captioner, View
from edgecap_runtime.model.heads.presence import LIKELY
from edgecap_runtime.scene.describe import Description, describe, describe_people
from edgecap_runtime.scene.find import Finder, Target
from edgecap_runtime.scene.mostly_text import is_mostly_text
from edgecap_runtime.scene.observation import UNRELATED, Query, Seen
from edgecap_runtime.scene.own_things import OwnThings
from edgecap_runtime.scene.questions import answer
from edgecap_runtime.scene.regions import RegionDescriber

_log = logging.getLogger(__name__)
_TOLD_FROM = 0.02  # a thing's probability. The narrator takes a name that it is not told of as absent
_SAME_VIEW, _WAS_THERE = 0.8, 0.4  # a similarity, and the probability from which a thing is no news
_TARGET_WAIT_S = 0.3
_KEPT_TARGETS = 64


class Answers:
    def __init__(
        self, captioner: Captioner, gendered: bool, targets: Sequence[str] = (), own: OwnThings | None = None
    ) -> None:
        """`targets` are made ready now. Any other is made ready in the background, since that may take a download."""
        self._captioner, self._gendered, self._own = captioner, gendered, own
        self._unrelated = captioner.model.presence.unrelated if captioner.model.presence else UNRELATED
        self._preparing = ThreadPoolExecutor(1)
        self._target = lru_cache(_KEPT_TARGETS + len(targets))(self._start_target)
        self._decoded: tuple[Seen, View] | None = None
        self.sentences = 0  # that have been decoded
        for phrase in targets:
            self._target(phrase).result()

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self._captioner, self._gendered, self._own)

    @cached_property
    def _describer(self) -> RegionDescriber:
        return RegionDescriber(self._captioner, self._gendered)

    def to(self, query: Query, view: View) -> Seen:
        if self._own and self._own.refresh():
            self._target.cache_clear()
        own = self._own.recognise(view) if self._own else None
        if query.question == "describe":
            self._decoded = None
        seen = replace(self._seen(view, describe(view, own=own) if own else None), query=query)
        if query.question:
            text, wants_label = answer(query.question, view, self._gendered, own)
            return replace(seen, answer=text, wants_label=wants_label)
        if query.sample:
            return replace(seen, sample=(self._own or OwnThings(self._captioner)).sample(view))
        if query.detail:
            try:
                return replace(seen, regions=tuple(self._describer.describe(view)))
            except PhraseError as error:
                return replace(seen, refusal=error.cause)
        if not query.target:
            return seen
        if not wait([target := self._target(query.target)], _TARGET_WAIT_S).done:
            return replace(seen, is_pending=True)
        if isinstance(ready := target.result(), Target):
            return replace(seen, finding=self._finder.find(ready, view))
        return replace(seen, refusal=ready)

    def _seen(self, view: View, description: Description | None) -> Seen:
        detections = view.detections
        if view.quality.flaw or not detections.lexicon.things:
            return Seen(description or describe(view, self._gendered), unrelated=self._unrelated)
        told = {name: each for name, each in detections.probabilities.items() if each >= _TOLD_FROM}
        seen = Seen(Description("silent"), None, told, detections.embedding, unrelated=self._unrelated)
        if not description and self._decoded and _still_holds(*self._decoded, seen, view):
            description = self._decoded[0].description
        elif not description:
            description, self.sentences = describe(view, self._gendered), self.sentences + 1
            self._decoded = replace(seen, description=description), view
        return replace(
            seen,
            description=description,
            is_text=is_mostly_text(detections, view.pixels),
            of_people=description if detections.lexicon.names_a_person(description.things) else None,
            probabilities=told | {name: max(told.get(name, 0), LIKELY) for name in description.things},
        )

    def _start_target(self, phrase: str) -> Future[Target | str]:
        def target_or_refusal() -> Target | str:
            try:
                return self._finder.target(phrase)
            except PhraseError as error:
                _log.warning("%s", error)
                return error.cause

        return self._preparing.submit(target_or_refusal)


def _still_holds(before: Seen, old: View, now: Seen, new: View) -> bool:
    """Whether a view brings no news since one whose sentence was decoded, so that the sentence will do for it too."""
    description, detections = before.description, new.detections
    if now.similarity(before) < _SAME_VIEW or new.quality.sharpness < CRISP_FROM <= old.quality.sharpness:
        return False
    has_new_thing = any(
        probability >= LIKELY and before.probabilities.get(name, 0) < _WAS_THERE
        for name, probability in now.probabilities.items()
    )
    if has_new_thing or not description.things or not all(map(detections.supports, description.things)):
        return False
    is_on_its_side = description.side in (None, detections.side_of(description.things[0]))
    return is_on_its_side and describe_people(detections) == describe_people(old.detections)
