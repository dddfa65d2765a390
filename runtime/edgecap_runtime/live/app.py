"""The running program: a thread for each thing that can block, and the narrator between them."""

import logging
import math
import queue
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal

from edgecap_runtime.camera.capture import Capture
from edgecap_runtime.camera.recorder import Annotator
from edgecap_runtime.camera.sources import Source
from edgecap_runtime.controls import Input, Typed, terminal
from edgecap_runtime.controls.gpio import Gpio
from edgecap_runtime.controls.help import button_help
from edgecap_runtime.controls.keys import Keys
from edgecap_runtime.controls.piped import PipedRequests, is_piped
from edgecap_runtime.errors import EdgecapError, StuckError
from edgecap_runtime.language.en import messages
from edgecap_runtime.live.listener import Listener
from edgecap_runtime.live.model_client import ModelClient
from edgecap_runtime.live.steps import Done, StepRunner
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.model.vlm_folder import find_vlm
from edgecap_runtime.narration.faults import Health
from edgecap_runtime.narration.narrator import Narrator
from edgecap_runtime.preferences import Preferences
from edgecap_runtime.scene.observation import Observation
from edgecap_runtime.settings import Command, Settings
from edgecap_runtime.speech import FindSpeechModel
from edgecap_runtime.speech.speaker import Speaker
from edgecap_runtime.system.board import BoardMonitor
from edgecap_runtime.system.systemd import SystemdNotifier
from edgecap_runtime.system.worker import Worker
from edgecap_runtime.utterance import Utterance

Event = dict[str, object]
_log = logging.getLogger(__name__)
TICK_S = 0.05
_HOT_INTERVAL_S = 2.0
_ERASE_EVERY_S = 60.0
# A thread that has not come round for this long is stuck in a native call, which only a restart can end.
# Opening a camera, and a slow sentence, each take a good while.
_STUCK_AFTER_S = {Capture: 30.0, Speaker: 60.0}


class LiveRun:
    def __init__(
        self,
        source: Source,
        bundle: Bundle,
        speaker: Speaker,
        settings: Settings,
        emit: Callable[[Event], None],
        find_speech_model: FindSpeechModel,
        annotate: Path | None = None,
        preferences: Preferences | None = None,
        reads_stdin: bool = False,
    ) -> None:
        """The speaker must be running. `reads_stdin` takes requests from standard input, where that is no terminal."""
        self._settings = settings
        self._speaker = speaker
        self._emit = emit
        self._preferences = preferences
        # None only wakes the main loop.
        self._inbox: queue.SimpleQueue[Input | Observation | Done | None] = queue.SimpleQueue()
        self.post = self._inbox.put
        self._capture = Capture(source, settings.camera.rotation, settings.camera.crop)
        self._model = ModelClient(bundle, settings, self._capture, self.post)
        self._listener = Listener(settings.speech, settings.model.threads, speaker, find_speech_model)
        self._steps = StepRunner(self._capture, self._listener, settings.model.threads, self.post)
        self._board = BoardMonitor(settings.board.hot_celsius, self.post)
        self._annotator = Annotator(annotate, self._capture, lambda: speaker.speaking) if annotate else None
        self._piped = PipedRequests(lambda: self.post(None)) if reads_stdin and is_piped() else None
        self._systemd = SystemdNotifier()
        self.narrator = Narrator(settings, time.monotonic(), button_help(settings.controls))
        self.narrator.session.vlm.folder = find_vlm(settings.model.bundle)
        self._utterances = 0
        self._cuts = 0
        self._greetings = 0
        self._narrated_frame = 0
        self._erased_at = time.monotonic()
        self._piped_must_wait = False  # the next line came before the last one's answer, so it hears that out
        self._stop_requested = False
        speaker.on_fault = self._report
        if preferences and preferences.has_silenced:  # or the silence would pass for a fault
            self.narrator.announce(messages.TALKATIVENESS["on-request"])
        if preferences and preferences.is_newer:
            self.narrator.announce(messages.PREFERENCES_NEWER)

    def request_stop(self) -> None:
        """Takes no lock, so a signal handler may call it."""
        self._stop_requested = True

    def run(self, seconds: float = math.inf, on_first_frame: Callable[[float], None] | None = None) -> None:
        """Describe until the video ends, `seconds` have passed since the first frame, or a stop is requested."""
        with ExitStack() as running:
            running.callback(self._model.close)
            running.callback(self._steps.close)
            running.callback(self._listener.close)
            own = (self._capture, self._model, self._listener, self._board, self._annotator, self._piped)
            workers = [*filter(None, own), *self._controls()]
            self._steer()
            for worker in workers:
                running.enter_context(worker)
            try:
                self._systemd.notify("READY=1")
                while not self._stop_requested and self.elapsed_s <= seconds:
                    observation = self._read_inbox()
                    if on_first_frame and self._capture.started_at:
                        on_first_frame(self._capture.started_at)
                        on_first_frame = None
                    self._check_threads(workers)
                    self._erase_forgotten()
                    self.narrator.session.vlm.expire(time.monotonic())
                    if not self._narrate(observation):
                        break
            finally:
                for worker in workers:
                    worker.stop()  # together, so that their waits overlap
        if self._annotator and not self._annotator.finished:  # it raises if the file could not be closed
            raise EdgecapError("The recording could not be finished in time.", "Record to a faster disk.")
        self._speaker.stop()
        frame = self._capture.newest
        captions = self._model.count
        self._emit(
            {
                "event": "summary",
                "seconds": self.elapsed_s,
                "frames": frame.number if frame else 0,
                "captions": captions,
                "utterances": self._utterances,
                "cut_short": self._cuts,
                "mean_caption_ms": round(self._model.total_ms / captions, 1) if captions else None,
                "backend": self._model.backend,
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
                self.post(messages.BUTTONS_LOST)
        if terminal.has_terminal():
            _log.warning(terminal.HELP)
            yield terminal.Terminal(self.post)

    def _narrate(self, observation: Observation | None) -> bool:
        """Give the narrator one turn. Returns whether there is more to do."""
        narrator = self.narrator
        speaker = self._speaker
        has_device = speaker.has_device
        if speaker.connections > self._greetings:
            self._greetings = speaker.connections
            narrator.on_audio_connected()
        if has_device:
            self._take_piped_request()
        speaking = speaker.speaking
        has_ended = self._capture.finished
        frame = self._capture.newest
        health = Health(frame.time if frame else None, self._model.is_down, self._capture.stalled_after_s, has_ended)
        utterance = narrator.next_utterance(time.monotonic(), health, observation, speaking) if has_device else None
        self._steer()
        levels = narrator.levels
        if self._preferences:
            self._preferences.update(levels.rate, levels.volume, levels.talkativeness)
        if utterance:
            if speaking:
                self._cuts += 1
            speaker.volume = levels.volume
            speaker.say(utterance, self._report, levels.rate)
            return True
        if speaking:
            return True
        return not (narrator.shutting_down or (has_ended and self._has_said_all()))

    def _has_said_all(self) -> bool:
        """Of a video that has ended."""
        frame = self._capture.newest
        is_caught_up = frame and (self._narrated_frame == frame.number or self._model.interval_s == math.inf)
        has_requests = not self.narrator.has_answered or (self._piped and not self._piped.lines.empty())
        return bool(is_caught_up and not (has_requests and self._speaker.has_device))

    def _take_piped_request(self) -> None:
        """A line cuts in as a press does, but lines that come together are each answered in full."""
        if not self._piped or self._piped.lines.empty():
            self._piped_must_wait = False
            return
        self._piped_must_wait |= self.narrator.owes_an_answer
        if self.narrator.has_answered or not self._piped_must_wait:
            self._on_control(Typed(self._piped.lines.get()), time.monotonic())
            self._follow_request()

    def _erase_forgotten(self) -> None:
        if time.monotonic() - self._erased_at >= _ERASE_EVERY_S:
            self._erased_at = time.monotonic()
            self.narrator.session.things.erase_expired()

    def _check_threads(self, workers: list[Worker]) -> None:
        for worker in (*workers, self._speaker):
            if not worker.finished and worker.idle_s > _STUCK_AFTER_S.get(type(worker), math.inf):
                raise StuckError(f"The {type(worker).__name__.lower()} thread is stuck.", "Check its device.")
        self._systemd.feed_watchdog()

    def _read_inbox(self) -> Observation | None:
        """Waits a tick for the first message, so that it is acted on at once. Returns the newest observation."""
        observation = None
        task = self.narrator.task
        due_in_s = task.due_at - time.monotonic() if task and self._speaker.has_device else math.inf
        with suppress(queue.Empty):
            message = self._inbox.get(timeout=min(TICK_S, max(due_in_s, 0.001)))
            while True:
                now = time.monotonic()
                if isinstance(message, Observation):
                    observation = message
                    self._narrated_frame = message.frame_number
                elif isinstance(message, Utterance):
                    self.narrator.announce(message)
                elif isinstance(message, Done):
                    self.narrator.on_done(message.step, message.outcome, now)
                elif message:
                    self._on_control(message, now)
                self._follow_request()
                message = self._inbox.get_nowait()
        return observation

    def _on_control(self, message: Typed | Command | Literal["down", "up"], now: float) -> None:
        if self.narrator.shutting_down:
            return
        if message == "down":
            self._speaker.say(messages.BEEP)
            self.narrator.on_button_down(now)
        elif message == "up":
            self._listener.release()
        elif isinstance(message, Typed):
            self._speaker.say(messages.CUT)
            self.narrator.on_text(message.text, now)
        else:
            self.narrator.on_command(message, now)

    def _follow_request(self) -> None:
        while done := self._steps.follow(self.narrator.step):
            self.narrator.on_done(done.step, done.outcome, time.monotonic())

    def _steer(self) -> None:
        self._follow_request()
        interval_s = self.narrator.interval_s if self._speaker.has_device else math.inf
        if self._board.is_hot and interval_s > 0:  # an answer is never slowed
            interval_s = max(interval_s, _HOT_INTERVAL_S)
        self._model.steer(self.narrator.query, interval_s)

    def _report(self, utterance: Utterance) -> None:
        if utterance.text:
            self._utterances += 1
            self._emit(say_event(utterance, self.elapsed_s))
            if self._annotator:
                self._annotator.show(utterance, self.elapsed_s)

    @property
    def elapsed_s(self) -> float:
        started_at = self._capture.started_at
        return round(time.monotonic() - started_at, 3) if started_at else 0.0


def say_event(utterance: Utterance, t: float) -> Event:
    age_ms = None if utterance.frame_time is None else round((time.monotonic() - utterance.frame_time) * 1000)
    event: Event = {"event": "say", "kind": utterance.kind, "text": utterance.text, "t": t, "frame_age_ms": age_ms}
    if utterance.request:
        event["request"] = utterance.request
    return event
