"""What lasts from one request to the next."""

import math
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.intent import Intent
from edgecap_runtime.requests.levels import Levels
from edgecap_runtime.requests.place import KeptPage, Place
from edgecap_runtime.scene.describe import Description
from edgecap_runtime.scene.following import Bearing
from edgecap_runtime.scene.thing_store import ThingStore
from edgecap_runtime.settings import Command, Settings
from edgecap_runtime.utterance import Utterance
from edgecap_runtime.vlm.confidence import Evidence

_CONFIRM_WITHIN_S = 60.0
VIEW_KEPT_S = 120.0  # for a follow-up. The vision-language model, with its 700 MB, is kept as long


class Device(Protocol):
    """What a request can change or ask of the running program. `narration/state.py` gives it."""

    levels: Levels
    button_help: Sequence[str]
    is_shutting_down: bool
    answered_at: float  # when an answer was last heard, if nothing else has been said since

    @property
    def sought(self) -> str | None:
        """The target of the search that goes on, be it paused or not."""

    @property
    def is_replying(self) -> bool:
        """Whether anything that a request has queued is yet to be heard to its end."""

    def search(self, phrase: str | None, may_download: bool = True) -> None:
        """Starts a search, or with None ends it."""

    def next_target(self) -> Utterance | None:
        """Moves on to the settings' next target. Returns what to say if there is none."""

    def pause(self, is_paused: bool) -> None:
        """Either way, the scene is news again."""

    def mark_described(self, description: Description) -> None:
        """The last view has been described on request, so it is not told again unasked."""

    def mark_read(self, now: float) -> None:
        """The wearer need not be told that there is text to read."""

    def recap(self, now: float) -> Sequence[Utterance]: ...

    def repetition(self, now: float) -> Sequence[Utterance]: ...


class Confirmation(NamedTuple):
    """A request that waits for a yes or a no."""

    intent: Intent
    if_refused: str
    asked_at: float

    @property
    def confirmed(self) -> Intent:
        return replace(self.intent, is_confirmed=True)


class Offer(NamedTuple):
    """A button whose next press means more, unless another request comes between."""

    command: Command
    at: float


@dataclass
class Sight:
    """A view that a question was asked about."""

    frame: Pixels
    evidence: Evidence
    at: float
    printed: list[str] | None = None  # its lines, once they have been read
    topic: str = ""  # what "it" would mean in a follow-up


@dataclass
class VlmState:
    folder: Path | None = None  # of the vision-language model, if that is here
    asked_at: float = -math.inf
    at_press: Pixels | None = None  # the frame that it is prefilling
    last: Sight | None = None
    has_offered: bool = False  # to download it
    download: Future[Path] | None = None

    @property
    def is_downloading(self) -> bool:
        return self.download is not None and not self.download.done()

    def expire(self, now: float) -> None:
        if self.last and now - self.last.at > VIEW_KEPT_S:
            self.last = None
        if now - self.asked_at > VIEW_KEPT_S:
            self.at_press = None


@dataclass
class Sought:
    """The thing that "it" means, in "guide me to it"."""

    phrase: str
    may_download: bool
    guidance: Intent | None = None  # the request that goes on with guiding to it, after another has cut in
    told: Bearing | None = None  # where the wearer last heard that it is


@dataclass
class Session:
    device: Device | None = None  # None for photos
    settings: Settings = field(default_factory=Settings)
    things: ThingStore = field(default_factory=ThingStore)
    now: float = 0.0  # in seconds, which whoever drives the handlers keeps up to date
    confirmation: Confirmation | None = None
    offer: Offer | None = None
    vlm: VlmState = field(default_factory=VlmState)
    sought: Sought | None = None
    has_heard_of_obstacles: bool = False
    place: Place | None = None  # in the last quotation
    page: KeptPage | None = None
    watch: Intent | None = None  # the request that keeps looking, or did until another cut in

    @property
    def running(self) -> Device:
        """For a handler whose row needs the running program."""
        assert self.device
        return self.device

    def take_confirmation(self) -> Confirmation | None:
        confirmation = self.confirmation
        self.confirmation = None
        if confirmation and 0 <= self.now - confirmation.asked_at <= _CONFIRM_WITHIN_S:
            return confirmation
        return None
