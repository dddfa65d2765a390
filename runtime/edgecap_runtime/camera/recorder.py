"""Records the camera's view with what was said, and when, so that a sighted builder can review a walk."""

import os
import textwrap
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgecap_runtime.camera.addresses import reads_file
from edgecap_runtime.camera.capture import Capture, Frame
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import CameraSettings
from edgecap_runtime.system.worker import Worker
from edgecap_runtime.utterance import Utterance

_FPS = 10
_WIDTH = 640
_LINE_HEIGHT = 22
_LINES = 4
_LINE_LENGTH = 68
_BITS_PER_S = 2_000_000
# A plain MP4 is unreadable without the index at its end. This one is written a second at a time, each with its own
# index, and becomes a plain one when it is closed.
_SURVIVES_A_KILL = {"movflags": "hybrid_fragmented", "frag_duration": "1000000", "flush_packets": "1"}
_COLOURS = {"fault": (255, 90, 90), "hint": (255, 210, 80)}
_SPEAKING = (255, 255, 255)
_SAID = (140, 140, 140)


def check_not_the_source(path: Path, video: Path | None, camera: CameraSettings) -> None:
    if any(reads_file(name, path) for name in ([str(video)] if video else camera.names)):
        raise EdgecapError(f"Writing {path} would overwrite the source of the pictures.", "Choose another name.")


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".mp4" or not path.parent.is_dir() or path.is_dir():
        raise EdgecapError(f"Cannot record to {path}.", "Name a .mp4 file in a folder that exists.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise EdgecapError(f"Cannot write {path}.", "Check that you may write there.")


class Annotator(Worker):
    """Its frames follow the clock, so the file keeps step with --audio-out, and shows a stalled camera as one."""

    _join_timeout_s = 5.0  # for the last second, and the index

    def __init__(self, path: Path, capture: Capture, is_speaking: Callable[[], bool]) -> None:
        super().__init__()
        self._path = path
        self._capture = capture
        self._is_speaking = is_speaking
        self._said: tuple[Utterance, float] | None = None

    def show(self, utterance: Utterance, t: float) -> None:
        self._said = utterance, t

    def work(self) -> None:
        import av  # only now, since it is large

        while not (first := self._capture.frame_after(0)):
            if self.stopping.is_set():
                return
        height, width = first.upright().shape[:2]
        height = min(max(round(height / width * _WIDTH / 2) * 2, 2), 2 * _WIDTH)
        try:
            with av.open(str(self._path.absolute()), "w", "mp4", container_options=_SURVIVES_A_KILL) as file:
                stream = file.add_stream("mpeg4", _FPS)
                stream.width = _WIDTH
                stream.height = height + _LINES * _LINE_HEIGHT
                stream.bit_rate = _BITS_PER_S
                stream.thread_count = 1  # the captions come first
                for pixels in self._frames(first, height):
                    file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
                file.mux(stream.encode())
        except (OSError, av.FFmpegError) as error:
            raise EdgecapError(
                f"Cannot write any more to {self._path}: {error.strerror}.",
                "What it holds so far can be played. Free space, or record elsewhere.",
            ) from None

    def _frames(self, first: Frame, height: int) -> Iterator[Pixels]:
        written = 0
        while not written or not self.stopping.wait(first.time + written / _FPS - time.monotonic()):
            view = cv2.resize((self._capture.newest or first).upright(), (_WIDTH, height), interpolation=cv2.INTER_AREA)
            yield np.vstack([view, self._banner(written / _FPS)])
            written += 1

    def _banner(self, t: float) -> Pixels:
        banner = Image.new("RGB", (_WIDTH, _LINES * _LINE_HEIGHT))
        draw = ImageDraw.Draw(banner)
        font = ImageFont.load_default(_LINE_HEIGHT - 5)
        draw.text((_WIDTH - 6, 1), f"{t:.1f} s", _SAID, font, "ra")
        if self._said:
            utterance, said_at = self._said
            colour = _COLOURS.get(utterance.kind, _SPEAKING) if self._is_speaking() else _SAID
            lines = [f"{utterance.kind} at {said_at:.1f} s", *textwrap.wrap(utterance.text, _LINE_LENGTH)]
            for number, line in enumerate(lines[:_LINES]):
                draw.text((6, 1 + number * _LINE_HEIGHT), line, colour, font)
        return np.asarray(banner)[..., ::-1]
