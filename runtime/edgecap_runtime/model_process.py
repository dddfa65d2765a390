"""The child process that runs the models for `edgecap run`."""

import ctypes
import logging
import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from edgecap_runtime.accelerator import Accelerator
from edgecap_runtime.alignment.aligner import Aligner, PhraseError
from edgecap_runtime.alignment.finder import Finder, Target
from edgecap_runtime.alignment.regions import RegionDescriber
from edgecap_runtime.bundle import Bundle
from edgecap_runtime.captioner import Caption
from edgecap_runtime.child import serve
from edgecap_runtime.inference import Reply
from edgecap_runtime.judgement.description import PERSON_FROM, describe, sure_part
from edgecap_runtime.judgement.things import PEOPLE, PERSON
from edgecap_runtime.phrases import Utterance
from edgecap_runtime.preprocess import Pixels
from edgecap_runtime.settings import Settings
from edgecap_runtime.sighting import Query, Seen

_log = logging.getLogger(__name__)


def summarise(caption: Caption, gendered: bool) -> Seen:
    description, evidence = describe(caption, gendered), caption.evidence
    if description.kind == "hint" or not evidence.chances:
        return Seen(description)
    of_people = None
    if PERSON in evidence.lexicon.with_implied(set(description.things)):
        of_people = description
    elif evidence.chances.get(PERSON, 0) >= PERSON_FROM:
        only_people = {name: chance * (name in (PERSON, PEOPLE)) for name, chance in evidence.chances.items()}
        of_people = sure_part(replace(evidence, chances=only_people), [])
    return Seen(description, of_people, evidence.chances, evidence.gist)


class Answers:
    """Loads the alignment model only when it is first asked for."""

    def __init__(self, bundle: Bundle, gendered: bool) -> None:
        self._bundle, self._gendered = bundle, gendered
        self._targets: dict[str, Target] = {}

    @cached_property
    def _aligner(self) -> Aligner:
        return Aligner(self._bundle)

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self._aligner, self._bundle.lexicon, self._gendered)

    @cached_property
    def _describer(self) -> RegionDescriber:
        return RegionDescriber(self._bundle, self._aligner, self._gendered)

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
            return replace(seen, refusal=str(error).partition(". ")[0] + ".")
        return seen


@contextmanager
def _open(bundle: Bundle, settings: Settings) -> Iterator[Callable[[Pixels | None, Query], Reply]]:
    notices: queue.SimpleQueue[Utterance] = queue.SimpleQueue()
    answers = Answers(bundle, settings.narrator.gendered_words)
    with Accelerator(bundle, settings.model, notices.put) as accelerator:

        def look(pixels: Pixels | None, query: Query) -> Reply:
            seen = None if pixels is None else answers.to(query, accelerator.caption(pixels))
            return Reply(seen, accelerator.backend, [notices.get() for _ in range(notices.qsize())])

        # Loading the graphs leaves tens of megabytes that are free, but that the C library would keep.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
        yield look


if __name__ == "__main__":
    serve(_open)
