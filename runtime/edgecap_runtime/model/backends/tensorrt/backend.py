"""Runs two engines on one stream. The host waits once for a photo's encoding, and once for a whole search."""

import atexit
import math
from collections import deque
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import (
    FIRST_STATE,
    Encoding,
    Floats,
    GraphBackend,
    Groups,
    Step,
    beam_mask,
    first_beam_slots,
)
from edgecap_runtime.model.backends.tensorrt.gpu import Gpu, Session, TensorRtError
from edgecap_runtime.model.vocabulary import MAX_CHARACTERS, MAX_WORDS

_STATE = ("hidden", "cell", "spent")  # an early bundle's step lacks the last
_RECORDED = ("next_words", "parents", "next_scores", "end_scores", "attention")  # in the order of a `Step`
# A model of words has ended after the first of these. One of characters may need a second wait, for the rest.
_FIRST_STEPS = MAX_WORDS + 1
_MOST_STEPS = MAX_CHARACTERS + 1
_ALIGNMENT = 256  # bytes. TensorRT needs it of every tensor, and CUDA gives it to every allocation
_ZERO = np.array(0)


@dataclass
class _Buffer:
    device: Any
    host: NDArray[Any]  # page-locked, or a copy could not be asynchronous


class TensorRtBackend(GraphBackend):
    """Each step writes a row of the history, which is on the GPU, and the next step reads its words from there.

    Whatever queues work also waits for it, so no copy is under way when a host buffer is next written.
    """

    def __init__(self, gpu: Gpu, encoder_plan: bytes, step_plan: bytes) -> None:
        self._trt = gpu.trt
        self._cuda = gpu.cuda
        # TensorRT's objects live only in these, so that `close` decides the order in which they die.
        self._runtime: Any = None
        self._engines: dict[str, Any] = {}
        self._contexts: dict[str, Any] = {}
        self._tensor_names: dict[str, list[str]] = {}
        self._bound: dict[tuple[str, str], int] = {}  # the address that each engine has for each tensor
        self._buffers: dict[str, _Buffer] = {}
        self._stream: Any = None
        self._unsent: dict[str, NDArray[Any]] = {}  # inputs that go up with the next work
        self._ahead: deque[Step] = deque()  # steps that were computed before they were asked for
        self.encoding = {}
        self._steps = 0
        self._beams = 1
        self._runs_ahead = False
        self._closed = False
        self._session = Session(gpu)
        atexit.register(self.close)
        try:
            with self._session.current():
                self._stream = self._cuda.Stream()
                self._runtime = self._session.create(self._trt.Runtime)
                self._load("encoder", encoder_plan)
                self._load("step", step_plan)
                self._row = _row_type({name: self._buffers[name].host for name in _RECORDED})
                self._allocate("history", (_MOST_STEPS, self._row.itemsize), np.dtype(np.uint8))
        except BaseException:
            self.close()
            raise

    def encode(self, pixels: Pixels) -> None:
        """All of the outputs come to the host in the one wait that the heads need anyway."""
        self.encoding = {}
        self._unsent = {}
        with self._current():
            self._upload("pixels", pixels)
            self._execute("encoder")
            self.encoding = self._download([name for name in self._tensor_names["encoder"] if name != "pixels"])
        self.restart()

    def resume(self, encoding: Encoding) -> None:
        if encoding is not self.encoding:
            self._unsent |= {name: encoding[name] for name in FIRST_STATE}
        self._unsent |= first_beam_slots() | {"penalties": _ZERO, "groups": _ZERO}
        self._ahead.clear()
        self.encoding = encoding
        self._steps = 0
        self._beams = 1
        self._runs_ahead = False

    def set_logit_bias(self, bias: Floats) -> None:
        self._unsent["penalties"] = bias

    def run_ahead(self, groups: Groups | None) -> bool:
        self._runs_ahead = groups is None or "groups" in self._buffers
        self._unsent["groups"] = _ZERO if groups is None else groups
        return self._runs_ahead

    def step(self, width: int) -> Step:
        if not self._ahead:
            first = self._steps % _MOST_STEPS
            last = (_MOST_STEPS if first else _FIRST_STEPS) if self._runs_ahead else first + 1
            with self._current():
                self._queue(width, last - first)
                rows = self._download(["history"], slice(first, last))["history"].view(self._row)[:, 0]
            self._ahead.extend(self._read(rows, width))
        return self._ahead.popleft()

    def force(self, word: int) -> Floats:
        self._unsent["words"] = np.array(word)
        with self._current():
            self._queue(1, 1, words=int(self._buffers["words"].device))
            return self._download(["log_probs"], slice(1))["log_probs"][0]

    def close(self) -> None:
        """Contexts, then engines, the runtime and memory, and the CUDA context last."""
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.close)
        try:
            with self._session.current():
                try:
                    if self._stream is not None:
                        self._stream.synchronize()
                finally:
                    self._contexts.clear()
                    self._engines.clear()
                    self._runtime = self._stream = None
                    while self._buffers:
                        _, buffer = self._buffers.popitem()
                        buffer.device.free()
                        buffer.host.base.free()  # type: ignore[union-attr]
        finally:
            self._session.close()

    def _current(self) -> AbstractContextManager[None]:
        if self._closed:
            raise TensorRtError("This captioner has been closed.", "Load it again.")
        return self._session.current()

    def _load(self, role: str, plan: bytes) -> None:
        check, engines = self._session.check, self._engines  # no local for the engine: a traceback would keep it
        engines[role] = check(self._runtime.deserialize_cuda_engine(plan), f"load the {role} engine")
        self._contexts[role] = check(engines[role].create_execution_context(), f"start the {role} engine")
        self._tensor_names[role] = list(map(engines[role].get_tensor_name, range(engines[role].num_io_tensors)))
        for name in self._tensor_names[role]:
            shape = tuple(engines[role].get_tensor_shape(name))
            dtype = np.dtype(self._trt.nptype(engines[role].get_tensor_dtype(name)))
            # pycuda checks no size or type, so tensors that will share memory are compared here.
            twin = self._buffers.get(name.removeprefix("next_"))
            if min(shape) < 1 or (twin and (twin.host.shape, twin.host.dtype) != (shape, dtype)):
                raise TensorRtError(f"The engines disagree about the tensor {name}.", "Export the bundle again.")
            # No step overwrites the first state. The later ones take turns in two further buffers.
            is_state = name.removeprefix("next_") in _STATE and name.startswith("next_")
            for each in {f"{name}.0", f"{name}.1"} if is_state else {name} - self._buffers.keys():
                self._allocate(each, shape, dtype)
        if "spent" in self._tensor_names[role]:
            self._upload("spent", _ZERO)

    def _allocate(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        device = self._cuda.mem_alloc(math.prod(shape) * dtype.itemsize)
        self._buffers[name] = _Buffer(device, self._cuda.pagelocked_empty(shape, dtype))

    def _queue(self, width: int, count: int, **addresses: int) -> None:
        unsent = self._unsent | {"lane_mask": beam_mask(width)}
        self._unsent = {}
        for name in unsent.keys() & self._buffers.keys():  # an early bundle takes fewer inputs
            self._upload(name, unsent[name])
        for step in range(self._steps, self._steps + count):
            # The last step's outputs are this one's inputs, with no copy.
            last = self._outputs_of(step - 1) if step else {}
            inputs = {name.removeprefix("next_"): each for name, each in last.items() if name.startswith("next_")}
            self._execute("step", **(inputs | self._outputs_of(step) | addresses))
        self._steps += count

    def _outputs_of(self, step: int) -> dict[str, int]:
        row = int(self._buffers["history"].device) + step % _MOST_STEPS * self._row.itemsize
        recorded = {name: row + offset for name, (_, offset, *_) in (self._row.fields or {}).items()}
        states = (f"next_{name}" for name in _STATE if name in self._buffers)
        return recorded | {name: int(self._buffers[f"{name}.{step % 2}"].device) for name in states}

    def _read(self, rows: NDArray[Any], width: int) -> list[Step]:
        words, parents, scores = (rows[name][:, :width] for name in _RECORDED[:3])
        beams = [self._beams, *[width] * (len(rows) - 1)]
        vocabulary_size = self._buffers["log_probs"].host.shape[1]
        in_range = (words >= 0) & (words < vocabulary_size) & (parents >= 0) & (parents < np.array(beams)[:, None])
        if not (in_range.all() and np.isfinite(scores).all()):
            raise TensorRtError("The TensorRT engine gave impossible numbers.", "Rebuild it: edgecap build --force")
        self._beams = width
        ends = (each[:count].tolist() for each, count in zip(rows["end_scores"], beams, strict=True))
        attention = (each[:count] for each, count in zip(rows["attention"], beams, strict=True))
        return list(map(Step, words.tolist(), parents.tolist(), scores.tolist(), ends, attention))

    def _execute(self, role: str, **addresses: int) -> None:
        """A tensor that is given no address is in its own buffer. A context keeps an address until given another."""
        for name in self._tensor_names[role]:
            address = addresses[name] if name in addresses else int(self._buffers[name].device)
            if self._bound.get((role, name)) != address:
                self._session.check(self._contexts[role].set_tensor_address(name, address), f"bind {name}")
                self._bound[role, name] = address
        self._session.check(self._contexts[role].execute_async_v3(self._stream.handle), f"run the {role} engine")

    def _upload(self, name: str, values: NDArray[Any]) -> None:
        buffer = self._buffers[name]
        buffer.host[...] = values
        self._cuda.memcpy_htod_async(buffer.device, buffer.host, self._stream)

    def _download(self, names: Iterable[str], rows: slice = slice(0, None)) -> dict[str, NDArray[Any]]:
        """Copies of these rows of each tensor, once the stream has caught up. This is the only wait."""
        hosts = {name: self._buffers[name].host[rows] for name in names}
        for name, host in hosts.items():
            source = int(self._buffers[name].device) + (rows.start or 0) * host.strides[0]
            self._cuda.memcpy_dtoh_async(host, source, self._stream)
        self._stream.synchronize()
        return {name: host.copy() for name, host in hosts.items()}


def _row_type(tensors: dict[str, NDArray[Any]]) -> np.dtype[Any]:
    """These tensors one after another, each at an aligned offset."""
    sizes = [math.ceil(each.nbytes / _ALIGNMENT) * _ALIGNMENT for each in tensors.values()]
    formats = [np.dtype((each.dtype, each.shape)) for each in tensors.values()]
    offsets = [sum(sizes[:index]) for index in range(len(sizes))]
    return np.dtype({"names": list(tensors), "formats": formats, "offsets": offsets, "itemsize": sum(sizes)})
