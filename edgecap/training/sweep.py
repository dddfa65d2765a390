"""Trains a recipe once for each learning rate, and keeps the run with the best validation CIDEr."""

from collections.abc import Callable, Collection
from pathlib import Path

from msgspec.structs import replace

from edgecap.models.checkpoint import CHECKPOINT
from edgecap.progress import note
from edgecap.training.curves import draw_sweep
from edgecap.training.distributed import ProcessGroup
from edgecap.training.recipe import Recipe
from edgecap.training.run_folder import HEAD_FOLDERS, Progress
from edgecap.weights import BEST_OF_RUN
from edgecap_runtime.system.storage import check_replaceable, to_json, write_file, write_folder

_SCORES = "sweep.json"
_PLOT = "sweep.png"


def sweep(recipe: Recipe, output: Path, group: ProcessGroup, train_one: Callable[[Recipe, Path], Progress]) -> Progress:
    runs = {}
    folders = {rate: output / f"rate-{rate:g}" for rate in sorted(recipe.sweep)}
    group.from_leader(lambda: _check_is_ours(output, folders.values()))
    for rate, folder in folders.items():
        note(f"Learning rate {rate:g}")
        stage = replace(recipe.decoder, learning_rate=rate)
        runs[rate] = train_one(replace(recipe, decoder=stage, sweep=()), folder)
    best = max(runs, key=lambda rate: runs[rate].best_scores.cider)
    note(f"The best learning rate is {best:g}.")
    if group.is_leader:
        checkpoint = {path.name: path.read_bytes() for path in (folders[best] / BEST_OF_RUN).iterdir()}
        write_folder(output / BEST_OF_RUN, checkpoint, CHECKPOINT.own_names(output / BEST_OF_RUN))
        scores = [{"learning_rate": rate, "validation": run.best_scores} for rate, run in runs.items()]
        write_file(output / _SCORES, to_json({"best_learning_rate": best, "runs": scores}))
        draw_sweep(runs, output / _PLOT)
    return runs[best]


def _check_is_ours(output: Path, folders: Collection[Path]) -> None:
    """Another run's best checkpoint must not be replaced. Each rate's folder vouches for its own run."""
    own = [f"{folder.name}/" for folder in folders if folder.exists()]
    if own:
        own += [_SCORES, _PLOT, *(f"{name}/" for name in (BEST_OF_RUN, *HEAD_FOLDERS))]
    check_replaceable(output, [*own, *(f"{hidden.name}/" for hidden in output.glob(".*"))])
