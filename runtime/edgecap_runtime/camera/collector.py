"""Saves varied frames for calibration."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from edgecap_runtime.camera.capture import Capture
from edgecap_runtime.camera.photos import find_photos, read_photo
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.storage import write_file

_THUMBNAIL_SIZE = 16
# In grey levels. Sensor noise and a change of exposure stay well below these.
_MIN_CONTRAST = 8.0
_MIN_DIFFERENCE = 10.0
_STALL_TIMEOUT_S = 10.0


class Deduplicator:
    def __init__(self) -> None:
        self._thumbnails: list[np.ndarray] = []

    def accept(self, pixels: Pixels) -> bool:
        """Remember a view if it shows something, and differs from all that came before."""
        thumbnail = preprocess(pixels, _THUMBNAIL_SIZE).astype(np.float32)
        thumbnail -= thumbnail.mean(axis=(0, 1))
        is_new = all(np.abs(thumbnail - other).mean() >= _MIN_DIFFERENCE for other in self._thumbnails)
        if is_new and thumbnail.std() >= _MIN_CONTRAST:
            self._thumbnails.append(thumbnail)
            return True
        return False


def collect(capture: Capture, folder: Path, seconds: float) -> Iterator[Path]:
    """Add views that the folder lacks, and yield each new file, until the source ends or time is up."""
    views = Deduplicator()
    for photo in find_photos(folder, allow_none=True) if folder.exists() else []:
        with suppress(EdgecapError):
            views.accept(read_photo(photo))
    with capture:
        number = 0
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            ended = capture.finished
            if frame := capture.frame_after(number):
                number = frame.number
                pixels = frame.upright()
                if views.accept(pixels):
                    folder.mkdir(parents=True, exist_ok=True)
                    path = folder / f"{time.time_ns()}.jpg"
                    write_file(path, cv2.imencode(".jpg", pixels)[1].tobytes())
                    yield path
            elif ended:
                return
            elif capture.newest and time.monotonic() - capture.newest.time > _STALL_TIMEOUT_S:
                raise EdgecapError("The camera has stopped.", f"Reconnect it and run again: {folder} is kept.")
