"""Gives runs of words to regions: the paper's chain Markov random field (section 3.1.4), solved exactly."""

import numpy as np

from edgecap_runtime.backends import Floats


def best_alignment(scores: Floats, beta: float) -> list[int]:
    """The region a_j of each word that maximises  sum_j scores[j, a_j] + beta * sum_j [a_j == a_j+1].

    `scores` is [words, regions]. At a beta of 0 each word goes its own way; a large one keeps a sentence whole.
    """
    totals, came_from = scores[0], []
    for row in scores[1:]:
        stays = totals + beta >= totals.max()  # otherwise the best path to here jumps from the best region so far
        came_from.append(np.where(stays, np.arange(len(row)), totals.argmax()))
        totals = row + np.where(stays, totals + beta, totals.max())
    path = [int(totals.argmax())]
    for previous in reversed(came_from):
        path.append(int(previous[path[-1]]))
    return path[::-1]
