"""The running program: a thread for each thing that can block, and the narrator between them."""

import logging
import math
import queue
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from edgecap_runtime.camera.capture import Capture
from edgecap_runtime.camera.recorder import Annotator
from edgecap_runtime.camera.sources import Source
from edgecap_runtime.controls import Input, Typed, terminal
from edgecap_runtime.controls.gpio import Gpio
from edgecap_runtime.controls.help import button_help
from edgecap_runtime.controls.keys import Keys
from edgecap_runtime.errors import EdgecapError, PhraseError, StuckError
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages, thing_messages
from edgecap_runtime.live.listener import Listener
from edgecap_runtime.live.model_client import ModelClient
from edgecap_runtime.live.reader import OcrResult, Reader
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.narration.faults import Health
from edgecap_runtime.narration.narrator import NEED_NO_MODEL, Narrator, Request
from edgecap_runtime.preferences import Preferences
from edgecap_runtime.scene.observation import Observation
from edgecap_runtime.scene.own_things import manage, teach
from edgecap_runtime.scene.thing_store import ThingStore, key_of, name_refusal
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
# A thread that has not come round for this long is stuck in a native call, which only a restart can end.
# Opening a camera, and a slow sentence, each take a good while.
_STUCK_AFTER_S = {Capture: 30.0, Speaker: 60.0}


class _Heard(NamedTuple):
    outcome: Intent | Utterance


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
    ) -> None:
        """The speaker must be running."""
        self._settings, self._speaker, self._emit = settings, speaker, emit
        self._inbox: queue.SimpleQueue[Input | _Heard | Observation | OcrResult] = queue.SimpleQueue()
        self.post = self._inbox.put
        self._capture = Capture(source, settings.camera.rotation, settings.camera.crop)
        self._model = ModelClient(bundle, settings, self._capture, self.post)
        self._reader = Reader(self._capture, settings.model.threads, self.post)
        self._listener = Listener(
            settings.speech, settings.model.threads, speaker, find_speech_model, lambda each: self.post(_Heard(each))
        )
        self._board = BoardMonitor(settings.board.hot_celsius, self.post)
        self._annotator = Annotator(annotate, self._capture, lambda: speaker.speaking) if annotate else None
        self.narrator = Narrator(settings, time.monotonic(), button_help(settings.controls))
        self._systemd, self._things, self._preferences = SystemdNotifier(), ThingStore(), preferences
        self._request: Request | None = None
        self._utterances = self._cuts = self._greetings = self._narrated_frame = 0
        self._stop_requested = False
        speaker.on_fault = self._report
        if preferences and preferences.has_silenced:  # or the silence would pass for a fault
            self.narrator.announce(messages.TALKATIVENESS["on-request"])

    def request_stop(self) -> None:
        """Takes no lock, so a signal handler may call it."""
        self._stop_requested = True

    def run(self, seconds: float = math.inf, on_first_frame: Callable[[float], None] | None = None) -> None:
        """Describe until the video ends, `seconds` have passed since the first frame, or a stop is requested."""
        with ExitStack() as running:
            running.callback(self._model.close)
            running.callback(self._reader.close)
            running.callback(self._listener.close)
            own = (self._capture, self._model, self._reader, self._listener, self._board, self._annotator)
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
                    if not self._narrate(observation):
                        break
            finally:
                for worker in workers:
                    worker.stop()  # together, so that their waits overlap
        if self._annotator and not self._annotator.finished:  # it raises if the file could not be closed
            raise EdgecapError("The recording could not be finished in time.", "Record to a faster disk.")
        self._speaker.stop()
        frame, captions = self._capture.newest, self._model.count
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
        narrator, speaker = self.narrator, self._speaker
        ended, speaking = self._capture.finished, speaker.speaking
        has_device, connections = speaker.has_device, speaker.connections
        if connections > self._greetings:
            self._greetings = connections
            narrator.on_audio_connected()
        frame, now = self._capture.newest, time.monotonic()
        frame_time = now if ended else frame.time if frame else None  # a video that has ended has not stalled
        health = Health(frame_time, self._model.is_down, self._capture.stalled_after_s)
        utterance = narrator.next_utterance(now, health, observation, speaking) if has_device else None
        if lesson := narrator.take_lesson():
            self._reply(lambda: teach(self._things, lesson.name, lesson.samples))
        self._steer()
        if self._preferences:
            self._preferences.update(narrator.rate, narrator.volume, narrator.talkativeness)
        if utterance:
            self._cuts += speaking
            speaker.volume = narrator.volume
            speaker.say(utterance, self._report, narrator.rate)
        elif not speaking:
            caught_up = frame and (self._narrated_frame == frame.number or self._model.interval_s == math.inf)
            return not (narrator.shutting_down or (ended and caught_up and narrator.request not in NEED_NO_MODEL))
        return True

    def _check_threads(self, workers: list[Worker]) -> None:
        for worker in (*workers, self._speaker):
            if not worker.finished and worker.idle_s > _STUCK_AFTER_S.get(type(worker), math.inf):
                raise StuckError(f"The {type(worker).__name__.lower()} thread is stuck.", "Check its device.")
        self._systemd.feed_watchdog()

    def _read_inbox(self) -> Observation | None:
        """Waits a tick for the first message, so that it is acted on at once. Returns the newest observation."""
        observation, narrator = None, self.narrator
        with suppress(queue.Empty):
            message = self._inbox.get(timeout=TICK_S)
            while True:
                now = time.monotonic()
                if isinstance(message, Observation):
                    observation, self._narrated_frame = message, message.frame_number
                elif isinstance(message, Utterance):
                    narrator.announce(message)
                elif isinstance(message, OcrResult):
                    narrator.on_text(message.passages, now)
                elif isinstance(message, _Heard):
                    self._on_heard(message.outcome, now)
                else:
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
            self.narrator.on_command("listen", now)
            self._speaker.say(messages.CUT)
            self._listener.typed(message.text)
        else:
            self.narrator.on_command(message, now)
            if message == "listen":
                self._listener.names = self._things.names()
                self._listener.listen(is_held=True)

    def _on_heard(self, outcome: Intent | Utterance, now: float) -> None:
        if self.narrator.request != "listen":  # a press or a fault has come since
            return
        if isinstance(outcome, Utterance):
            self.narrator.on_reply(outcome, now)
        elif outcome.action == "forget" and key_of(outcome.target) == key_of(self.narrator.query.target or ""):
            self.narrator.on_intent(Intent(outcome.text, "stop"), now)  # "forget the keys" calls off the search
        elif outcome.action in ("forget", "list"):
            self._reply(lambda: manage(self._things, outcome))
        elif outcome.action == "remember" and (refusal := name_refusal(outcome.target)):  # ahead of the lesson
            self._reply(lambda: refusal)
        else:
            self.narrator.on_intent(outcome, now)

    def _reply(self, work: Callable[[], str]) -> None:
        try:
            text = work()
        except PhraseError as error:
            text = error.cause
        except EdgecapError as error:
            _log.warning("%s", error)
            text = thing_messages.CANNOT_STORE
        self.narrator.on_reply(Utterance("answer", text), time.monotonic())

    def _follow_request(self) -> None:
        """Start whatever the narrator has begun to wait for, and cancel whatever it no longer does."""
        before, self._request = self._request, self.narrator.request
        if self._request != before:
            if before == "listen":
                self._listener.cancel()
            is_reading = self._request in ("read", "label")
            self._reader.begin(label=self._request == "label") if is_reading else self._reader.cancel()

    def _steer(self) -> None:
        self._follow_request()
        interval_s = self.narrator.interval_s if self._speaker.has_device else math.inf
        if self._board.is_hot and not self.narrator.request:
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
    return {"event": "say", "kind": utterance.kind, "text": utterance.text, "t": t, "frame_age_ms": age_ms}
