"""What a wearer would hear of a video, found quicker than it plays: the real narrator and voice, on its clock."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from edgecap.data.things import mentioned
from edgecap.names import standard_lexicon
from edgecap_runtime.camera.capture import Frame, with_frame
from edgecap_runtime.camera.frame_filter import MotionGate
from edgecap_runtime.camera.sources import Video
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.model.lexicon import PERSON
from edgecap_runtime.narration.faults import Health
from edgecap_runtime.narration.narrator import Narrator
from edgecap_runtime.scene.answers import Answers
from edgecap_runtime.scene.observation import Observation, Query
from edgecap_runtime.settings import Settings
from edgecap_runtime.speech.voice import Voice, duration_s

_EARLIEST_S = 2.0  # a person may be mentioned while still coming into view


class Said(NamedTuple):
    t: float
    kind: str
    text: str
    cut_short: bool = False


def replay(captioner: Captioner, path: Path, settings: Settings) -> list[Said]:
    """The model takes no time here, so each sentence starts one caption's latency earlier than it would."""
    narrator = Narrator(settings, now=0)
    gendered = settings.narrator.gendered_words
    answers = Answers(captioner, gendered)
    gate = MotionGate(lambda pixels: answers.to(Query(), captioner.look(pixels)))
    said: list[Said] = []
    speaking_until = -math.inf
    with closing(Voice(settings.speech)) as voice:
        for recent in _recent_frames(path):
            now = recent[-1].time
            gated = gate.update(recent, now, narrator.interval_s - 1e-6)
            observation = Observation(*gated) if gated else None
            if utterance := narrator.next_utterance(now, Health(now), observation, now < speaking_until):
                if now < speaking_until:
                    said[-1] = said[-1]._replace(cut_short=True)
                speaking_until = now
                if utterance.text:
                    said.append(Said(round(now, 2), utterance.kind, utterance.text))
                    speaking_until += duration_s(voice.render(utterance.text))
    return said


def _recent_frames(path: Path) -> Iterator[tuple[Frame, ...]]:
    video = Video(path)
    recent = tuple[Frame, ...]()
    for pixels, due_s in video.timed_frames():
        yield (recent := with_frame(recent, due_s, pixels))
    if not recent:
        raise video.no_picture


def mention_delays(said: Sequence[Said], arrivals: Sequence[float]) -> list[float | None]:
    """Seconds from each arrival to the first sentence about a person; None if there is none before the next."""
    times = [each.t for each in said if PERSON in mentioned(standard_lexicon(), [each.text])]
    starts = [arrival - _EARLIEST_S for arrival in sorted(arrivals)]
    return [
        next((round(t - start - _EARLIEST_S, 2) for t in times if start <= t < end), None)
        for start, end in zip(starts, [*starts[1:], math.inf], strict=False)
    ]
