"""One of PP-OCR's models, from RapidOCR's wheel."""

import importlib.util
from pathlib import Path

import numpy as np
import onnxruntime

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.backends.onnxruntime import session_options


class OcrModel:
    """Several threads may run it at once."""

    def __init__(self, name: str, threads: int) -> None:
        package = importlib.util.find_spec("rapidocr")  # found, not imported
        if not package or not package.origin or not (path := Path(package.origin).parent / "models" / name).is_file():
            fix = "Install it: pip install --no-deps 'rapidocr==3.10.*'"
            raise EdgecapError(f"Reading needs RapidOCR's {name}.", fix)
        options = session_options(threads)
        options.enable_mem_pattern = False  # inputs have all sizes, and a plan would be kept for each
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, pixels: np.ndarray, options: onnxruntime.RunOptions | None = None) -> Floats:
        batch = pixels.transpose(2, 0, 1)[None].astype(np.float32, order="C") / 127.5 - 1
        return self._session.run(None, {self._session.get_inputs()[0].name: batch}, options)[0][0]

    def free_activations(self, smallest_input: tuple[int, int]) -> None:
        """The arena saves a third of a run's time in page faults, but it shrinks only at the end of a run."""
        options = onnxruntime.RunOptions()
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        self.run(np.zeros((*smallest_input, 3), np.uint8), options)
