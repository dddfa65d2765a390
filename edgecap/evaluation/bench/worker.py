"""The child process that one variant runs in, so that its start-up time and memory are its own.

It reads a request a line, and answers each with a line. All are JSON.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from edgecap.evaluation.bench.results import Variant
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends.onnxruntime import open_session
from edgecap_runtime.model.captioner import Captioner

YARDSTICK = Path(__file__).with_name("yardstick.onnx")
_CAMERA_SIZE = (640, 480)
Work = Callable[[Pixels], tuple[str, dict[str, float]]]  # gives a caption, and the milliseconds of its stages


def serve(load: Callable[[], Work]) -> None:
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # what libraries print must not pass for an answer
        try:
            work = load()
            for line in sys.stdin:
                print(json.dumps(_answer(work, **json.loads(line))), file=answers, flush=True)
        except EdgecapError as error:
            print(json.dumps({"error": str(error)}), file=answers, flush=True)


def _answer(work: Work, photos: list[str], as_camera: bool) -> dict[str, object]:
    frames = [read_photo(photo) for photo in photos]
    texts, times = [], []
    for frame in [np.asarray(cv2.resize(each, _CAMERA_SIZE), np.uint8) for each in frames] if as_camera else frames:
        started = time.perf_counter()
        text, stages = work(frame)
        times.append({"total": (time.perf_counter() - started) * 1000, **stages})
        texts.append(text)
    # Not getrusage, whose peak starts at the parent's.
    (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return {"texts": texts, "times": times, "peak_memory_mb": int(peak_kb) * 1024 / 1e6}


def _load(folder: Path, variant: Variant, held: ExitStack) -> Work:
    cv2.setNumThreads(variant.threads)
    if variant.backend == "pytorch":
        from edgecap.models.backend import load_torch_captioner

        captioner = load_torch_captioner(folder, variant.beam, variant.threads)
    else:
        captioner = Captioner.load(folder, beam=variant.beam, threads=variant.threads, backend=variant.backend)
    return captioning(held.enter_context(captioner))


def captioning(captioner: Captioner) -> Work:
    def work(frame: Pixels) -> tuple[str, dict[str, float]]:
        caption = captioner.caption(frame)
        return caption.text, caption.stage_ms

    return work


def _load_yardstick(threads: int) -> Work:
    session = open_session(YARDSTICK, threads)
    inputs = {each.name: np.zeros(each.shape, np.uint8) for each in session.get_inputs()}

    def work(_frame: Pixels) -> tuple[str, dict[str, float]]:
        session.run(None, inputs)
        return "", {}

    return work


if __name__ == "__main__":
    match sys.argv[1:]:
        case [threads]:
            serve(lambda: _load_yardstick(int(threads)))
        case [folder, variant]:
            with ExitStack() as held:
                serve(lambda: _load(Path(folder), Variant(**json.loads(variant)), held))
