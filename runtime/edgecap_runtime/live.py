"""The running program: a thread for each thing that can block, and the narrator between them."""

import logging
import math
import queue
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

from edgecap_runtime import phrases
from edgecap_runtime.accelerator import Accelerator
from edgecap_runtime.board import BoardWatch
from edgecap_runtime.bundle import Bundle
from edgecap_runtime.capture import Capture
from edgecap_runtime.controls import Message, terminal
from edgecap_runtime.controls.gpio import Gpio
from edgecap_runtime.controls.keys import Keys
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.inference import Inference
from edgecap_runtime.narrator import Narrator
from edgecap_runtime.phrases import Utterance
from edgecap_runtime.settings import Settings
from edgecap_runtime.sources import Source
from edgecap_runtime.speech.speaker import Speaker
from edgecap_runtime.systemd import Supervisor
from edgecap_runtime.worker import Worker

Event = dict[str, object]
_log = logging.getLogger(__name__)
_TICK_S = 0.02
_HOT_INTERVAL_S = 2.0
_LAST_WORDS_S = 5.0
# A thread that has not come round for this long is stuck in a native call, which only a restart can end.
# Opening a camera, and a slow sentence, each take a good while.
_STUCK_AFTER_S = {Inference: 10.0, Capture: 30.0, Speaker: 45.0}


def say_last_words(speaker: Speaker, on_start: Callable[[], None] | None = None) -> None:
    """The wearer cannot read the error that is about to be printed."""
    deadline = time.monotonic() + _LAST_WORDS_S
    speaker.say(phrases.STOPPED.text, on_start)
    with suppress(EdgecapError, OSError):  # the fault may be the sound card's
        while speaker.speaking and time.monotonic() < deadline:
            time.sleep(_TICK_S)


class LiveRun:
    def __init__(
        self, source: Source, bundle: Bundle, speaker: Speaker, settings: Settings, emit: Callable[[Event], None]
    ) -> None:
        """The speaker must be running."""
        self._settings, self._speaker, self._emit = settings, speaker, emit
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.post = self._inbox.put
        self._capture = Capture(source, settings.camera.rotation)
        self._accelerator = Accelerator(bundle, settings.model, self.post)
        self._inference = Inference(self._accelerator.caption, self._capture)
        self._board = BoardWatch(settings.board.hot_celsius, self.post)
        self._narrator = Narrator(settings, time.monotonic())
        self._supervisor = Supervisor()
        self._utterances = self._greetings = 0
        self._stop_requested = False

    @property
    def wearer_shut_down(self) -> bool:
        return self._narrator.shutting_down

    def request_stop(self) -> None:
        """Takes no lock, so a signal handler may call it."""
        self._stop_requested = True

    def run(self, seconds: float = math.inf, on_first_frame: Callable[[float], None] | None = None) -> None:
        """Describe until the video ends, `seconds` have passed since the first frame, or a stop is requested."""
        workers = [self._accelerator, self._capture, self._inference, self._board, *self._controls()]
        with ExitStack() as running:
            for worker in workers:
                running.enter_context(worker)
            try:
                self._supervisor.notify("READY=1")
                while not self._stop_requested and self.elapsed_s <= seconds:
                    if on_first_frame and self._capture.started_at:
                        on_first_frame(self._capture.started_at)
                        on_first_frame = None
                    if not self._tick():
                        break
            finally:
                for worker in workers:
                    worker.stop()  # together, so that their waits overlap
        self._speaker.stop()
        frame, captions = self._capture.newest, self._inference.count
        self._emit(
            {
                "event": "summary",
                "seconds": self.elapsed_s,
                "frames": frame.number if frame else 0,
                "captions": captions,
                "utterances": self._utterances,
                "mean_caption_ms": round(self._inference.total_ms / captions, 1) if captions else None,
                "backend": self._accelerator.backend,
            }
        )

    def _controls(self) -> Iterator[Worker]:
        controls = self._settings.controls
        for kind, bindings in ((Keys, controls.keys), (Gpio, controls.gpio)):
            try:
                if bindings:
                    yield kind(bindings, self.post)
            except EdgecapError as error:  # captions are worth having without buttons
                _log.warning("%s", error)
                self.post(phrases.BUTTONS_LOST)
        if terminal.has_terminal():
            _log.warning(terminal.HELP)
            yield terminal.Terminal(self.post)

    def _tick(self) -> bool:
        """Let the narrator look once. Returns whether there is more to do."""
        narrator, speaker = self._narrator, self._speaker
        ended, speaking = self._capture.finished, speaker.speaking
        if self._inference.finished:
            return False
        if self._is_turning():
            self._supervisor.feed_watchdog()
        self._inference.interval_s = self._caption_interval_s()
        has_device, connections = speaker.has_device, speaker.connections
        if connections > self._greetings:
            self._greetings = connections
            narrator.greet()

        frame, sighting, now = self._capture.newest, self._inference.newest, time.monotonic()
        frame_time = now if ended else frame.time if frame else None  # a video that has ended has not stalled
        utterance = narrator.next_utterance(now, frame_time, sighting, speaking) if has_device else None
        if utterance:
            speaker.say(utterance.text, lambda: self._report(utterance), narrator.rate)
        elif not speaking:
            caught_up = frame and sighting and sighting.frame_number == frame.number
            if narrator.shutting_down or (ended and (caught_up or self._inference.interval_s == math.inf)):
                return False
        self._read_inbox()
        return True

    def _is_turning(self) -> bool:
        threads = (self._inference, self._capture, self._speaker)
        return all(each.idle_s < _STUCK_AFTER_S[type(each)] or each.finished for each in threads)

    def _read_inbox(self) -> None:
        """Waits a tick for the first message, so that a press is answered at once."""
        with suppress(queue.Empty):
            message = self._inbox.get(timeout=_TICK_S)
            while True:
                if isinstance(message, Utterance):
                    self._narrator.announce(message)
                elif message != "down":
                    self._narrator.obey(message, time.monotonic())
                elif not self._narrator.shutting_down:
                    self._speaker.acknowledge()
                    self._narrator.button_down(time.monotonic())
                message = self._inbox.get_nowait()

    def _caption_interval_s(self) -> float:
        if not self._speaker.has_device:
            return math.inf
        if self._narrator.asked_to_describe:
            return 0.0
        if self._narrator.paused:
            return math.inf
        return _HOT_INTERVAL_S if self._board.is_hot else 1 / self._settings.model.captions_per_s

    def _report(self, utterance: Utterance) -> None:
        self._utterances += 1
        self._emit(say_event(utterance, self.elapsed_s))

    @property
    def elapsed_s(self) -> float:
        started_at = self._capture.started_at
        return round(time.monotonic() - started_at, 3) if started_at else 0.0


def say_event(utterance: Utterance, t: float) -> Event:
    seen = utterance.frame_time
    age_ms = None if seen is None else round((time.monotonic() - seen) * 1000)
    return {"event": "say", "kind": utterance.kind, "text": utterance.text, "t": t, "frame_age_ms": age_ms}
