"""Logistic regression on a few signals."""

import numpy as np

_MOST_STEPS = 100
_SETTLED = 1e-4


def logistic_fit(
    signals: np.ndarray, outcomes: np.ndarray, prior: np.ndarray, counts: np.ndarray | float = 1.0, pull: float = 2.0
) -> np.ndarray:
    """The intercept, then a weight for each signal. `pull` holds them near `prior` when examples are few."""
    inputs = np.column_stack([np.ones(len(signals)), signals])
    weights = prior.copy()
    for _ in range(_MOST_STEPS):
        probabilities = (1 + np.tanh(inputs @ weights / 2)) / 2
        slope = inputs.T @ (counts * (probabilities - outcomes)) + pull * (weights - prior)
        curvature = (inputs.T * counts * probabilities * (1 - probabilities)) @ inputs + pull * np.eye(len(prior))
        step = np.linalg.solve(curvature, slope)
        # Newton's full step can overshoot from a poor start, so no example's logit may move by more than 2.
        weights -= step / max(1.0, float(np.abs(inputs @ step * (np.asarray(counts) > 0)).max()) / 2)
        if np.abs(step).max() < _SETTLED:
            break
    return weights
