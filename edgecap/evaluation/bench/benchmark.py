"""Measures variants side by side."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from edgecap.data.caption_sets import CaptionedPhoto, spread
from edgecap.evaluation.bench.live import measure_live
from edgecap.evaluation.bench.results import FORMAT_VERSION, Data, Estimate, Machine, Report, Result, Variant
from edgecap.evaluation.bench.worker import PHOTOS_PER_ROUND, BenchWorker, interleave
from edgecap.evaluation.bench.worker_process import load_variant, load_yardstick
from edgecap_runtime.system import board


class ModelFiles(NamedTuple):
    folder: Path  # a bundle, or for PyTorch a checkpoint
    size_mb: float


def describe_data(photos: Sequence[CaptionedPhoto]) -> Data | None:
    content = msgspec.json.encode(sorted((photo.path.name, sorted(photo.captions)) for photo in photos))
    return Data(len(photos), hashlib.sha256(content).hexdigest()[:16]) if photos else None


def start(variant: Variant, folder: Path, first_photo: Path) -> "closing[BenchWorker]":
    return closing(BenchWorker(str(variant), first_photo, load_variant, folder.absolute(), variant))


def benchmark(
    models: Mapping[Variant, ModelFiles],
    captioned: Sequence[CaptionedPhoto],
    samples: Sequence[Path],
    rounds: int,
    live: bool = False,
) -> Report:
    """Times the captioned photos and scores them, or with none, times the samples."""
    timed = [photo.path for photo in spread(captioned, rounds * PHOTOS_PER_ROUND)] or samples
    with ExitStack() as stack:
        running = {
            variant: stack.enter_context(start(variant, files.folder, timed[0])) for variant, files in models.items()
        }
        yardsticks = {
            threads: stack.enter_context(closing(BenchWorker("The yardstick", timed[0], load_yardstick, threads)))
            for threads in {variant.threads for variant in models}
        }
        interleave([*running.values(), *yardsticks.values()], timed, rounds)
        results = [
            Result(
                variant,
                worker.latency_ms(),
                worker.p25_ms() / yardsticks[variant.threads].p25_ms(),
                worker.startup_ms,
                worker.peak_memory_mb,
                models[variant].size_mb,
                worker.measure_watts(timed[:PHOTOS_PER_ROUND]),
            )
            for variant, worker in running.items()
        ]
        if captioned:
            scores = _score(running, captioned)
            results = [replace(result, **scores[replace(result.variant, threads=0)]) for result in results]
    for index, result in enumerate(results):
        if live and result.variant.backend in ("cpu", "tensorrt"):  # `run` has no other
            results[index] = replace(result, live=measure_live(result.variant, models[result.variant].folder, timed))
    machine = Machine(board.board_name(), board.processor(), board.power_mode())
    return Report(FORMAT_VERSION, machine, describe_data(captioned), results)


def _score(
    running: Mapping[Variant, BenchWorker], photos: Sequence[CaptionedPhoto]
) -> dict[Variant, dict[str, Estimate]]:
    """Threads do not change a caption, so the quickest thread count answers for all."""
    from edgecap.evaluation.intervals import Scored

    scores = {}
    for variant, worker in sorted(running.items(), key=lambda item: item[1].p25_ms()):
        if (key := replace(variant, threads=0)) not in scores:
            texts = worker.caption([photo.path for photo in photos])
            scored = Scored.of(texts, [photo.captions for photo in photos])
            scores[key] = {"cider": scored.cider(), "bleu_4": scored.bleu(4)}
    return scores
