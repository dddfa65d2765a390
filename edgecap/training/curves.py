"""Pictures of a run's loss and validation scores, and of a sweep."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from edgecap.training.run_folder import Progress
from edgecap_runtime.system.storage import writing

_POINTS_PER_STAGE = 60


def draw_curves(progress: Progress, path: Path) -> None:
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    training, validation, scores = figure.subplots(1, 3)
    steps_before = 0
    for stage, losses in progress.losses.items():
        windows = np.array_split(np.arange(len(losses)), min(len(losses), _POINTS_PER_STAGE))
        steps = [steps_before + window[-1] + 1 for window in windows]
        training.plot(steps, [np.take(losses, window).mean() for window in windows], ".-", label=stage)
        steps_before += len(losses)
    training.set(title="Training loss, or minus the reward", xlabel="step")
    training.legend()

    epochs = range(1, len(progress.validation) + 1)
    validation.plot(epochs, [epoch.loss for epoch in progress.validation], "o-")
    validation.set(title="Validation loss", xlabel="validated epoch")
    scores.plot(epochs, [epoch.cider for epoch in progress.validation], "o-", label="CIDEr")
    scores.plot(epochs, [epoch.bleu_4 for epoch in progress.validation], "s-", label="BLEU-4")
    scores.axvline(progress.best_epoch, color="grey", linestyle=":", label="kept")
    scores.set(title="Validation scores", xlabel="validated epoch")
    scores.legend()
    for axes in (training, validation, scores):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    with writing(path):
        figure.savefig(path, dpi=100)


def draw_sweep(runs: dict[float, Progress], path: Path) -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    by_epoch, by_rate = figure.subplots(1, 2)
    for rate, run in runs.items():
        by_epoch.plot(
            range(1, len(run.validation) + 1), [each.cider for each in run.validation], "o-", label=f"{rate:g}"
        )
    by_epoch.set(xlabel="validated epoch", ylabel="validation CIDEr")
    by_epoch.xaxis.set_major_locator(MaxNLocator(integer=True))
    by_epoch.legend(title="learning rate")
    by_rate.semilogx(list(runs), [run.best_scores.cider for run in runs.values()], "ko-")
    by_rate.set(xlabel="learning rate", ylabel="best validation CIDEr")
    by_rate.set_xticks(list(runs), [f"{rate:g}" for rate in runs])
    by_rate.minorticks_off()
    with writing(path):
        figure.savefig(path, dpi=100)
