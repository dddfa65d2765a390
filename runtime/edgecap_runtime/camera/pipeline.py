"""Works through many photos on every core, in their order, with only a few in memory at a time."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from edgecap_runtime.errors import EdgecapError

P = TypeVar("P")
T = TypeVar("T")
OnError = Callable[[EdgecapError], object] | None
_AHEAD = 3  # photos for each worker, so that a slow one does not leave the others idle


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_photos(
    work: Callable[[P], T], photos: Iterable[P], workers: int, on_error: OnError = None, ahead: int = _AHEAD
) -> Iterator[tuple[P, T]]:
    """Each thread takes a photo from its file to its result. Decoders and ONNX Runtime release the GIL.

    A photo that fails goes to `on_error` in its turn, and is passed over. Without that, it raises.
    """
    pool, running = ThreadPoolExecutor(workers), deque[tuple[P, Future[T]]]()

    def finish(until: int) -> Iterator[tuple[P, T]]:
        while len(running) > until:
            photo, job = running.popleft()
            if on_error and isinstance(error := job.exception(), EdgecapError):
                on_error(error)
            else:
                yield photo, job.result()

    try:
        for photo in photos:
            running.append((photo, pool.submit(work, photo)))
            yield from finish(until=ahead * workers)
        yield from finish(until=0)
    finally:
        pool.shutdown(cancel_futures=True)
