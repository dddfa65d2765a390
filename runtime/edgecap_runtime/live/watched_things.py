"""Taught things in the model's process. A child reads their words, so that a slow reading never stops the looks."""

import logging
import math
import time
from collections import deque
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from edgecap_runtime.camera.frame_filter import has_changed, thumbnail_of
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.captioner import Captioner, View
from edgecap_runtime.reading.own_things import read_words
from edgecap_runtime.requests.reading import READER
from edgecap_runtime.scene.held import Label, Shown
from edgecap_runtime.scene.own_things import ThingRecogniser
from edgecap_runtime.scene.resemblance import Recognition
from edgecap_runtime.scene.thing_words import NO_WORDS, Words
from edgecap_runtime.system.on_demand import OnDemand

_log = logging.getLogger(__name__)
_DEADLINE_S = 10.0
_KEPT_S = 20.0  # the reader's memory is given back after this long without a label
_KEPT_LABELS = 8
_SEARCH_WAITS_S = 0.4  # for all the labels of one frame, which must not grow old
_NAMED_FOR_S = 8.0  # long enough for the narrator to say it. After that, a look-alike may have taken its place


@dataclass
class _Watched:
    """The thing in view that the narrator would name."""

    embedding: Floats
    reading: Future[Words] | None = None  # None until a full frame comes
    read_at: float | None = None


class _Late(NamedTuple):
    """A search's reading that outlasted its frame."""

    thumbnail: Pixels  # of the label
    reading: Future[Words]
    begun_at: float


class WatchedThings(ThingRecogniser):
    def __init__(self, captioner: Captioner) -> None:
        super().__init__(captioner)
        self._reader = OnDemand(READER.name, partial(READER.open, 1), _KEPT_S)
        self._watched: _Watched | None = None
        self._late: deque[_Late] = deque(maxlen=_KEPT_LABELS)
        self._sought_until = -math.inf  # for which the search goes on, to come back to a label that it left unread
        self._waits_until = -math.inf

    @property
    def is_reading(self) -> bool:
        is_watching = self._watched is not None and self._watched.read_at is None
        return is_watching or time.monotonic() < self._sought_until

    def close(self) -> None:
        self._reader.close()

    def recognise(self, view: View) -> Recognition | None:
        """Call it first for each frame. A label is read once each time that its thing comes into view."""
        self._waits_until = time.monotonic() + _SEARCH_WAITS_S
        if not self.names:
            self._watched = None
            return None
        shown = self.locate(view)
        resemblance = self.resemblance(shown, view)
        possible = self.thresholds.possible
        if self._watched and self._watched.embedding @ shown.embedding < possible:
            self._stop_watching()
        if not resemblance.needs_words or resemblance.candidates[0].similarity < possible:
            if self._watched and self._watched.read_at is None:
                self._stop_watching()
            return None if resemblance.needs_words else resemblance.given(NO_WORDS)
        words = self._watch(shown)
        return None if words is None else resemblance.given(words)

    def _watch(self, shown: Shown) -> Words | None:
        watched = self._watched
        if not watched:  # `is_reading` now asks for the next frame in full
            self._watched = _Watched(shown.embedding)
            self._reader.start()
            return None
        if not watched.reading:
            watched.embedding = shown.embedding
            watched.reading = self._submit(shown.label)
        if not watched.reading.done():
            return None
        if watched.read_at is None:
            watched.read_at = time.monotonic()
        return _result(watched.reading) if time.monotonic() - watched.read_at < _NAMED_FOR_S else None

    def _stop_watching(self) -> None:
        if self._watched and self._watched.reading:
            self._watched.reading.cancel()  # if it has not begun
        self._watched = None

    def words_on(self, label: Label) -> Words | None:
        """For a search. Look-alikes may lie side by side, so a late reading serves only for the same pixels."""
        now = time.monotonic()
        thumbnail = thumbnail_of(label.pixels)
        recent = [each for each in self._late if now - each.begun_at < _DEADLINE_S]
        reading = next((each.reading for each in recent if not has_changed(thumbnail, each.thumbnail)), None)
        if not reading:
            if not all(each.reading.done() for each in self._late):
                return None
            reading = self._submit(label)
            if not wait([reading], max(self._waits_until - now, 0)).done:
                self._late.append(_Late(thumbnail, reading, now))
                self._sought_until = now + _DEADLINE_S
        if not reading.done():
            return None
        self._sought_until = -math.inf
        return _result(reading)

    def _submit(self, label: Label) -> Future[Words]:
        return self._reader.submit(partial(read_words, label), _DEADLINE_S)


def _result(reading: Future[Words]) -> Words | None:
    try:
        return reading.result()
    except EdgecapError as error:
        _log.warning("%s", error)
        return None
