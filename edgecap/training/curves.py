"""The picture of a run's loss and validation scores."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from edgecap.training.run_folder import Progress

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
    training.set(title="Training loss, with dropout and smoothing", xlabel="step")
    training.legend()

    epochs = range(1, len(progress.validation) + 1)
    validation.plot(epochs, [epoch.loss for epoch in progress.validation], "o-")
    validation.set(title="Validation loss", xlabel="decoder epoch")
    scores.plot(epochs, [epoch.cider for epoch in progress.validation], "o-", label="CIDEr")
    scores.plot(epochs, [epoch.bleu_4 for epoch in progress.validation], "s-", label="BLEU-4")
    scores.axvline(progress.best_epoch, color="grey", linestyle=":", label="kept")
    scores.set(title="Validation scores", xlabel="decoder epoch")
    scores.legend()
    for axes in (training, validation, scores):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.savefig(path, dpi=100)
