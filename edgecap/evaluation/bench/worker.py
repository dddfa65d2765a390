"""A worker process as the benchmark sees it, and interleaved timing."""

import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from edgecap.evaluation.bench import worker_process
from edgecap.evaluation.bench.results import Latency
from edgecap.progress import track
from edgecap_runtime.system.board import watts
from edgecap_runtime.system.child import Child

PHOTOS_PER_ROUND = 5
_PAUSE_S = 0.02  # lets one library's threads stop spinning before the next one's start
_POWER_S = 3.0
_POWER_SAMPLE_S = 0.1


class BenchWorker:
    def __init__(
        self, name: str, first_photo: Path, load: Callable[..., worker_process.Work], *arguments: object
    ) -> None:
        """`load(*arguments)` is called in the new process."""
        self.name = name
        self.peak_memory_mb = 0.0
        self.texts: list[str] = []
        self.times: list[dict[str, float]] = []
        self._child = Child(name, worker_process.__name__, load, *arguments)
        started = time.perf_counter()
        self._child.start(math.inf)
        self._ask([first_photo])
        self.startup_ms = (time.perf_counter() - started) * 1000

    def close(self) -> None:
        self._child.close()

    def measure(self, photos: Sequence[Path]) -> None:
        time.sleep(_PAUSE_S)
        texts, times, self.peak_memory_mb = self._ask(photos)
        self.texts += texts
        self.times += times

    def caption(self, photos: Sequence[Path]) -> list[str]:
        return [self._ask([photo], as_camera=False)[0][0] for photo in track(photos, self.name)]

    def latency_ms(self) -> dict[str, Latency]:
        stages = {stage: [times[stage] for times in self.times] for stage in self.times[0]}
        return {stage: Latency(*np.percentile(times, [50, 95]).tolist()) for stage, times in stages.items()}

    def p25_ms(self) -> float:
        """Other programs only ever add time, so this moves less than the median."""
        return float(np.percentile([times["total"] for times in self.times], 25))

    def measure_watts(self, photos: Sequence[Path]) -> float | None:
        """The whole board's draw while captioning without pause. A round is too short for the sensors."""
        if watts() is None:
            return None
        readings: list[float | None] = []
        deadline = time.monotonic() + _POWER_S
        with ThreadPoolExecutor(1) as pool:
            while time.monotonic() < deadline:
                job = pool.submit(self._ask, photos)
                while not job.done():
                    time.sleep(_POWER_SAMPLE_S)
                    readings.append(watts())
                job.result()
        settled = [reading for reading in readings[len(readings) // 3 :] if reading is not None]
        return statistics.median(settled) if settled else None

    def _ask(self, photos: Sequence[Path], as_camera: bool = True) -> worker_process.Reply:
        return self._child.ask(math.inf, [photo.absolute() for photo in photos], as_camera)


def interleave(workers: Sequence[BenchWorker], photos: Sequence[Path], rounds: int) -> None:
    """Each round gives every worker the same few photos, in a new order of workers, so that noise hits all alike."""
    for number in track(range(rounds), "Timing"):
        chosen = [photos[(number * PHOTOS_PER_ROUND + index) % len(photos)] for index in range(PHOTOS_PER_ROUND)]
        for worker in random.Random(number).sample(workers, len(workers)):
            worker.measure(chosen)
