"""Captions the newest frame, over and over, and keeps only the newest caption."""

import time
from dataclasses import dataclass

from edgecap_runtime.captioner import Captioner
from edgecap_runtime.capture import Capture
from edgecap_runtime.worker import Worker


@dataclass(frozen=True)
class Sighting:
    text: str
    frame_number: int
    frame_time: float


class Inference(Worker):
    def __init__(self, captioner: Captioner, capture: Capture, captions_per_s: float) -> None:
        super().__init__()
        self._captioner, self._capture, self._interval_s = captioner, capture, 1 / captions_per_s
        self.newest: Sighting | None = None
        self.count = 0
        self.total_ms = 0.0

    def work(self) -> None:
        while not self.stopping.is_set():
            if frame := self._capture.frame_after(self.newest.frame_number if self.newest else 0):
                started = time.monotonic()
                caption = self._captioner.caption(frame.upright())
                self.count += 1
                self.total_ms += caption.ms
                self.newest = Sighting(caption.text, frame.number, frame.time)
                self.stopping.wait(started + self._interval_s - time.monotonic())
