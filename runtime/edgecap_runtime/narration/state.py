"""The parts of the narrator that a request can change or ask about. It is the `Device` of requests/session.py."""

import math
from collections.abc import Sequence

from edgecap_runtime.narration.pacing import Pacer
from edgecap_runtime.narration.replies import Replies
from edgecap_runtime.narration.scene_changes import CaptionScheduler
from edgecap_runtime.narration.target_tracker import TargetTracker
from edgecap_runtime.requests.levels import Levels
from edgecap_runtime.scene.describe import Description
from edgecap_runtime.scene.observation import Observation
from edgecap_runtime.settings import Settings
from edgecap_runtime.utterance import Utterance


class NarratorState:
    def __init__(self, settings: Settings, button_help: Sequence[str]) -> None:
        self.levels = Levels(settings)
        self.button_help = button_help
        self.is_shutting_down = False
        self.answered_at = -math.inf
        self.replies = Replies()
        self.pacer = Pacer(1 / settings.model.captions_per_s)
        self.scheduler = CaptionScheduler(settings.narrator.repeat_after_s)
        self.tracker = TargetTracker(settings.find.targets, settings.find.at_start)
        self.may_download = True  # to make the search's target ready
        self.looked: Observation | None = None  # the last that a request was given

    @property
    def sought(self) -> str | None:
        return self.tracker.query_target

    @property
    def is_replying(self) -> bool:
        return self.replies.are_waiting or self.replies.is_being_said

    def search(self, phrase: str | None, may_download: bool = True) -> None:
        self.tracker.look_for(phrase)
        self.may_download = may_download
        if phrase:
            self.levels.is_paused = False
            self.pacer.hurry()

    def next_target(self) -> Utterance | None:
        nothing_sought = self.tracker.next_target()
        self.may_download = True
        if self.tracker.target:
            self.levels.is_paused = False
        return nothing_sought

    def pause(self, is_paused: bool) -> None:
        self.levels.is_paused = is_paused
        self.reset_scene()

    def reset_scene(self) -> None:
        self.scheduler.reset()
        self.tracker.reset()

    def mark_described(self, description: Description) -> None:
        if self.looked:
            self.scheduler.speak(self.looked, description, asked=True)

    def mark_read(self, now: float) -> None:
        self.scheduler.on_text_read(now)

    def recap(self, now: float) -> Sequence[Utterance]:
        return self.scheduler.recap.utterances(now)

    def repetition(self, now: float) -> Sequence[Utterance]:
        return self.replies.repetition(now)
