"""The child process that runs the models for `edgecap run`."""

import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from edgecap_runtime.accelerator import Accelerator
from edgecap_runtime.bundle import Bundle
from edgecap_runtime.captioner import Caption
from edgecap_runtime.child import serve
from edgecap_runtime.inference import Reply
from edgecap_runtime.judgement.description import SURE, describe, sure_part
from edgecap_runtime.judgement.things import PEOPLE, PERSON
from edgecap_runtime.phrases import Utterance
from edgecap_runtime.preprocess import Pixels
from edgecap_runtime.settings import Settings
from edgecap_runtime.sighting import Seen


def summarise(caption: Caption, gendered: bool) -> Seen:
    description, evidence = describe(caption, gendered), caption.evidence
    if description.kind == "hint" or not evidence.chances:
        return Seen(description)
    of_people = None
    if PERSON in evidence.lexicon.with_implied(set(description.things)):
        of_people = description
    elif evidence.chances.get(PERSON, 0) >= SURE:
        only_people = {name: chance * (name in (PERSON, PEOPLE)) for name, chance in evidence.chances.items()}
        of_people = sure_part(replace(evidence, chances=only_people), [])
    return Seen(description, of_people, evidence.chances, evidence.gist)


@contextmanager
def _open(bundle: Bundle, settings: Settings) -> Iterator[Callable[[Pixels | None], Reply]]:
    notices: queue.SimpleQueue[Utterance] = queue.SimpleQueue()
    with Accelerator(bundle, settings.model, notices.put) as accelerator:

        def look(pixels: Pixels | None) -> Reply:
            seen = None if pixels is None else summarise(accelerator.caption(pixels), settings.narrator.gendered_words)
            return Reply(seen, accelerator.backend, [notices.get() for _ in range(notices.qsize())])

        yield look


if __name__ == "__main__":
    serve(_open)
