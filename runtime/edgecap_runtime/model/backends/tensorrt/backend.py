"""Runs two engines on one stream. Regions and the LSTM's state never leave the GPU during a caption."""

import atexit
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import NO_FEATURES, Floats, Step, beam_mask, first_beam_slots
from edgecap_runtime.model.backends.tensorrt.gpu import Gpu, Session, TensorRtError

_STATE = ("hidden", "cell")
_CARRIED = (*_STATE, "words", "scores")


@dataclass
class _Buffer:
    """One allocation for each tensor, since CUDA aligns allocations to the 256 bytes that TensorRT needs."""

    device: Any
    host: NDArray[Any]  # page-locked, or a copy could not be asynchronous


class TensorRtBackend:
    def __init__(self, gpu: Gpu, encoder_plan: bytes, step_plan: bytes) -> None:
        self._trt, self._cuda = gpu.trt, gpu.cuda
        # TensorRT's objects live only in these, so that `close` decides the order in which they die.
        self._runtime: Any = None
        self._engines: dict[str, Any] = {}
        self._contexts: dict[str, Any] = {}
        self._tensor_names: dict[str, list[str]] = {}
        self._buffers: dict[str, _Buffer] = {}
        self._stream: Any = None
        self._beams, self._mask_width, self._closed = 1, 0, False
        self._session = Session(gpu)
        atexit.register(self.close)
        try:
            with self._session.current():
                self._stream = self._cuda.Stream()
                self._runtime = self._session.create(self._trt.Runtime)
                self._load("encoder", encoder_plan)
                self._load("step", step_plan)
        except BaseException:
            self.close()
            raise

    def encode(self, pixels: Pixels) -> None:
        if self._closed:
            raise TensorRtError("This captioner has been closed.", "Load it again.")
        with self._session.current():
            self._upload("pixels", pixels)
            self._execute("encoder")
            for name in _STATE:
                self._copy(f"first_{name}", name)
            self._reset_beams()

    def restart(self) -> None:
        with self._session.current():
            for name in _STATE:
                self._copy(name, f"first_{name}")
            self._reset_beams()

    def features(self) -> Floats:
        if "features" not in self._buffers:
            return NO_FEATURES
        with self._session.current():
            return self._download(features=None)[0].astype(np.float32)

    def set_logit_bias(self, bias: Floats) -> None:
        if "penalties" in self._buffers:  # an early bundle with no heads takes none
            with self._session.current():
                self._upload("penalties", bias)

    def step(self, width: int) -> Step:
        beams = self._beams
        with self._session.current():
            self._advance(width)
            words, parents, scores, end_scores, attention = self._download(
                words=width, parents=width, scores=width, end_scores=beams, attention=beams
            )
        vocabulary_size = self._buffers["log_probs"].host.shape[1]
        in_range = min(*words, *parents) >= 0 and max(words) < vocabulary_size and max(parents) < beams
        if not (in_range and np.isfinite(scores).all()):
            raise TensorRtError("The TensorRT engine gave impossible numbers.", "Rebuild it: edgecap build --force")
        return Step(words.tolist(), parents.tolist(), scores.tolist(), end_scores.tolist(), attention)

    def regions(self) -> Floats:
        with self._session.current():
            return self._download(regions=None)[0].astype(np.float32)

    def force(self, word: int) -> Floats:
        with self._session.current():
            self._upload("words", np.array(word))
            self._advance(1)
            return self._download(log_probs=1)[0][0]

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
            for each in {name, f"first_{name}" if name in _STATE else name} - self._buffers.keys():
                device = self._cuda.mem_alloc(math.prod(shape) * dtype.itemsize)
                self._buffers[each] = _Buffer(device, self._cuda.pagelocked_empty(shape, dtype))

    def _reset_beams(self) -> None:
        for name, values in (first_beam_slots() | {"penalties": np.array(0)}).items():
            if name in self._buffers:
                self._upload(name, values)
        self._stream.synchronize()  # the host buffers just sent are about to be written again
        self._beams = 1

    def _copy(self, target: str, source: str) -> None:
        to, of = self._buffers[target], self._buffers[source]
        self._cuda.memcpy_dtod_async(to.device, of.device, of.host.nbytes, self._stream)

    def _advance(self, width: int) -> None:
        if width != self._mask_width:
            self._upload("lane_mask", beam_mask(width))
            self._mask_width = width
        self._execute("step")
        buffers = self._buffers
        for name in _CARRIED:  # this step's outputs are the next one's inputs, with no copy
            buffers[name], buffers[f"next_{name}"] = buffers[f"next_{name}"], buffers[name]
        self._beams = width

    def _execute(self, role: str) -> None:
        for name in self._tensor_names[role]:
            address = int(self._buffers[name].device)
            self._session.check(self._contexts[role].set_tensor_address(name, address), f"bind {name}")
        self._session.check(self._contexts[role].execute_async_v3(self._stream.handle), f"run the {role} engine")

    def _upload(self, name: str, values: NDArray[Any]) -> None:
        buffer = self._buffers[name]
        buffer.host[...] = values
        self._cuda.memcpy_htod_async(buffer.device, buffer.host, self._stream)

    def _download(self, **rows: int | None) -> list[NDArray[Any]]:
        """Copies of the first rows of each tensor, once the stream has caught up."""
        for name, count in rows.items():
            self._cuda.memcpy_dtoh_async(self._buffers[name].host[:count], self._buffers[name].device, self._stream)
        self._stream.synchronize()
        return [self._buffers[name].host[:count].copy() for name, count in rows.items()]
