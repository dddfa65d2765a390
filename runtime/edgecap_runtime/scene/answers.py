"""All that is said of one view: its description, and the answer to a query about it."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from edgecap_runtime.camera.frame_filter import CRISP_FROM
from edgecap_runtime.errors import PhraseError
from edgecap_runtime.model.captioner import Captioner, View
from edgecap_runtime.model.heads.presence import LIKELY, Coverage
from edgecap_runtime.scene.describe import Description, describe, describe_people
from edgecap_runtime.scene.find import Finder, Target
from edgecap_runtime.scene.held import Label, Shown, fit_of, in_hand
from edgecap_runtime.scene.mostly_text import is_mostly_text
from edgecap_runtime.scene.observation import UNRELATED, Finding, Pending, Query, Seen
from edgecap_runtime.scene.own_things import Sample, ThingRecogniser
from edgecap_runtime.scene.regions import RegionDescriber
from edgecap_runtime.scene.resemblance import Resemblance
from edgecap_runtime.scene.search import Search

_log = logging.getLogger(__name__)
_TOLD_FROM = 0.02  # a thing's probability. The narrator takes a name that it is not told of as absent
_SAME_VIEW = 0.8  # a similarity
_WAS_THERE = 0.4  # the probability from which a thing is no news
_TARGET_WAIT_S = 0.3
_KEPT_TARGETS = 64


class Unread(NamedTuple):
    resemblance: Resemblance
    label: Label


class Answers:
    """It lives beside the model, and is what a request's job is given with the view."""

    def __init__(
        self, captioner: Captioner, gendered: bool, targets: Sequence[str] = (), own: ThingRecogniser | None = None
    ) -> None:
        """`targets` are made ready now. Any other is made ready in the background, since that may take a download."""
        self.captioner = captioner
        self.gendered = gendered
        self._own = own
        self._unrelated = captioner.model.presence.unrelated if captioner.model.presence else UNRELATED
        self._preparing = ThreadPoolExecutor(1)
        self.target = lru_cache(_KEPT_TARGETS + len(targets))(self._start_target)
        self._decoded: tuple[Seen, View] | None = None
        self._search: Search | None = None
        wait([self.target(phrase, True) for phrase in targets])

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.captioner, self.gendered, self._own)

    @cached_property
    def regions(self) -> RegionDescriber:
        return RegionDescriber(self.captioner, self.gendered)

    def search(self, target: Target) -> Search:
        """The one that goes on from frame to frame. Another target starts another."""
        if not self._search or self._search.target is not target:
            self._search = Search(self.finder, target)
        return self._search

    def photo_search(self, target: Target, view: View) -> Finding:
        return Search(self.finder, target).photo(view)

    def refresh(self) -> None:
        """Takes in whatever has been taught or forgotten since."""
        if self._own and self._own.refresh():
            self.target.cache_clear()

    def in_hand(self, view: View) -> Shown:
        return in_hand(view, fit_of(self.captioner.model.encoder_id))

    def likely_own(self, view: View, held: Shown | None = None) -> Unread | None:
        """The taught things that a view may show. `held` is what `in_hand` gave for it, if that has been called."""
        if not (self._own and self._own.names):
            return None
        shown = self._own.shown_in(view, held)
        resemblance = self._own.resemblance(shown, view)
        return Unread(resemblance, shown.label) if resemblance.candidates else None

    def sample(self, view: View) -> Sample:
        return (self._own or ThingRecogniser(self.captioner)).sample(view)

    def to(self, query: Query, view: View) -> Seen:
        self.refresh()
        seen = replace(self._described(view), query=query)
        if query.target:
            seen = self._with_finding(seen, self.target(query.target, query.may_download), view)
        if query.job:
            try:
                seen = replace(seen, result=query.job.function(self, view))
            except PhraseError as refusal:
                seen = replace(seen, result=refusal)
        return replace(seen, is_reading=True) if self._own and self._own.is_reading else seen

    def _described(self, view: View) -> Seen:
        if own := self._own and self._own.recognise(view):
            seen = self._seen(view, describe(view, own=own))
            # So that it is news even where its look-alike has just been described.
            surely = {own.name: 1.0} if own.is_sure else {}
            return replace(seen, probabilities=seen.probabilities | surely, names_own=True)
        if self._own and self._own.is_reading and not view.quality.flaw:
            # Once the thing had been described in other words, its name would be no news.
            return self._seen(view, describe_people(view.detections) or Description("silent"))
        return self._seen(view, None)

    def _with_finding(self, seen: Seen, target: Future[Target], view: View) -> Seen:
        if not wait([target], _TARGET_WAIT_S).done:
            return replace(seen, finding=Pending())
        try:
            search = self.search(target.result())
            finding = search.step(view)
        except PhraseError as refusal:
            self.target.cache_clear()  # a download that failed may work at the next request
            return replace(seen, finding=refusal)
        return replace(seen, finding=finding, is_searching=not search.is_finished)

    def _seen(self, view: View, description: Description | None) -> Seen:
        detections = view.detections
        if view.quality.flaw or detections.coverage is Coverage.NONE:
            return Seen(description or describe(view, self.gendered), unrelated=self._unrelated)
        told = {name: each for name, each in detections.probabilities.items() if each >= _TOLD_FROM}
        seen = Seen(Description("silent"), None, told, detections.embedding, unrelated=self._unrelated)
        if not description and self._decoded and _still_holds(*self._decoded, seen, view):
            description = self._decoded[0].description
        elif not description:
            description = describe(view, self.gendered)
            self._decoded = replace(seen, description=description), view
        return replace(
            seen,
            description=description,
            is_text=is_mostly_text(detections, view.pixels),
            of_people=description if detections.lexicon.names_a_person(description.things) else None,
            probabilities=told | {name: max(told.get(name, 0), LIKELY) for name in description.things},
        )

    def _start_target(self, phrase: str, may_download: bool) -> Future[Target]:
        def prepare() -> Target:
            try:
                return self.finder.target(phrase, may_download)
            except PhraseError as error:
                _log.warning("%s", error)  # with its fix, which is not spoken
                raise

        return self._preparing.submit(prepare)


def _still_holds(before: Seen, old: View, now: Seen, new: View) -> bool:
    """Whether a view brings no news since one whose sentence was decoded, so that the sentence will do for it too."""
    description = before.description
    detections = new.detections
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
