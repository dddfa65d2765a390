"""Captions the newest frame, over and over, and keeps only the newest caption."""

import time
from collections.abc import Callable

from edgecap_runtime.captioner import Caption
from edgecap_runtime.capture import Capture
from edgecap_runtime.narrator import Sighting
from edgecap_runtime.preprocess import Pixels
from edgecap_runtime.worker import Worker

_POLL_S = 0.02


class Inference(Worker):
    def __init__(self, caption: Callable[[Pixels], Caption], capture: Capture) -> None:
        super().__init__()
        self._caption, self._capture = caption, capture
        self.interval_s = 0.0  # between captions. The owner may change it at any time; infinity pauses.
        self.newest: Sighting | None = None
        self.count = 0
        self.total_ms = 0.0

    def work(self) -> None:
        started = 0.0
        while not self.stopping.is_set():
            self.beat()
            if (remaining_s := self.interval_s - (time.monotonic() - started)) > 0:
                self.stopping.wait(min(remaining_s, _POLL_S))
            elif frame := self._capture.frame_after(self.newest.frame_number if self.newest else 0):
                started = time.monotonic()
                caption = self._caption(frame.upright())
                self.count += 1
                self.total_ms += caption.ms
                self.newest = Sighting(caption.text, frame.number, frame.time)
