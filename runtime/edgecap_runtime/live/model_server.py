"""The child process that runs the models for `edgecap run`."""

import ctypes
import logging
import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import PhraseError
from edgecap_runtime.live.fallback import FallbackCaptioner
from edgecap_runtime.live.model_client import Reply
from edgecap_runtime.messages import Utterance
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.model.captioner import Caption, Captioner
from edgecap_runtime.model.lexicon import PEOPLE, PERSON
from edgecap_runtime.scene.describe import PERSON_FROM, describe, sure_part
from edgecap_runtime.scene.find import Finder, Target
from edgecap_runtime.scene.observation import Query, Seen
from edgecap_runtime.scene.regions import RegionDescriber
from edgecap_runtime.settings import Settings
from edgecap_runtime.system.child import serve

_log = logging.getLogger(__name__)


def summarise(caption: Caption, gendered: bool) -> Seen:
    description, detections = describe(caption, gendered), caption.detections
    if description.kind == "hint" or not detections.probabilities:
        return Seen(description)
    of_people = None
    if PERSON in detections.lexicon.with_implied(set(description.things)):
        of_people = description
    elif detections.probabilities.get(PERSON, 0) >= PERSON_FROM:
        only_people = {name: chance * (name in (PERSON, PEOPLE)) for name, chance in detections.probabilities.items()}
        of_people = sure_part(replace(detections, probabilities=only_people), [])
    return Seen(description, of_people, detections.probabilities, detections.embedding)


class Answers:
    """Answers a query about a view."""

    def __init__(self, captioner: Captioner, gendered: bool) -> None:
        self._captioner, self._gendered = captioner, gendered
        self._targets: dict[str, Target] = {}

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self._captioner, self._gendered)

    @cached_property
    def _describer(self) -> RegionDescriber:
        return RegionDescriber(self._captioner, self._gendered)

    def to(self, query: Query, caption: Caption) -> Seen:
        seen = replace(summarise(caption, self._gendered), query=query)
        try:
            if query.detail:
                return replace(seen, regions=tuple(self._describer.describe(caption)))
            if query.target is not None:
                if query.target not in self._targets:
                    self._targets[query.target] = self._finder.target(query.target)
                return replace(seen, finding=self._finder.find(self._targets[query.target], caption))
        except PhraseError as error:
            _log.warning("%s", error)
            return replace(seen, refusal=error.cause)
        return seen


@contextmanager
def _open(bundle: Bundle, settings: Settings) -> Iterator[Callable[[Pixels | None, Query], Reply]]:
    notices: queue.SimpleQueue[Utterance] = queue.SimpleQueue()
    with FallbackCaptioner(bundle, settings.model, notices.put) as captioner:
        answers = Answers(captioner.on_cpu, settings.narrator.gendered_words)

        def look(pixels: Pixels | None, query: Query) -> Reply:
            seen = None if pixels is None else answers.to(query, captioner.caption(pixels))
            return Reply(seen, captioner.backend, [notices.get() for _ in range(notices.qsize())])

        # Loading the graphs leaves tens of megabytes that are free, but that the C library would keep.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
        yield look


if __name__ == "__main__":
    serve(_open)
