"""Finds patches of parallel bars, and turns each into clean scan lines for the decoder.

zxing-cpp scans along rows and columns only, and needs sharp bars. A held pack is at any angle, and often too near to
be in focus. Bars are found by the structure tensor: they are where all of the gradients point along one axis.
"""

from typing import NamedTuple

import cv2
import numpy as np

_SEARCH_SIDE = 960  # pixels. A larger view is shrunk for the search, but its bars are cut out at full size
_CELL = 8  # pixels of the search, to a side
_LEAST_COHERENCE = 0.6  # 1 where all gradients are parallel, and 0 where they point every way
_LEAST_SWING = 6.0  # in Sobel's units. Below it lies the sensor's noise
_LEAST_CELLS = 12
_DIRECTIONS = 8  # each takes the cells within one step of it, so that they overlap
_MOST_PATCHES = 4
_LINE_LENGTH = 1024  # samples: about six to the narrowest bar
_BANDS = 12  # across the bars' height, each averaged into one scan line
_BAND_ROWS = 4
_QUIET_SHARE = 0.3  # of the bars' width, added at each end for the blank margin that a decoder needs
_MARGIN = round(_LINE_LENGTH * _QUIET_SHARE / (1 + 2 * _QUIET_SHARE))  # the same, in samples
# How strongly blur is undone, and how far from ink to paper the threshold lies: glare thins bars, and ink spreads.
_RENDERINGS = ((6, 0.5), (2, 0.65), (6, 0.35), (6, 0.65), (2, 0.5), (0, 0.65), (15, 0.5), (3, 0.8), (2, 0.3), (1, 0.45))
_BLUR_SAMPLES = 3.0  # half of the narrowest bar
_LEVEL_SAMPLES = 81  # the stretch over which ink and paper are taken to be evenly lit
_LEAST_EDGES = 25  # EAN-8 has 44 and EAN-13 has 60, of which blur hides some
_MOST_EDGES = 130
_LEAST_LIKENESS = 0.88  # the correlation between neighbouring scan lines
_LEAST_VARIETY = 0.25  # the spread of the bars' widths over their mean. Stripes, blinds and grilles are even


class Bars(NamedTuple):
    box: np.ndarray  # [4, 2], in the view's pixels
    profiles: np.ndarray  # [bands, samples]: the brightness across the bars, with a margin at each end

    def scan_lines(self) -> np.ndarray:
        """[bands, renderings, samples], in black and white."""
        window = np.ones((1, _LEVEL_SAMPLES), np.uint8)
        paper = cv2.blur(cv2.dilate(self.profiles, window), (_LEVEL_SAMPLES, 1))
        ink = cv2.blur(cv2.erode(self.profiles, window), (_LEVEL_SAMPLES, 1))
        contrast = paper - ink
        is_blank = contrast < 0.25 * np.median(contrast[:, _MARGIN:-_MARGIN], axis=1, keepdims=True)
        smooth = _smoothed(self.profiles, 1)
        detail = smooth - _smoothed(smooth, _BLUR_SAMPLES)
        lines = []
        for amount, level in _RENDERINGS:
            is_paper = smooth + amount * detail > ink + level * contrast
            lines.append(np.where(is_paper | is_blank, 255, 0))
        return np.stack(lines, axis=1).astype(np.uint8)

    def look_like_a_barcode(self) -> bool:
        """Many bars of uneven widths, which are the same from top to bottom."""
        middle = self.profiles[_BANDS // 4 : -_BANDS // 4, _MARGIN:-_MARGIN]
        detail = middle - _smoothed(middle, 12)
        lengths = np.linalg.norm(detail, axis=1) + 1e-6
        likeness = (detail[1:] * detail[:-1]).sum(axis=1) / (lengths[1:] * lengths[:-1])
        line = detail[len(detail) // 2]
        clear = np.flatnonzero(np.abs(line) > 0.4 * line.std())  # so that noise makes no edges
        edges = clear[np.flatnonzero(np.diff(line[clear] > 0))]
        if np.median(likeness) < _LEAST_LIKENESS or not _LEAST_EDGES <= len(edges) <= _MOST_EDGES:
            return False
        periods = edges[2:] - edges[:-2]  # a bar with its space
        return bool(periods.std() > _LEAST_VARIETY * periods.mean())


def find_bars(grey: np.ndarray) -> list[Bars]:
    """The strongest patches first."""
    small = grey
    while max(small.shape) > 1.25 * _SEARCH_SIDE and min(small.shape) > 1:
        small = cv2.resize(small, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    if min(small.shape) < 3 * _CELL:
        return []
    cell_pixels = _CELL * grey.shape[1] / small.shape[1]
    direction, swing = _gradients(small)
    found: list[Bars] = []
    taken = np.zeros(swing.shape, bool)
    for cells in _patches(direction, swing):
        if taken[cells].mean() > 0.5:
            continue
        taken |= cells
        angle = float(np.angle((swing[cells] * np.exp(1j * direction[cells])).sum())) / 2
        points = (np.argwhere(cells)[:, ::-1] + 0.5) * cell_pixels
        found.append(cut_out(grey, points, angle, cell_pixels / 2))
        if len(found) == _MOST_PATCHES:
            break
    return found


def _gradients(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the axis of its gradients as a doubled angle, and their swing, which is 0 unless they are bars'.

    The swing is how much of the gradients cancels out. That tells bars, which rise and fall, from a lone edge.
    """
    rows, columns = (side // _CELL for side in grey.shape)
    whole = grey[: rows * _CELL, : columns * _CELL]

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.blur(cv2.resize(values, (columns, rows), interpolation=cv2.INTER_AREA), (3, 3))

    across = cv2.Sobel(whole, cv2.CV_32F, 1, 0)
    down = cv2.Sobel(whole, cv2.CV_32F, 0, 1)
    xx = mean(across * across)
    yy = mean(down * down)
    tensor = xx - yy + 2j * mean(across * down)
    swing = mean(cv2.magnitude(across, down)) - np.hypot(mean(across), mean(down))
    is_parallel = np.abs(tensor) > _LEAST_COHERENCE * (xx + yy)
    return np.angle(tensor), np.where(is_parallel & (swing > _LEAST_SWING), swing, 0)


def _patches(direction: np.ndarray, swing: np.ndarray) -> list[np.ndarray]:
    """Masks of the cells that touch and have one direction, by falling strength."""
    step = 2 * np.pi / _DIRECTIONS
    square = np.ones((3, 3), np.uint8)
    scored = []
    for index in range(_DIRECTIONS):
        mask = ((swing > 0) & (np.cos(direction - index * step) > np.cos(0.75 * step))).astype(np.uint8)
        solid = cv2.morphologyEx(mask, cv2.MORPH_OPEN, square)
        count, labels = cv2.connectedComponents(solid, connectivity=4)
        sizes = np.bincount(labels.ravel(), minlength=count)
        # The rim does not count, since a lone line is all rim.
        scores = np.bincount(labels.ravel(), (swing**2 * cv2.erode(solid, square)).ravel(), minlength=count)
        scored += [(scores[label], labels, label) for label in range(1, count) if sizes[label] >= _LEAST_CELLS]
    scored.sort(key=lambda patch: -patch[0])
    return [labels == label for _, labels, label in scored[: 4 * _MOST_PATCHES]]


def cut_out(grey: np.ndarray, points: np.ndarray, angle: float, padding: float) -> Bars:
    """The bars that cover these points, where `angle` is the direction across them, in radians."""
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])  # across the bars, and along
    spots = points @ axes.T
    left, top = spots.min(axis=0) - padding
    right, bottom = spots.max(axis=0) + padding
    box = np.array([[left, top], [right, top], [right, bottom], [left, bottom]]) @ axes
    margin = _QUIET_SHARE * (right - left)
    rows = _BANDS * _BAND_ROWS
    across_step = axes[0] * (right - left + 2 * margin) / _LINE_LENGTH
    along_step = axes[1] * (bottom - top) / rows
    sampling = np.column_stack([across_step, along_step, np.array([left - margin, top]) @ axes])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    upright = cv2.warpAffine(grey, sampling, (_LINE_LENGTH, rows), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return Bars(box, upright.reshape(_BANDS, _BAND_ROWS, -1).mean(axis=1, dtype=np.float32))


def _smoothed(profiles: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(profiles, (2 * round(3 * sigma) + 1, 1), sigma)
