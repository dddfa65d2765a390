"""Where a thing lies, from a head's map of it."""

import math

import cv2
import numpy as np

from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.heads.windows import Window

_BLOB_FROM = 0.35  # of the strongest cell


def blobs(cells: Floats, least: float) -> list[tuple[float, Window]]:
    """For each patch of cells that reach `least`, the strongest first: its middle across the view, and its box."""
    grid = math.isqrt(len(cells))
    square = cells.reshape(grid, grid)
    found = []
    _, labels = cv2.connectedComponents((square >= least).astype(np.uint8), connectivity=4)
    for label in 1 + np.argsort(-np.bincount(np.ravel(labels).astype(int), cells)[1:], kind="stable"):
        rows, columns = np.nonzero(labels == label)
        box = Window(*(float(edge / grid) for edge in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)))
        found.append((float(np.average(columns + 0.5, weights=square[rows, columns] + 1e-9)) / grid, box))
    return found


def strongest_blob(cells: Floats) -> tuple[float, Window]:
    return blobs(cells, _BLOB_FROM * cells.max())[0]
