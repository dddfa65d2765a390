"""Runs a job in a fork, beside its caller. Tracing is pure Python, so a thread would gain nothing."""

import gc
import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import torch

T = TypeVar("T")


@contextmanager
def in_background(job: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Gives a function that waits for the result. If the fork fails, that does the job itself, and raises its error."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work() -> None:
        receiver.close()  # or it would wait for ever to send to a caller that was killed
        torch.set_num_threads(1)  # OpenMP's threads are not in the fork
        with suppress(Exception, KeyboardInterrupt):
            sender.send(job())

    def result() -> T:
        try:
            return receiver.recv()
        except (EOFError, OSError):
            return job()

    process = multiprocessing.get_context("fork").Process(target=work)
    with receiver:
        # The fork must not collect our garbage: an ONNX Runtime session would wait for ever for threads that it lacks.
        gc.freeze()
        try:
            with sender:
                process.start()
        finally:
            gc.unfreeze()
        threads = torch.get_num_threads()
        torch.set_num_threads(max(1, threads - 1))  # threads that share a core spend their time waiting for each other
        try:
            yield result
        finally:
            torch.set_num_threads(threads)
            process.kill()
            process.join()
