"""Records the camera's view with what was said, and when, so that a sighted builder can review a walk."""

import errno
import os
import resource
import shutil
import tempfile
import textwrap
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgecap_runtime.camera.addresses import reads_file
from edgecap_runtime.camera.capture import Capture
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import CameraSettings
from edgecap_runtime.system.worker import Worker
from edgecap_runtime.utterance import Utterance

_FPS, _WIDTH, _LINE_HEIGHT, _LINES, _LINE_LENGTH = 10, 640, 22, 4, 68
_BUFFERED_BYTES, _INDEX_BYTES_PER_FRAME = 512 << 10, 16  # FFmpeg writes 256 kB at a time
_COLOURS = {"fault": (255, 90, 90), "hint": (255, 210, 80)}
_SPEAKING, _SAID = (255, 255, 255), (140, 140, 140)


def check_not_the_source(path: Path, video: Path | None, camera: CameraSettings) -> None:
    if any(reads_file(name, path) for name in ([str(video)] if video else camera.names)):
        raise EdgecapError(f"Recording to {path} would overwrite the video.", "Choose another name.")


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".mp4" or not path.parent.is_dir() or path.is_dir():
        raise EdgecapError(f"Cannot record to {path}.", "Name a .mp4 file in a folder that exists.")


class Annotator(Worker):
    """Its frames follow the clock, so the file keeps step with --audio-out, and shows a stalled camera as one."""

    _join_timeout_s = 5.0  # an MP4 is unreadable until it is closed

    def __init__(self, path: Path, capture: Capture, is_speaking: Callable[[], bool]) -> None:
        super().__init__()
        self._path, self._capture, self._is_speaking = path, capture, is_speaking
        self._said: tuple[Utterance, float] | None = None

    def show(self, utterance: Utterance, t: float) -> None:
        self._said = utterance, t

    def work(self) -> None:
        while not (first := self._capture.frame_after(0)):
            if self.stopping.is_set():
                return
        height, width = first.upright().shape[:2]
        size = _WIDTH, min(max(round(height / width * _WIDTH / 2) * 2, 2), 2 * _WIDTH)
        whole = _WIDTH, size[1] + _LINES * _LINE_HEIGHT
        writer = cv2.VideoWriter(str(self._path.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), _FPS, whole)
        if not writer.isOpened():
            raise EdgecapError(f"Cannot write {self._path}.", "Check that you may write there.")
        written = 0
        try:
            with tempfile.TemporaryFile(dir=self._path.resolve().parent) as reserve:
                while not written or not self.stopping.wait(first.time + written / _FPS - time.monotonic()):
                    view = cv2.resize((self._capture.newest or first).upright(), size, interpolation=cv2.INTER_AREA)
                    frame = np.vstack([view, self._banner(written / _FPS)])
                    self._make_room(reserve.fileno(), written)
                    writer.write(frame)
                    written += 1
        except OSError as error:
            raise EdgecapError(
                f"Cannot write any more to {self._path}: {error.strerror}.",
                f"It holds the first {written / _FPS:.1f} seconds. Free space, or record elsewhere.",
            ) from None
        finally:
            writer.release()
        if not cv2.VideoCapture(str(self._path.absolute()), cv2.CAP_FFMPEG).grab():
            raise EdgecapError(f"{self._path} could not be written whole.", "Check the disk, and its free space.")

    def _make_room(self, reserve: int, frames: int) -> None:
        """OpenCV reports no failed write, and an MP4 is unreadable without the index at its end.

        So we stop before a write can fail, and hold the index's space in case another program fills the disk.
        """
        needed = _BUFFERED_BYTES + _INDEX_BYTES_PER_FRAME * frames
        os.posix_fallocate(reserve, 0, needed)
        if shutil.disk_usage(self._path).free < _BUFFERED_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < self._path.stat().st_size + needed:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))

    def _banner(self, t: float) -> Pixels:
        banner = Image.new("RGB", (_WIDTH, _LINES * _LINE_HEIGHT))
        draw, font = ImageDraw.Draw(banner), ImageFont.load_default(_LINE_HEIGHT - 5)
        draw.text((_WIDTH - 6, 1), f"{t:.1f} s", _SAID, font, "ra")
        if self._said:
            utterance, said_at = self._said
            colour = _COLOURS.get(utterance.kind, _SPEAKING) if self._is_speaking() else _SAID
            lines = [f"{utterance.kind} at {said_at:.1f} s", *textwrap.wrap(utterance.text, _LINE_LENGTH)]
            for number, line in enumerate(lines[:_LINES]):
                draw.text((6, 1 + number * _LINE_HEIGHT), line, colour, font)
        return np.asarray(banner)[..., ::-1]
