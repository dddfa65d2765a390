"""The child process that runs the models for `edgecap run`."""

import ctypes
import logging
import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import PhraseError
from edgecap_runtime.live.fallback import FallbackCaptioner
from edgecap_runtime.live.model_client import Reply
from edgecap_runtime.messages import Utterance
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.model.captioner import Captioner, View
from edgecap_runtime.model.heads.presence import LIKELY
from edgecap_runtime.scene.describe import describe
from edgecap_runtime.scene.find import Finder, Target
from edgecap_runtime.scene.observation import UNRELATED, Query, Seen
from edgecap_runtime.scene.regions import RegionDescriber
from edgecap_runtime.settings import Settings
from edgecap_runtime.system.child import serve

_log = logging.getLogger(__name__)


_TOLD_FROM = 0.02  # a thing's probability. The narrator takes a name that it is not told of as absent


class Answers:
    """Describes a view, and answers a query about it."""

    def __init__(self, captioner: Captioner, gendered: bool, targets: Sequence[str] = ()) -> None:
        """`targets` are made ready now, since a phrase may take longer than a frame's deadline."""
        self._captioner, self._gendered = captioner, gendered
        self._unrelated = captioner.model.presence.unrelated if captioner.model.presence else UNRELATED
        self._target = cache(self._target_or_refusal)
        for phrase in targets:
            self._target(phrase)

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self._captioner, self._gendered)

    @cached_property
    def _describer(self) -> RegionDescriber:
        return RegionDescriber(self._captioner, self._gendered)

    def to(self, query: Query, view: View) -> Seen:
        description, detections = describe(view, self._gendered), view.detections
        seen = Seen(description, query=query, unrelated=self._unrelated)
        if detections.probabilities and not description.flaw:
            of_people = description if detections.lexicon.names_a_person(description.things) else None
            told = {name: each for name, each in detections.probabilities.items() if each >= _TOLD_FROM}
            told |= {name: max(told.get(name, 0), LIKELY) for name in description.things}
            seen = replace(seen, of_people=of_people, probabilities=told, embedding=detections.embedding)
        if query.detail:
            try:
                return replace(seen, regions=tuple(self._describer.describe(view)))
            except PhraseError as error:
                return replace(seen, refusal=error.cause)
        if isinstance(target := query.target and self._target(query.target), Target):
            return replace(seen, finding=self._finder.find(target, view))
        return replace(seen, refusal=target or "")

    def _target_or_refusal(self, phrase: str) -> Target | str:
        try:
            return self._finder.target(phrase)
        except PhraseError as error:
            _log.warning("%s", error)
            return error.cause


@contextmanager
def _open(bundle: Bundle, settings: Settings) -> Iterator[Callable[[Pixels | None, Query], Reply]]:
    notices: queue.SimpleQueue[Utterance] = queue.SimpleQueue()
    with FallbackCaptioner(bundle, settings.model, notices.put) as captioner:
        answers = Answers(captioner.on_cpu, settings.narrator.gendered_words, settings.find.targets)

        def look(pixels: Pixels | None, query: Query) -> Reply:
            seen = None if pixels is None else captioner.look(pixels, lambda view: answers.to(query, view))
            return Reply(seen, captioner.backend, [notices.get() for _ in range(notices.qsize())])

        # Loading the graphs leaves tens of megabytes that are free, but that the C library would keep.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
        yield look


if __name__ == "__main__":
    serve(_open)
