"""Plays frames to the real narrator with requests between them, on the frames' own clock."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from edgecap_runtime.camera.capture import Frame, with_frame
from edgecap_runtime.camera.frame_filter import MotionGate
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.intent import Intent
from edgecap_runtime.narration.faults import Health
from edgecap_runtime.narration.narrator import Narrator
from edgecap_runtime.requests.steps import TakeFrame
from edgecap_runtime.scene.answers import Answers
from edgecap_runtime.scene.following import Bearing
from edgecap_runtime.scene.observation import Observation
from edgecap_runtime.settings import NarratorSettings, Settings
from edgecap_runtime.utterance import Utterance

_LETTERS_PER_S = 16  # about the standard voice's rate


class Moment(NamedTuple):
    t: float
    utterance: Utterance | None  # that starts now
    bearing: Bearing | None  # where the wearer last heard that the thing is, while guided to it


def play(answers: Answers, frames: Iterable[Pixels], fps: float, requests: Mapping[int, Intent]) -> Iterator[Moment]:
    """One moment for each frame. `requests` are by their frame's index. Nothing is described unasked.

    The model takes no time here, but for the wait until the next frame.
    """
    narrator = Narrator(Settings(narrator=NarratorSettings(talkativeness="on-request")), now=0)
    query = narrator.query
    gate = MotionGate(lambda pixels: answers.to(query, answers.captioner.look(pixels)))
    recent: tuple[Frame, ...] = ()
    speaking_until = -math.inf
    for index, pixels in enumerate(frames):
        now = index / fps
        recent = with_frame(recent, now, pixels)
        if index in requests:
            narrator.on_intent(requests[index], now)
            speaking_until = now
        if narrator.query != query:
            query = narrator.query
            gate.hurry()
        gated = gate.update(recent, now, narrator.interval_s - 1e-6) if narrator.interval_s < math.inf else None
        observation = Observation(*gated) if gated else None
        if observation and observation.seen.is_searching:
            gate.reset()
        utterance = narrator.next_utterance(now, Health(now), observation, now < speaking_until)
        if isinstance(narrator.step, TakeFrame):
            narrator.on_done(narrator.step, pixels, now)
        if utterance:
            speaking_until = now + len(utterance.text) / _LETTERS_PER_S
        sought = narrator.session.sought
        yield Moment(now, utterance, sought.told if sought else None)
