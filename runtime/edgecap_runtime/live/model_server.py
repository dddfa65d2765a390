"""The child process that runs the models for `edgecap run`."""

import itertools
import queue
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.live.fallback import FallbackCaptioner
from edgecap_runtime.live.model_client import ModelReply
from edgecap_runtime.live.watched_things import WatchedThings
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.scene.answers import Answers
from edgecap_runtime.scene.observation import Query
from edgecap_runtime.settings import Settings
from edgecap_runtime.system.child import serve
from edgecap_runtime.system.memory import release_memory
from edgecap_runtime.utterance import Utterance

_RELEASE_EVERY = 20  # requests. Frames and crops of many sizes fragment the heap, which would grow for hours


@contextmanager
def _open(bundle: Bundle, settings: Settings) -> Iterator[Callable[[Pixels | None, Query], ModelReply]]:
    notices: queue.SimpleQueue[Utterance] = queue.SimpleQueue()
    requests = itertools.count(1)
    with (
        FallbackCaptioner(bundle, settings.model, notices.put) as captioner,
        closing(WatchedThings(captioner.on_cpu)) as own,
    ):
        answers = Answers(captioner.on_cpu, settings.narrator.gendered_words, settings.find.targets, own)
        for warning in own.warnings:
            notices.put(Utterance("status", warning))

        def look(pixels: Pixels | None, query: Query) -> ModelReply:
            seen = None if pixels is None else captioner.look(pixels, lambda view: answers.to(query, view))
            if next(requests) % _RELEASE_EVERY == 0:
                release_memory()
            return ModelReply(seen, captioner.backend, [notices.get() for _ in range(notices.qsize())])

        yield look


if __name__ == "__main__":
    serve(_open)
