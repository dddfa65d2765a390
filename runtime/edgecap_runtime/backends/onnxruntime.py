"""The CPU backend."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from edgecap_runtime.backends import Floats, Step
from edgecap_runtime.backends.lanes import first_lanes, lane_mask
from edgecap_runtime.preprocess import Pixels
from edgecap_runtime.vocabulary import START

_ENCODER_OUTPUTS = ("regions", "keys", "hidden", "cell")
_CARRIED = ("hidden", "cell", "words", "scores")
_MAX_DEFAULT_THREADS = 4  # one frame has too little work to share among more
# The serialised ONNX graph y = MatMulInteger(uint8 a, int8 b). The wearable has no `onnx` package to build it.
_INTEGER_PRODUCT = (
    b'\x08\x07:>\n\x18\n\x01a\n\x01b\x12\x01y"\rMatMulInteger\x12\x01pZ\t\n\x01a\x12\x04\n\x02\x08\x02'
    b"Z\t\n\x01b\x12\x04\n\x02\x08\x03b\t\n\x01y\x12\x04\n\x02\x08\x06B\x04\n\x00\x10\r"
)


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MAX_DEFAULT_THREADS)


@functools.cache
def fast_int8_overflows() -> bool:
    """x86 processors without VNNI sum pairs of products in 16 bits, and silently clip large ones."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(_INTEGER_PRODUCT, options, providers=["CPUExecutionProvider"])
    (product,) = session.run(None, {"a": np.full((4, 64), 255, np.uint8), "b": np.full((64, 16), 127, np.int8)})
    return bool((product != 64 * 255 * 127).any())


def open_session(
    graph: Path | bytes, threads: int | None = None, for_tensorrt: bool = False
) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # for a program that imported it before it imported us
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or default_threads()
    options.log_severity_level = 3
    # Threads that spin after a run would drain the battery, and fight the other graph's threads for cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if fast_int8_overflows():  # this picks exact kernels, which take twice as long
        options.add_session_config_entry("session.x64quantprecision", "1")
    if for_tensorrt:
        # Take the Q/DQ nodes as written. ONNX Runtime's own bias quantisation ruins a graph with FP16 scales.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxRuntimeBackend:
    _FOR_TENSORRT = False

    def __init__(self, encoder: Path | bytes, decoder_step: Path | bytes, threads: int | None = None) -> None:
        self._encoder = open_session(encoder, threads, self._FOR_TENSORRT)
        self._decoder_step = open_session(decoder_step, threads, self._FOR_TENSORRT)
        self._state: dict[str, NDArray[Any]] = {}
        self._beams = 1

    def encode(self, pixels: Pixels) -> None:
        outputs = self._encoder.run(_ENCODER_OUTPUTS, {"pixels": pixels[np.newaxis]})
        self._state = dict(zip(_ENCODER_OUTPUTS, outputs, strict=True)) | self._first_beam()
        self._beams = 1

    def step(self, width: int) -> Step:
        beams = self._beams
        parents, end_scores, attention = self._advance(width, "parents", "end_scores", "attention")
        words, scores = self._state["words"][:width].tolist(), self._state["scores"][:width].tolist()
        return Step(words, parents[:width].tolist(), scores, end_scores[:beams].tolist(), attention[:beams])

    def regions(self) -> Floats:
        return self._state["regions"].astype(np.float32)

    def follow(self, word: int) -> Floats:
        self._state["words"] = np.full_like(self._state["words"], word)
        return self._advance(1, "log_probs")[0][0]

    def close(self) -> None:
        """Sessions hold only memory."""

    def _advance(self, width: int, *wanted: str) -> list[NDArray[Any]]:
        names = [f"next_{name}" for name in _CARRIED]
        outputs = self._decoder_step.run([*names, *wanted], self._state | self._width_input(width))
        self._state.update(zip(_CARRIED, outputs, strict=False))
        self._beams = width
        return outputs[len(names) :]

    def _first_beam(self) -> dict[str, NDArray[Any]]:
        return {"words": np.array([START], np.int64), "scores": np.zeros(1, np.float32)}

    def _width_input(self, width: int) -> dict[str, NDArray[Any]]:
        return {"width": np.array([width], np.int64)}


class TensorRtGraphsOnCpu(OnnxRuntimeBackend):
    """Runs the graphs meant for TensorRT, slowly, so that their accuracy can be measured without a GPU."""

    _FOR_TENSORRT = True

    def _first_beam(self) -> dict[str, NDArray[Any]]:
        return first_lanes()

    def _width_input(self, width: int) -> dict[str, NDArray[Any]]:
        return {"lane_mask": lane_mask(width)}
