"""A worker process as the benchmark sees it, and timing in turns."""

import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from edgecap.evaluation.bench.results import Latency
from edgecap.progress import track
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.board import watts

PHOTOS_A_TURN = 5
_PAUSE_S = 0.02  # lets one library's threads stop spinning before the next one's start
_POWER_S, _POWER_SAMPLE_S = 3.0, 0.1
_EXIT_S = 2


class BenchWorker:
    def __init__(self, name: str, arguments: Sequence[str], first_photo: Path) -> None:
        """`arguments` are Python's, for a program that calls `worker.serve`."""
        self.name, self.peak_memory_mb = name, 0.0
        self.texts: list[str] = []
        self.times: list[dict[str, float]] = []
        started, pipe = time.perf_counter(), subprocess.PIPE
        # Its own session, so that Ctrl-C reaches us alone. `-m` imports from the working folder, so not the user's.
        self._process = subprocess.Popen(
            [sys.executable, *arguments], stdin=pipe, stdout=pipe, text=True, cwd="/", start_new_session=True
        )
        try:
            self._ask([first_photo])
        except BaseException:
            self.__exit__()
            raise
        self.startup_ms = (time.perf_counter() - started) * 1000

    def __enter__(self) -> "BenchWorker":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=_EXIT_S)
        self._process.kill()
        self._process.wait()

    def take_turn(self, photos: Sequence[Path]) -> None:
        time.sleep(_PAUSE_S)
        answer = self._ask(photos)
        self.times += answer["times"]
        self.peak_memory_mb = answer["peak_memory_mb"]
        self.texts += answer["texts"]

    def caption(self, photos: Sequence[Path]) -> list[str]:
        return [self._ask([photo], as_camera=False)["texts"][0] for photo in track(photos, self.name)]

    def latency_ms(self) -> dict[str, Latency]:
        stages = {stage: [times[stage] for times in self.times] for stage in self.times[0]}
        return {stage: Latency(*np.percentile(times, [50, 95]).tolist()) for stage, times in stages.items()}

    def quiet_ms(self) -> float:
        """The lower quartile. Other programs only ever add time, so this moves less than the median."""
        return float(np.percentile([times["total"] for times in self.times], 25))

    def measure_watts(self, photos: Sequence[Path]) -> float | None:
        """The whole board's draw while captioning without pause. A turn is too short for the sensors."""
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

    def _ask(self, photos: Sequence[Path], as_camera: bool = True) -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout
        request = {"photos": [str(photo.absolute()) for photo in photos], "as_camera": as_camera}
        with suppress(BrokenPipeError):  # it has ended, and its last line says why
            print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline() or '{"error": "it died, perhaps for lack of memory."}')
        if "error" in answer:
            raise EdgecapError(f"{self.name}: {answer['error']}")
        return answer


def take_turns(contestants: Sequence[BenchWorker], photos: Sequence[Path], rounds: int) -> None:
    """Each round gives everyone the same few photos, in a new order of turns, so that noise hits all alike."""
    for number in track(range(rounds), "Timing"):
        chosen = [photos[(number * PHOTOS_A_TURN + index) % len(photos)] for index in range(PHOTOS_A_TURN)]
        for contestant in random.Random(number).sample(contestants, len(contestants)):
            contestant.take_turn(chosen)
