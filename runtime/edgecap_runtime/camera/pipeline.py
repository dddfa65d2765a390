"""Works through many photos on every core, in their order, with only a few in memory at a time."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from edgecap_runtime.errors import EdgecapError

P = TypeVar("P")
T = TypeVar("T")
OnError = Callable[[EdgecapError], object] | None
_AHEAD = 3  # photos for each worker, so that a slow one does not leave the others idle
_PATIENCE_S = 0.5  # for the photos in hand when the work is called off, since a read may block for ever
_THREAD_NAME = "photos"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_still_reading() -> bool:
    """Whether `map_photos` has left a thread behind, for which Python would wait at exit."""
    return any(thread.name.startswith(_THREAD_NAME) for thread in threading.enumerate())


def map_photos(
    work: Callable[[P], T], photos: Iterable[P], workers: int, on_error: OnError = None, ahead: int = _AHEAD
) -> Iterator[tuple[P, T]]:
    """Each thread takes a photo from its file to its result. Decoders and ONNX Runtime release the GIL.

    A photo that fails goes to `on_error` in its turn, and is passed over. Without that, it raises.
    """
    pool = ThreadPoolExecutor(workers, _THREAD_NAME)
    running: deque[tuple[P, Future[T]]] = deque()

    def finish(until: int) -> Iterator[tuple[P, T]]:
        while len(running) > until:
            photo, job = running[0]
            error = job.exception()
            running.popleft()
            if on_error and isinstance(error, EdgecapError):
                on_error(error)
            else:
                yield photo, job.result()

    try:
        for photo in photos:
            running.append((photo, pool.submit(work, photo)))
            yield from finish(until=ahead * workers)
        yield from finish(until=0)
    finally:
        in_hand = [job for _, job in running if not job.cancel()]
        pool.shutdown(wait=not wait(in_hand, _PATIENCE_S).not_done)
