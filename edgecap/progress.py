"""Notes and progress bars. They go to stderr, so that stdout holds results alone."""

import os
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import BinaryIO, TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from edgecap_runtime.system.files import printable

T = TypeVar("T")
R = TypeVar("R")
_LOG_INTERVAL_S = 30
_READING_STEPS = 100

# No markup: file names and captions are text. Under torchrun only the first process talks.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=os.environ.get("RANK", "0") != "0")


def note(text: str) -> None:
    console.print(printable(text), soft_wrap=True)


def track(items: Sequence[T], description: str) -> Generator[T, None, None]:
    """A bar on a terminal, and a line now and then in a log."""
    if console.is_terminal:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
            yield from progress.track(items, description=description)
        return
    started = logged = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if (now := time.monotonic()) - logged >= _LOG_INTERVAL_S:
            logged = now
            note(f"{description}: {done}/{len(items)}, {(now - started) / done * (len(items) - done):.0f} s left")


def track_reading(items: Iterable[T], file: BinaryIO, description: str) -> Iterator[T]:
    """For items that come from `file` in unknown number: the bar shows how much of it has been read."""
    size = os.fstat(file.fileno()).st_size if file.seekable() else 0
    steps = track(range(_READING_STEPS), description)
    done = 0
    with closing(steps):
        for count, item in enumerate(items):
            yield item
            while size and count % 1000 == 0 and done < _READING_STEPS * file.tell() / size:
                next(steps, None)
                done += 1


def track_with(items: Sequence[T], results: Iterable[tuple[object, R]], description: str) -> Iterator[tuple[T, R]]:
    """Each item with its result, from `Captioner.map`."""
    return ((item, result) for item, (_, result) in zip(track(items, description), results, strict=True))


def in_chunks(items: Sequence[T], size: int = 100) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
