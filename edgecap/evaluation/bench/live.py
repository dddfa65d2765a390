"""Times the running program itself: from a frame to the first sound about it, and its work on a still scene."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from edgecap.evaluation.bench.results import Live, Variant
from edgecap.speech_models import find_speech_model
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.live.app import Event, LiveRun
from edgecap_runtime.model.bundle import open_bundle
from edgecap_runtime.settings import ModelSettings, NarratorSettings, Settings
from edgecap_runtime.speech.speaker import Speaker
from edgecap_runtime.speech.voice import Voice

_FPS = 30
_SIZE = (640, 480)
_NOISE = 4.0
_SCENE_S = 0.7
_SETTLING_S = 1.0
_STILL_S = 5.0
_SCENES = 20


class _InstantOutput:
    """An output that is done at once, so that speech is always idle."""

    channels = 1

    def play(self, samples: bytes, interrupted: threading.Event) -> None:
        pass


class _PanningCamera:
    """A camera that pans across one photo after another, and then rests on the last, with a sensor's noise."""

    no_picture = None

    def __init__(self, photos: Sequence[Path]) -> None:
        self._photos = [cv2.resize(read_photo(path), _SIZE) for path in photos[:_SCENES]]
        self.still_share = 0.0  # of one core

    def frames(self, stopping: threading.Event) -> Iterator[Pixels]:
        random = np.random.default_rng(0)
        last = self._photos[(_SCENES - 1) % len(self._photos)]
        still = [(last + random.normal(0, _NOISE, last.shape)).clip(0, 255).astype(np.uint8) for _ in range(5)]
        for scene in range(_SCENES):
            for step in range(round(_SCENE_S * _FPS), 0, -1):
                time.sleep(1 / _FPS)
                yield np.roll(self._photos[scene % len(self._photos)], 3 * step, axis=1).astype(np.uint8)
        for seconds in (_SETTLING_S, _STILL_S):
            started = time.monotonic()
            used = _cpu_seconds()
            while time.monotonic() - started < seconds and not stopping.wait(1 / _FPS):
                yield still[random.integers(len(still))]
            self.still_share = (_cpu_seconds() - used) / (time.monotonic() - started)


def _cpu_seconds() -> float:
    """Of this process and its children. Linux gives each thread's time on a core in nanoseconds."""
    own = list(Path("/proc/self/task").iterdir())
    children = [int(pid) for task in own for pid in _read(task / "children").split()]
    threads = [task for pid in children for task in Path(f"/proc/{pid}/task").glob("*")]
    return time.process_time() + sum(int(_read(task / "schedstat").partition(" ")[0] or 0) for task in threads) / 1e9


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # the thread has ended
        return ""


def measure_live(variant: Variant, folder: Path, photos: Sequence[Path]) -> Live:
    model = ModelSettings(None, "cpu" if variant.backend == "cpu" else "auto", variant.beam, variant.threads)
    settings = Settings(model=model, narrator=NarratorSettings("chatty", repeat_after_s=0))
    camera = _PanningCamera(photos)
    events: list[Event] = []
    with closing(Voice(settings.speech)) as voice, Speaker(voice, _InstantOutput()) as speaker:
        LiveRun(camera, open_bundle(folder), speaker, settings, events.append, find_speech_model).run()
    ages = [age for event in events if isinstance(age := event.get("frame_age_ms"), int)]
    if not ages:
        raise EdgecapError(f"{variant} said nothing of these photos, so --live has nothing to time.", "Give it --data.")
    return Live(len(ages), float(np.percentile(ages, 95)), 100 * camera.still_share)
