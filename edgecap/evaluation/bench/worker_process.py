"""The child process that one variant runs in, so that its start-up time and memory are its own."""

import re
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edgecap.evaluation.bench.results import Variant
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends.onnxruntime import open_session
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.system.child import serve

YARDSTICK = Path(__file__).with_name("yardstick.onnx")
_CAMERA_SIZE = (640, 480)
Work = Callable[[Pixels], tuple[str, dict[str, float]]]  # gives a caption, and the milliseconds of its stages
Reply = tuple[list[str], list[dict[str, float]], float]  # captions, their stages' milliseconds, and peak megabytes


def _answer(work: Work, photos: list[Path], as_camera: bool) -> Reply:
    frames = [read_photo(photo) for photo in photos]
    texts = []
    times = []
    for frame in [np.asarray(cv2.resize(each, _CAMERA_SIZE), np.uint8) for each in frames] if as_camera else frames:
        started = time.perf_counter()
        text, stages = work(frame)
        times.append({"total": (time.perf_counter() - started) * 1000, **stages})
        texts.append(text)
    # Not getrusage, whose peak starts at the parent's.
    (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return texts, times, int(peak_kb) * 1024 / 1e6


def load_variant(folder: Path, variant: Variant) -> Work:
    cv2.setNumThreads(variant.threads)
    if variant.backend == "pytorch":
        from edgecap.models.backend import load_torch_captioner

        captioner = load_torch_captioner(folder, variant.beam, variant.threads)
    else:
        captioner = Captioner.load(folder, beam=variant.beam, threads=variant.threads, backend=variant.backend)
    return captioning(captioner)


def captioning(captioner: Captioner) -> Work:
    def work(frame: Pixels) -> tuple[str, dict[str, float]]:
        caption = captioner.caption(frame)
        return caption.text, caption.stage_ms

    return work


def load_yardstick(threads: int) -> Work:
    session = open_session(YARDSTICK, threads)
    inputs = {each.name: np.zeros(each.shape, np.uint8) for each in session.get_inputs()}

    def work(_frame: Pixels) -> tuple[str, dict[str, float]]:
        session.run(None, inputs)
        return "", {}

    return work


if __name__ == "__main__":
    serve(lambda load, *arguments: nullcontext(partial(_answer, load(*arguments))))
