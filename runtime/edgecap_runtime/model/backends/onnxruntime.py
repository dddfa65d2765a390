"""The CPU backend."""

import copy
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from edgecap_runtime.camera.pipeline import cores
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends import (
    FIRST_STATE,
    Encoding,
    Floats,
    GraphBackend,
    GraphFunction,
    Step,
    beam_mask,
    first_beam_slots,
)
from edgecap_runtime.settings import MAX_BEAM
from edgecap_runtime.system.memory import release_memory

Buffers = dict[str, NDArray[Any]]
_CARRIED = ("hidden", "cell", "words", "scores")
_MAX_DEFAULT_THREADS = 4  # one frame has too little work to share among more


def default_threads() -> int:
    return min(cores(), _MAX_DEFAULT_THREADS)


def session_options(threads: int | None) -> onnxruntime.SessionOptions:
    onnxruntime.disable_telemetry_events()  # for a program that imported it before it imported us
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or default_threads()
    options.log_severity_level = 3
    # Threads that spin after a run would drain the battery, and fight the other graph's threads for cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def open_session(
    graph: Path | bytes, threads: int | None = None, for_tensorrt: bool = False, plans_memory: bool = True
) -> onnxruntime.InferenceSession:
    options = session_options(threads)
    options.enable_mem_pattern = plans_memory  # a plan gets a block of its own, beside those of the first run
    if for_tensorrt:
        # Take the Q/DQ nodes as written. ONNX Runtime's own bias quantisation ruins a graph with FP16 scales.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    release_memory()  # packing the weights frees the file's copy of them
    return session


def open_graph(graph: Path | bytes) -> GraphFunction:
    """A small graph as a function from its inputs to its outputs. It has too little work for a second thread."""
    session = open_session(graph, threads=1)
    names = [tensor.name for tensor in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))


class OnnxRuntimeBackend(GraphBackend):
    """The step reads and writes buffers that are allocated once. Two sets of them take turns to hold the state."""

    _FOR_TENSORRT = False

    def __init__(self, encoder: Path | bytes, decoder_step: Path | bytes, threads: int | None = None) -> None:
        self._encoder = open_session(encoder, threads, self._FOR_TENSORRT)
        self._decoder_step = open_session(decoder_step, 1, self._FOR_TENSORRT)  # a second thread would only spin
        self._input = self._encoder.get_inputs()[0].name
        self._outputs = [tensor.name for tensor in self._encoder.get_outputs()]
        self._first_slots = first_beam_slots()
        self._allocate()

    def fork(self) -> "OnnxRuntimeBackend":
        """For another thread: the same sessions and weights, with buffers of its own."""
        other = copy.copy(self)
        other._allocate()
        return other

    def encode(self, pixels: Pixels | Floats) -> None:
        """The region generator's graphs take a region's vector in place of pixels."""
        outputs = self._encoder.run(self._outputs, {self._input: pixels[np.newaxis]})
        self.resume(dict(zip(self._outputs, outputs, strict=True)))

    def resume(self, encoding: Encoding) -> None:
        changed = ("hidden", "cell") if encoding is self.encoding else FIRST_STATE
        for name, values in (self._first_slots | {name: encoding[name] for name in changed}).items():
            self._shared[name][:] = values
        self.set_logit_bias(np.zeros(1, np.float32))
        self.encoding = encoding
        self._turn = 0
        self._beams = 1

    def set_logit_bias(self, bias: Floats) -> None:
        if "penalties" in self._shared:  # an early bundle with no heads takes none
            self._shared["penalties"][:] = bias

    def step(self, width: int) -> Step:
        beams = self._beams
        buffers = self._advance(width)
        words, parents, scores = (buffers[name][:width].tolist() for name in ("next_words", "parents", "next_scores"))
        return Step(words, parents, scores, buffers["end_scores"][:beams].tolist(), buffers["attention"][:beams].copy())

    def force(self, word: int) -> Floats:
        self._turns[self._turn]["words"][:] = word
        return self._advance(1)["log_probs"][0].copy()

    def close(self) -> None:
        """Sessions hold only memory."""

    def _allocate(self) -> None:
        first = self._shared = _buffers_for([*self._decoder_step.get_inputs(), *self._decoder_step.get_outputs()])
        second = first | {name: first[f"next_{name}"] for name in _CARRIED}
        self._turns = (first, second | {f"next_{name}": first[name] for name in _CARRIED})
        self._steps: dict[tuple[int, int, int], onnxruntime.IOBinding] = {}
        self.encoding = {}
        self._turn = 0
        self._beams = 1

    def _advance(self, width: int) -> Buffers:
        buffers = self._turns[self._turn]
        key = (self._turn, self._beams, width)
        if key not in self._steps:
            self._steps[key] = _bind(self._decoder_step, buffers, {"beams": self._beams, "width": width})
        self._set_width(width)
        self._decoder_step.run_with_iobinding(self._steps[key])
        self._turn = 1 - self._turn
        self._beams = width
        return buffers

    def _set_width(self, width: int) -> None:
        if "width" in self._shared:  # otherwise the graph gives its best MAX_BEAM, and the first are used
            self._shared["width"][0] = width


class TensorRtGraphsOnCpu(OnnxRuntimeBackend):
    """Runs the graphs meant for TensorRT, slowly, so that their accuracy can be measured without a GPU."""

    _FOR_TENSORRT = True

    def _set_width(self, width: int) -> None:
        self._shared["lane_mask"][:] = beam_mask(width)


def _buffers_for(tensors: Sequence[onnxruntime.NodeArg]) -> Buffers:
    """With room for the widest beam. Only a tensor's first side varies, so a narrower one is the buffer's start."""
    buffers = {}
    for tensor in tensors:
        dtype = tensor.type.removeprefix("tensor(").removesuffix(")")
        shape = [side if isinstance(side, int) else MAX_BEAM for side in tensor.shape]
        buffers[tensor.name] = np.zeros(shape, "float32" if dtype == "float" else dtype)
    return buffers


def _bind(session: onnxruntime.InferenceSession, buffers: Buffers, sides: dict[str, int]) -> onnxruntime.IOBinding:
    binding = session.io_binding()
    for bind, tensors in ((binding.bind_input, session.get_inputs()), (binding.bind_output, session.get_outputs())):
        for tensor in tensors:
            buffer = buffers[tensor.name]
            shape = [sides.get(side, side) for side in tensor.shape]
            if math.prod(shape) > buffer.size:
                raise EdgecapError(f"The graphs disagree on the size of {tensor.name}.", "Export the bundle again.")
            bind(tensor.name, "cpu", 0, buffer.dtype.type, shape, buffer.ctypes.data)
    return binding
