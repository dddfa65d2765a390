"""Reads a source without pause and keeps only its newest frames, so that no driver's buffer grows old."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.camera.sources import OPEN_TIMEOUT_S, STALLED_S, Camera, Source, rotate
from edgecap_runtime.system.worker import Worker

_KEPT_FRAMES = 3
_TIMED_GAPS = 16
_GAP_MARGIN = 1.5
_LONGEST_STALL_S = 15.0


@dataclass(frozen=True, eq=False)
class Frame:
    number: int  # from 1
    time: float  # when it arrived, on the monotonic clock
    pixels: Pixels
    rotation: int = 0

    def upright(self) -> Pixels:
        """Turned on demand, since most frames are never looked at."""
        return rotate(self.pixels, self.rotation)


def with_frame(recent: tuple[Frame, ...], time: float, pixels: Pixels, rotation: int = 0) -> tuple[Frame, ...]:
    """The sliding window of recent frames, after one more. The newest comes last."""
    return (*recent[1 - _KEPT_FRAMES :], Frame(recent[-1].number + 1 if recent else 1, time, pixels, rotation))


class Capture(Worker):
    def __init__(self, source: Source, rotation: int = 0, crop: float | tuple[float, ...] = 1.0) -> None:
        super().__init__()
        self._source = source
        self._rotation = rotation
        self._crop = crop
        self._arrival = threading.Condition()
        self._deadline = math.inf
        self.recent: tuple[Frame, ...] = ()
        self.started_at: float | None = None
        self.stalled_after_s = STALLED_S  # longer for a source whose frames have lately been far apart

    def work(self) -> None:
        last_at = time.monotonic()
        gaps = deque[float](maxlen=_TIMED_GAPS)
        self._deadline = last_at + OPEN_TIMEOUT_S
        for pixels in self._source.frames(self.stopping):
            self.beat()
            if pixels is not None:
                gaps.append((now := time.monotonic()) - last_at)
                last_at = now
                self.stalled_after_s = min(max(STALLED_S, _GAP_MARGIN * max(gaps)), _LONGEST_STALL_S)
                with self._arrival:
                    self.recent = with_frame(self.recent, now, centre_crop(pixels, self._crop), self._rotation)
                    self.started_at = self.started_at or now
                    self._arrival.notify_all()
            if self.stopping.is_set():
                return

    @property
    def newest(self) -> Frame | None:
        return self.recent[-1] if self.recent else None

    @property
    def finished(self) -> bool:
        """Whether a video has ended. Raises if the source never gave a frame, or is stuck."""
        finished = super().finished
        if self.newest is None and self._source.no_picture and (finished or time.monotonic() > self._deadline):
            raise self._source.no_picture
        if isinstance(self._source, Camera):
            self._source.check_not_blocked()
        return finished

    def frame_after(self, number: int, timeout_s: float = 0.1) -> Frame | None:
        """The newest frame, if one later than `number` comes in time."""
        with self._arrival:
            arrived = self._arrival.wait_for(lambda: self.newest and self.newest.number > number, timeout_s)
            return self.newest if arrived else None


def centre_crop(pixels: Pixels, crop: float | tuple[float, ...]) -> Pixels:
    width_share, height_share = crop if isinstance(crop, tuple) else (crop, crop)
    height, width = pixels.shape[:2]
    top = int(height * (1 - height_share) / 2 + 1e-6)
    left = int(width * (1 - width_share) / 2 + 1e-6)
    return pixels[top : height - top, left : width - left]
