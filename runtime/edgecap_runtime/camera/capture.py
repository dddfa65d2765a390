"""Reads a source without pause and keeps only its newest frames, so that no driver's buffer grows old."""

import math
import threading
import time
from dataclasses import dataclass

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.camera.sources import OPEN_TIMEOUT_S, Source
from edgecap_runtime.system.worker import Worker

_KEPT_FRAMES = 3
_ROTATIONS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


@dataclass(frozen=True, eq=False)
class Frame:
    number: int  # from 1
    time: float  # when it arrived, on the monotonic clock
    pixels: Pixels
    rotation: int = 0

    def upright(self) -> Pixels:
        """Turned on demand, since most frames are never looked at."""
        if not self.rotation:
            return self.pixels
        return np.asarray(cv2.rotate(self.pixels, _ROTATIONS[self.rotation]), np.uint8)


def with_frame(recent: tuple[Frame, ...], time: float, pixels: Pixels, rotation: int = 0) -> tuple[Frame, ...]:
    """The sliding window of recent frames, after one more. The newest comes last."""
    return (*recent[1 - _KEPT_FRAMES :], Frame(recent[-1].number + 1 if recent else 1, time, pixels, rotation))


class Capture(Worker):
    def __init__(self, source: Source, rotation: int = 0) -> None:
        super().__init__()
        self._source, self._rotation = source, rotation
        self._arrival = threading.Condition()
        self._deadline = math.inf
        self.recent: tuple[Frame, ...] = ()
        self.started_at: float | None = None

    def work(self) -> None:
        self._deadline = time.monotonic() + OPEN_TIMEOUT_S
        for pixels in self._source.frames(self.stopping):
            self.beat()
            if pixels is not None:
                with self._arrival:
                    self.recent = with_frame(self.recent, time.monotonic(), pixels, self._rotation)
                    self.started_at = self.started_at or self.recent[-1].time
                    self._arrival.notify_all()
            if self.stopping.is_set():
                return

    @property
    def newest(self) -> Frame | None:
        return self.recent[-1] if self.recent else None

    @property
    def finished(self) -> bool:
        """Whether a video has ended. Raises if the source never gave a frame."""
        finished = super().finished
        if self.newest is None and self._source.no_picture and (finished or time.monotonic() > self._deadline):
            raise self._source.no_picture
        return finished

    def frame_after(self, number: int, timeout_s: float = 0.1) -> Frame | None:
        """The newest frame, if one later than `number` comes in time."""
        with self._arrival:
            arrived = self._arrival.wait_for(lambda: self.newest and self.newest.number > number, timeout_s)
            return self.newest if arrived else None
