"""Records the camera's view with what was said, and when, so that a sighted builder can review a walk."""

import textwrap
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgecap_runtime.camera.capture import Capture
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.messages import Utterance
from edgecap_runtime.system.worker import Worker

_FPS, _WIDTH, _LINE_HEIGHT, _LINES, _LINE_LENGTH = 10, 640, 22, 4, 68
_COLOURS = {"fault": (255, 90, 90), "hint": (255, 210, 80)}
_SPEAKING, _SAID = (255, 255, 255), (140, 140, 140)


def check_destination(path: Path, video: Path | None) -> None:
    if path.suffix.lower() != ".mp4" or not path.parent.is_dir() or path.is_dir():
        raise EdgecapError(f"Cannot record to {path}.", "Name a .mp4 file in a folder that exists.")
    if video and path.exists() and path.samefile(video):
        raise EdgecapError(f"--annotate {path} would overwrite the video.", "Choose another name.")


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
        try:
            written = 0
            while not written or not self.stopping.wait(first.time + written / _FPS - time.monotonic()):
                view = cv2.resize((self._capture.newest or first).upright(), size, interpolation=cv2.INTER_AREA)
                writer.write(np.vstack([view, self._banner(written / _FPS)]))
                written += 1
        finally:
            writer.release()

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
