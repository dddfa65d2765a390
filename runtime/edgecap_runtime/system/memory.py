"""Keeps what one part of a program has freed from adding to the peak of the next."""

import ctypes


def release_memory() -> None:
    """The C library would keep the freed blocks, which seldom fit what comes next."""
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
