"""Takes the wearer's spoken and typed requests. Its models are in a process that exists only while the wearer asks."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from edgecap_runtime.errors import EdgecapError, NonFatalError
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages
from edgecap_runtime.listening import LONGEST_TEXT, MATCHER, RECOGNISER
from edgecap_runtime.listening.microphone import Microphone, NoMicrophoneError
from edgecap_runtime.listening.sound import LONGEST_S, SAMPLE_RATE, TAIL_S, around, speech_span, without_words
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech import FindSpeechModel
from edgecap_runtime.speech.speaker import Speaker
from edgecap_runtime.system.child import Child
from edgecap_runtime.system.worker import Worker
from edgecap_runtime.utterance import Utterance

_log = logging.getLogger(__name__)
_LOAD_DEADLINE_S, _DEADLINE_S = 30.0, 10.0
_KEPT_S = 300.0  # its models take a moment to load, and hundreds of megabytes to keep
_TONE_S, _POLL_S = 2.0, 0.005  # the longest wait for the opening tone
_REFUSED_WITHIN_S = 2.0  # a download with no network fails at once
# These are counted in samples, so a slow or a busy board hears the same.
_TO_BEGIN_S = 5.0
_END_S, _PATIENT_END_S = 0.32, 0.9  # of silence: after a whole request, and where more may come
_SAME_S, _SHORTEST_S = 0.07, 0.2


@dataclass
class _Request:
    text: str | None = None  # None if it is spoken
    is_held: bool = False
    is_released: bool = False


class Listener(Worker):
    """Each request ends in one post, unless it is cancelled or another replaces it."""

    def __init__(
        self,
        settings: SpeechSettings,
        threads: int | None,
        speaker: Speaker,
        find_model: FindSpeechModel,
        post: Callable[[Intent | Utterance], None],
    ) -> None:
        super().__init__()
        self._settings, self._speaker, self._find_model, self._post = settings, speaker, find_model, post
        self._engine = Child("Speech recognition", "edgecap_runtime.listening.interpreter", threads)
        self._asker = ThreadPoolExecutor(1)  # it alone uses the engine, so that the microphone is never kept waiting
        self._loaded: set[str] = set()
        self._wanted, self._lock = threading.Event(), threading.Lock()
        self._request: _Request | None = None
        self._download: threading.Thread | None = None
        self._download_failed = False
        self.names: Sequence[str] = ()  # of the wearer's own things, which the owner may change at any time

    @property
    def busy(self) -> bool:
        """From a request until its post. The owner should keep quiet, or the microphone would hear it."""
        return self._request is not None

    def listen(self, is_held: bool = False) -> None:
        """`is_held` promises a `release`, until which a pause in the speech is borne for longer."""
        self._begin(_Request(is_held=is_held))

    def release(self) -> None:
        """Ends the request if the wearer has spoken. Otherwise silence will."""
        if request := self._request:
            request.is_held, request.is_released = False, True

    def typed(self, text: str) -> None:
        self._begin(_Request(text))

    def cancel(self) -> None:
        self._begin(None)

    def stop(self) -> None:
        super().stop()
        self.cancel()

    def close(self) -> None:
        self.stop()
        self._engine.interrupt()  # it has nothing to tidy up
        self._engine.close()
        self._asker.shutdown(wait=False, cancel_futures=True)

    def _begin(self, request: _Request | None) -> None:
        with self._lock:
            self._request = request
        self._wanted.set()

    def work(self) -> None:
        while not self.stopping.is_set():
            if not self._wanted.wait(_KEPT_S):
                self._asker.submit(self._unload)
                continue
            self._wanted.clear()
            if request := self._request:
                outcome = self._outcome(request)
                with self._lock:
                    if outcome and self._request is request:
                        self._post(outcome)
                        self._request = None

    def _outcome(self, request: _Request) -> Intent | Utterance | None:
        needed = [MATCHER] if request.text is not None else [MATCHER, RECOGNISER]
        try:
            if request.text is None:
                return self._spoken(request, self._asker.submit(self._load, needed))
            if len(request.text) > LONGEST_TEXT:
                return messages.REQUEST_TOO_LONG
            from edgecap_runtime.listening.matcher import match_exactly  # late, so that the program starts no later

            if exact := match_exactly(request.text):
                return exact
            self._asker.submit(self._load, needed).result()
            return self._asker.submit(self._ask, _DEADLINE_S, "match", request.text).result()
        except NonFatalError:
            return self._start_download(needed)
        except (EdgecapError, OSError) as error:
            if self._request is request:
                _log.warning("%s", error)
            return messages.LISTENING_FAILED

    def _spoken(self, request: _Request, loading: Future[None]) -> Intent | Utterance | None:
        self._speaker.say(messages.MICROPHONE_OPEN)
        deadline = time.monotonic() + _TONE_S
        while self._speaker.speaking and self._request is request and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        if self._request is not request:
            return None
        microphone = None
        try:
            with closing(microphone := Microphone(self._settings)):
                heard = self._record(request, microphone, loading)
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

    def _record(
        self, request: _Request, microphone: Microphone, loading: Future[None]
    ) -> Future[Intent] | Utterance | None:
        """Reads until the request ends. Each pause is recognised while it lasts, in case it proves to be the end."""
        heard: Future[Intent] | None = None
        heard_span = (0.0, 0.0)
        while self._request is request:
            microphone.read()
            if loading.done():
                loading.result()  # the wearer need not speak to a model that is missing
            is_released, request.is_released = request.is_released, False
            samples = microphone.samples
            span, now = speech_span(samples), len(samples) / SAMPLE_RATE
            if not span:
                if now >= _TO_BEGIN_S:
                    return without_words(samples)
                continue
            if span[1] - span[0] > LONGEST_S:
                return messages.REQUEST_TOO_LONG
            if heard and (span[1] > heard_span[1] + _SAME_S or span[0] < heard_span[0] - _SHORTEST_S):
                heard.cancel()
                heard = None
            silent_s = now - span[1]
            is_over = silent_s >= _PATIENT_END_S or (is_released and span[1] - span[0] >= _SHORTEST_S)
            if not heard and (is_over or silent_s >= TAIL_S):
                arguments = around(samples, span), tuple(self.names)
                heard, heard_span = self._asker.submit(self._ask, _DEADLINE_S, "hear", *arguments), span
            if heard and is_over:
                return heard
            # People hesitate over a name to remember.
            is_whole = heard and heard.done() and heard.result().action not in (None, "remember")
            if is_whole and silent_s >= _END_S and not request.is_held:
                return heard
        return None

    def _load(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self._loaded:
                self._ask(_LOAD_DEADLINE_S, "load", name, self._find_model(name, may_download=False))
                self._loaded.add(name)

    def _ask(self, deadline_s: float, method: str, *arguments: object) -> Any:
        if method == "hear" and RECOGNISER not in self._loaded:  # it was queued behind a failure
            raise EdgecapError("Speech recognition has stopped.")
        try:
            return self._engine.ask(deadline_s, method, *arguments)
        except EdgecapError:
            self._unload()
            raise

    def _unload(self) -> None:
        self._engine.stop()
        self._loaded.clear()

    def _start_download(self, names: Sequence[str]) -> Utterance:
        def download() -> None:
            try:
                for name in names:
                    self._find_model(name)
                self._download_failed = False
            except (EdgecapError, OSError) as error:
                _log.warning("%s", error)
                self._download_failed = True

        if not (self._download and self._download.is_alive()):
            self._download = threading.Thread(target=download, daemon=True)
            self._download.start()
            self._download.join(_REFUSED_WITHIN_S)
        return messages.CANNOT_LISTEN if self._download_failed else messages.PREPARING_TO_LISTEN
