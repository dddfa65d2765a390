"""Contexts, device memory and streams. Misuse that real CUDA would punish, now or later, is a violation."""

import atexit
import os
import sys
import threading
from pathlib import Path

import numpy as np

_POISON = 0xFF  # NaN as a float, and -1 as an integer
violations = []
traffic = {"bytes": 0, "allocations": 0, "waits": 0}
live_objects = set()  # the ids of TensorRT objects
_allocations, _pinned = {}, []
_thread = threading.local()
_state = {"initialised": False, "retained": 0, "next_address": 1 << 40}


class Error(Exception):
    pass


class MemoryError(Error):
    pass


class LaunchError(Error):
    pass


class Violation(BaseException):
    """Not an Exception, so that no fallback to the CPU can hide it."""


def require(condition, problem, can_raise=True):
    if not condition:
        violations.append(problem)
        print("VIOLATION:", problem, file=sys.stderr)
        if can_raise:
            raise Violation(problem)


def has_fault(name):
    path = os.environ.get("STAND_IN_FAULTS")
    return bool(path) and name in Path(path).read_text().split()


def _stack():
    return _thread.__dict__.setdefault("stack", [])


def require_context(can_raise=True):
    require(_stack(), "no current context on this thread", can_raise)


def check_clean():
    require(not (_stack() or _state["retained"]), "a context is still pushed or retained", can_raise=False)


atexit.register(check_clean)


def init():
    if has_fault("no-driver"):
        raise Error("cuInit failed: no CUDA-capable device is detected")
    _state["initialised"] = True


class Device:
    def __init__(self, ordinal):
        require(_state["initialised"] and ordinal == 0, "a device was used before init()")

    def name(self):
        return "Other stand-in" if has_fault("other-gpu") else "Stand-in"

    def compute_capability(self):
        return 8, 7

    def retain_primary_context(self):
        _state["retained"] += 1
        return Context()


class Context:
    def __init__(self):
        self._valid, self._owner = True, threading.get_ident()

    def push(self):
        require(self._valid, "a detached context was pushed")
        _stack().append(self)

    @staticmethod
    def pop():
        require_context()
        _stack().pop()

    def detach(self):
        require(self._valid and self not in _stack(), "a context was detached twice, or while pushed")
        require(self._owner == threading.get_ident(), "a context was detached on another thread, which leaks it")
        self._valid = False
        _state["retained"] -= 1
        if not _state["retained"]:
            require(not (live_objects or _allocations or _pinned), "the context died before what was made in it")


class DeviceAllocation:
    def __init__(self, size):
        self._address = _state["next_address"]
        _state["next_address"] += (size // 256 + 2) * 256
        _allocations[self._address] = np.full(size, _POISON, np.uint8)

    def __int__(self):
        return self._address

    def free(self):
        require_context()
        require(_allocations.pop(self._address, None) is not None, "memory was freed twice")


def mem_alloc(nbytes):
    require_context()
    if has_fault("memory") and len(_allocations) >= 3:
        raise MemoryError("cuMemAlloc failed: out of memory")
    traffic["allocations"] += 1
    return DeviceAllocation(nbytes)


def device_bytes(address, size):
    start = max((each for each in _allocations if each <= int(address)), default=None)
    require(start and int(address) < start + len(_allocations[start]), "an address is not live device memory")
    memory = _allocations[start][int(address) - start :]
    require(size <= len(memory), f"{size} bytes do not fit the {len(memory)} that are left of an allocation")
    return memory[:size]


class _Pinned:
    def __init__(self, shape, dtype):
        self.storage = np.empty(shape, dtype)
        self.__array_interface__ = self.storage.__array_interface__

    def free(self):
        require_context()
        _pinned.remove(self)
        self.storage.view(np.uint8)[...] = _POISON


def pagelocked_empty(shape, dtype):
    require_context()
    traffic["allocations"] += 1
    _pinned.append(_Pinned(shape, dtype))
    return np.asarray(_pinned[-1])


def _host_bytes(array):
    require_context()
    require(array.flags.c_contiguous, "a host array is not contiguous")
    require(any(np.shares_memory(array, each.storage) for each in _pinned), "host memory is not page-locked")
    traffic["bytes"] += array.nbytes
    return array.reshape(-1).view(np.uint8)


class Stream:
    queues = {}  # noqa: RUF012

    def __init__(self):
        require_context()
        self.handle = len(Stream.queues) + 1
        Stream.queues[self.handle] = []

    def synchronize(self):
        require_context()
        traffic["waits"] += 1
        queue, Stream.queues[self.handle] = Stream.queues[self.handle], []
        if has_fault("launch"):
            raise LaunchError("cuStreamSynchronize failed: an illegal memory access was encountered")
        for work in queue:
            work()


def memcpy_htod_async(dest, src, stream):
    host = _host_bytes(src)
    as_queued = host.copy()

    def copy():
        require(np.array_equal(host, as_queued), "a host buffer was written before the stream had sent it")
        device_bytes(dest, len(host))[:] = host

    Stream.queues[stream.handle].append(copy)


def memcpy_dtoh_async(dest, src, stream):
    host = _host_bytes(dest)
    host[:] = _POISON  # so that a read before the stream is synchronised cannot pass for a result

    def copy():
        host[:] = device_bytes(src, len(host))

    Stream.queues[stream.handle].append(copy)
