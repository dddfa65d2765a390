"""How closely two lists of scores agree."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Numbers = Sequence[float] | NDArray[np.floating]


def ranks(values: Numbers) -> NDArray[np.float64]:
    """From 1. Ties share the mean of their ranks."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (sizes.cumsum() - (sizes - 1) / 2)[group]


def pearson(one: Numbers, other: Numbers) -> float:
    """0 if either is constant."""
    x, y = (np.asarray(each, np.float64) - np.mean(each) for each in (one, other))
    return float(x @ y / (np.linalg.norm(x) * np.linalg.norm(y) or 1))


def spearman(one: Numbers, other: Numbers) -> float:
    return pearson(ranks(one), ranks(other))


def area_under_curve(scores: Numbers, labels: Numbers) -> float:
    """The probability that a true pair outscores a false one."""
    is_true = np.asarray(labels) > 0
    return float((ranks(scores)[is_true].mean() - (is_true.sum() + 1) / 2) / (~is_true).sum())
