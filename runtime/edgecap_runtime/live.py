"""The running program: capture, inference and speech each on a thread, and the narrator between them."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from edgecap_runtime.captioner import Captioner
from edgecap_runtime.capture import Capture
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.inference import Inference
from edgecap_runtime.narrator import STOPPED, Narrator, Utterance
from edgecap_runtime.settings import Settings
from edgecap_runtime.sources import Source
from edgecap_runtime.speech.speaker import Speaker

Event = dict[str, object]
_TICK_S = 0.02


class LiveRun:
    def __init__(
        self,
        source: Source,
        captioner: Captioner,
        speaker: Speaker,
        settings: Settings,
        emit: Callable[[Event], None],
    ) -> None:
        self._capture = Capture(source, settings.camera.rotation)
        self._inference = Inference(captioner, self._capture, settings.model.captions_per_s)
        self._narrator = Narrator(settings.narrator)
        self._speaker, self._emit = speaker, emit
        self._utterances = 0
        self._stop_requested = False

    def request_stop(self) -> None:
        """Takes no lock, so a signal handler may call it."""
        self._stop_requested = True

    def run(self, seconds: float = math.inf, on_first_frame: Callable[[float], None] | None = None) -> None:
        """Describe until the video ends, `seconds` have passed since the first frame, or a stop is requested."""
        with self._capture, self._inference, self._speaker:
            try:
                while not self._stop_requested and not self._capture.finished and not self._capture.newest:
                    self._capture.frame_after(0)
                if started_at := self._capture.started_at:
                    if on_first_frame:
                        on_first_frame(started_at)
                    while not self._stop_requested and time.monotonic() - started_at < seconds and self._tick():
                        time.sleep(_TICK_S)
            except Exception:
                self._say_last_words()
                raise
            finally:
                for worker in (self._capture, self._inference, self._speaker):
                    worker.stop()  # together, so that their waits overlap
        frame, captions = self._capture.newest, self._inference.count
        self._emit(
            {
                "event": "summary",
                "seconds": self._elapsed_s(),
                "frames": frame.number if frame else 0,
                "captions": captions,
                "utterances": self._utterances,
                "mean_caption_ms": round(self._inference.total_ms / captions, 1) if captions else None,
            }
        )

    def _tick(self) -> bool:
        """Let the narrator look once. Returns whether there is more to do."""
        ended, speaking = self._capture.finished, self._speaker.speaking
        if self._inference.finished:
            return False
        frame, sighting = self._capture.newest, self._inference.newest
        assert frame
        utterance = self._narrator.next_utterance(time.monotonic(), None if ended else frame.time, sighting, speaking)
        if utterance:
            self._say(utterance)
        caught_up = sighting is not None and sighting.frame_number == frame.number
        return not (ended and caught_up and not speaking and not utterance)

    def _say(self, utterance: Utterance) -> None:
        def on_start() -> None:
            self._utterances += 1
            seen = utterance.frame_time
            self._emit(
                {
                    "event": "say",
                    "kind": utterance.kind,
                    "text": utterance.text,
                    "t": self._elapsed_s(),
                    "frame_age_ms": None if seen is None else round((time.monotonic() - seen) * 1000),
                }
            )

        self._speaker.say(utterance.text, on_start)

    def _say_last_words(self) -> None:
        """The wearer cannot read the error that is about to be printed."""
        self._say(Utterance("fault", STOPPED))
        with suppress(EdgecapError, OSError):  # the fault may be the sound card's
            while self._speaker.speaking and not self._stop_requested:
                time.sleep(_TICK_S)

    def _elapsed_s(self) -> float:
        started_at = self._capture.started_at
        return round(time.monotonic() - started_at, 3) if started_at else 0.0
