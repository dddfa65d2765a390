"""Takes the wearer's spoken and typed requests. Its models are in a process that exists only while the wearer asks."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from edgecap_runtime.errors import EdgecapError, NonFatalError
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages
from edgecap_runtime.listening import LONGEST_TEXT, MATCHER, RECOGNISER
from edgecap_runtime.listening.microphone import Microphone, NoMicrophoneError
from edgecap_runtime.listening.sound import LONGEST_S, SAMPLE_RATE, TAIL_S, around, speech_span, without_words
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.scene.thing_store import ThingStore
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech import FindSpeechModel
from edgecap_runtime.speech.speaker import Speaker
from edgecap_runtime.system.on_demand import OnDemand
from edgecap_runtime.system.worker import Worker
from edgecap_runtime.utterance import Utterance

if TYPE_CHECKING:
    from edgecap_runtime.listening.interpreter import Interpreter

_log = logging.getLogger(__name__)
_LOAD_DEADLINE_S = 30.0
_DEADLINE_S = 10.0
_KEPT_S = 300.0  # its models take a moment to load, and hundreds of megabytes to keep
_TONE_S = 2.0  # the longest wait for the opening tone
_REFUSED_WITHIN_S = 2.0  # a download with no network fails at once
# These are counted in samples, so a slow or a busy board hears the same.
_TO_BEGIN_S = 5.0
_END_S = 0.32  # of silence after a whole request
_PATIENT_END_S = 0.9  # of silence where more may come
_SAME_S = 0.07  # by which speech may seem to grow, and be the same speech
_SHORTEST_S = 0.2
_LONG_HOLD_S = 1.0  # after the tone. The wearer may have spoken into a microphone that the button had shorted


@dataclass
class _Request:
    text: str | None  # None if it is spoken
    is_held: bool
    post: Callable[[Intent | Utterance], None]
    is_released: bool = False


class Listener(Worker):
    def __init__(
        self, settings: SpeechSettings, threads: int | None, speaker: Speaker, find_model: FindSpeechModel
    ) -> None:
        super().__init__()
        self._settings = settings
        self._speaker = speaker
        self._find_model = find_model
        self._interpreter = OnDemand("Speech recognition", partial(_open_interpreter, threads), _KEPT_S)
        self._folders: dict[str, Path] = {}  # of the models, once their checksums have been verified
        self._wanted = threading.Event()
        self._lock = threading.Lock()
        self._request: _Request | None = None
        self._download: threading.Thread | None = None
        self._download_failed = False

    def begin(self, text: str | None, is_held: bool, post: Callable[[Intent | Utterance], None]) -> None:
        """It ends in one post, unless it is cancelled or another replaces it. With no text, the microphone opens.

        `is_held` promises a `release`, until which a pause in the speech is borne for longer.
        """
        self._replace(_Request(text, is_held, post))

    def release(self) -> None:
        """Ends the request if the wearer has spoken. Otherwise silence will."""
        if request := self._request:
            request.is_held = False
            request.is_released = True

    def cancel(self) -> None:
        self._replace(None)

    def stop(self) -> None:
        super().stop()
        self.cancel()

    def close(self) -> None:
        self.stop()
        self._interpreter.close()

    def _replace(self, request: _Request | None) -> None:
        with self._lock:
            self._request = request
        self._wanted.set()

    def work(self) -> None:
        while self._wanted.wait() and not self.stopping.is_set():
            self._wanted.clear()
            if request := self._request:
                outcome = self._outcome(request)
                with self._lock:
                    if outcome and self._request is request:
                        self._request = None
                        request.post(outcome)

    def _outcome(self, request: _Request) -> Intent | Utterance | None:
        needed = [MATCHER, RECOGNISER] if request.text is None else [MATCHER]
        try:
            return self._spoken(request, needed) if request.text is None else self._typed(request.text, needed)
        except NonFatalError:
            return self._start_download(needed)
        except (EdgecapError, OSError) as error:
            self._folders = {}  # they may be the cause
            if self._request is request:
                _log.warning("%s", error)
            return messages.LISTENING_FAILED

    def _typed(self, text: str, needed: Sequence[str]) -> Intent | Utterance:
        from edgecap_runtime.listening.matcher import match_exactly  # late, so that the program starts no later

        if len(text) > LONGEST_TEXT:
            return messages.REQUEST_TOO_LONG
        if exact := match_exactly(text):
            return exact
        self._start_loading(needed).result()
        return self._interpreter.submit(partial(_match, self._folders, text), _DEADLINE_S).result()

    def _spoken(self, request: _Request, needed: Sequence[str]) -> Intent | Utterance | None:
        loading = self._start_loading(needed)
        names = tuple(ThingStore().names())
        if self._request is not request:
            return None
        microphone = None
        try:
            with closing(microphone := Microphone(self._settings)):
                self._sound_tone(request, microphone)
                heard = self._record(request, microphone, loading, names)
        except NoMicrophoneError as error:
            _log.warning("%s", error)
            return messages.MICROPHONE_LOST if microphone and len(microphone.samples) else messages.NO_MICROPHONE
        finally:
            if self._request is request:
                self._speaker.say(messages.MICROPHONE_CLOSED)
        if not isinstance(heard, Future):
            return heard
        loading.result()
        return heard.result() if heard.result().text else messages.HEARD_NO_WORDS

    def _sound_tone(self, request: _Request, microphone: Microphone) -> None:
        """Only once sound is coming in, since people start to speak as they hear it."""
        microphone.read()
        if self._request is request:
            self._speaker.say(messages.MICROPHONE_OPEN)
        deadline = time.monotonic() + _TONE_S
        while self._speaker.speaking and self._request is request and time.monotonic() < deadline:
            microphone.read()

    def _record(
        self, request: _Request, microphone: Microphone, loading: Future[None], names: Sequence[str]
    ) -> Future[Intent] | Utterance | None:
        """Reads until the request ends. Each pause is recognised while it lasts, in case it proves to be the end."""
        heard: Future[Intent] | None = None
        heard_span = (0.0, 0.0)
        tone_end = len(microphone.samples)
        held_s = 0.0  # with no speech. The wait for speech starts again at the release
        while self._request is request:
            microphone.read()
            if loading.done():
                loading.result()  # the wearer need not speak to a model that is missing
            is_released = request.is_released
            request.is_released = False
            samples = microphone.samples
            span = speech_span(samples[tone_end:], may_start_dead=True)  # the microphone may have heard the tone
            now = (len(samples) - tone_end) / SAMPLE_RATE
            if not span:
                if is_released:
                    held_s = now
                if now - held_s < _TO_BEGIN_S:
                    continue
                is_long_hold = request.is_held or held_s >= _LONG_HOLD_S
                return messages.LET_GO_FIRST if is_long_hold else without_words(samples[tone_end:])
            if span[1] - span[0] > LONGEST_S:
                return messages.REQUEST_TOO_LONG
            if heard and (span[1] > heard_span[1] + _SAME_S or span[0] < heard_span[0] - _SHORTEST_S):
                heard.cancel()
                heard = None
            silent_s = now - span[1]
            is_over = silent_s >= _PATIENT_END_S or (is_released and span[1] - span[0] >= _SHORTEST_S)
            if not heard and (is_over or silent_s >= TAIL_S):
                job = partial(_hear, self._folders, _with_margins(samples, tone_end, span), names)
                heard = self._interpreter.submit(job, _DEADLINE_S)
                heard_span = span
            if heard and is_over:
                return heard
            # People hesitate over a name to remember.
            is_whole = heard and heard.done() and heard.result().action not in (None, "remember")
            if is_whole and silent_s >= _END_S and not request.is_held:
                return heard
        return None

    def _start_loading(self, needed: Sequence[str]) -> Future[None]:
        """The future also raises if a model is missing, so that a missing microphone can be told of first."""
        try:
            found = {name: self._find_model(name, may_download=False) for name in needed if name not in self._folders}
        except EdgecapError as error:
            missing: Future[None] = Future()
            missing.set_exception(error)
            return missing
        self._folders = self._folders | found
        folders = {name: self._folders[name] for name in needed}
        return self._interpreter.submit(partial(_load, folders), _LOAD_DEADLINE_S)

    def _start_download(self, names: Sequence[str]) -> Utterance:
        def download() -> None:
            try:
                for name in names:
                    self._find_model(name)
            except (EdgecapError, OSError) as error:
                _log.warning("%s", error)
                self._download_failed = True

        if not (self._download and self._download.is_alive()):
            self._download_failed = False
            self._download = threading.Thread(target=download, daemon=True)
            self._download.start()
            self._download.join(_REFUSED_WITHIN_S)
        return messages.CANNOT_LISTEN if self._download_failed else messages.PREPARING_TO_LISTEN


def _with_margins(samples: Floats, tone_end: int, span: tuple[float, float]) -> Floats:
    """`span` counts from the sample `tone_end`. Speech that was under way by then is kept from its start."""
    tone_end_s = tone_end / SAMPLE_RATE
    start_s = 0.0 if span[0] < _SHORTEST_S else tone_end_s + span[0]
    return around(samples, (start_s, tone_end_s + span[1]))


# These run in the child. Each loads what it needs, since the child may be a new one.
def _open_interpreter(threads: int | None) -> "Interpreter":
    from edgecap_runtime.listening.interpreter import Interpreter

    return Interpreter(threads)


def _load(folders: Mapping[str, Path], interpreter: "Interpreter") -> None:
    for name, folder in folders.items():
        if name not in interpreter.loaded:
            interpreter.load(name, folder)


def _match(folders: Mapping[str, Path], text: str, interpreter: "Interpreter") -> Intent:
    _load({MATCHER: folders[MATCHER]}, interpreter)
    return interpreter.match(text)


def _hear(folders: Mapping[str, Path], samples: Floats, names: Sequence[str], interpreter: "Interpreter") -> Intent:
    _load(folders, interpreter)
    return interpreter.hear(samples, names)
