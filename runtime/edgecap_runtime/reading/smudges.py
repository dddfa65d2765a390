"""Finds the ink that the detector passed over, so that nothing is dropped unsaid."""

import math

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.reading.boxes import grown, height_of
from edgecap_runtime.reading.marks import SMUDGE_INK
from edgecap_runtime.reading.text_detection import MOST_BOXES

_SMUDGE_LINE = 16  # pixels to a line's height
_PLAIN_PAPER = 0.25  # of the mean ink in the lines


def find_smudges(pixels: Pixels, boxes: list[Floats]) -> list[Floats]:
    """Boxes around ink among the lines that the detector passed over, as it does a blurred word or line."""
    across = (boxes[0][1] - boxes[0][0]) / np.linalg.norm(boxes[0][1] - boxes[0][0])
    height = float(np.median([height_of(box) for box in boxes]))
    # The block of text is drawn upright, with a margin, and so small that print looks as a smudge does.
    to_page = np.array([across, (-across[1], across[0])]) * _SMUDGE_LINE / height
    lines = np.array(boxes) @ to_page.T
    origin = lines.min(axis=(0, 1)) - 2 * _SMUDGE_LINE
    size = np.ceil(lines.max(axis=(0, 1)) - origin + 2 * _SMUDGE_LINE).astype(int)
    grey = cv2.blur(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), (math.ceil(3 * height / _SMUDGE_LINE),) * 2)
    grey = cv2.warpAffine(grey, np.column_stack([to_page, -origin]), size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    in_lines = np.zeros_like(grey)
    for line in lines:
        cv2.fillConvexPoly(in_lines, (line - origin).round().astype(np.int32), (1,))
    cores = np.zeros_like(grey)
    for line in lines:
        cv2.fillConvexPoly(cores, (grown(line, 0, -0.25) - origin).round().astype(np.int32), (1,))
    # Against the lines' own margins, since what lies around a small label may be of any shade.
    is_dark = grey[cores > 0].mean() < grey[in_lines > 0].mean()
    window = np.ones((2 * _SMUDGE_LINE + 1,) * 2, np.uint8)
    ink = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT if is_dark else cv2.MORPH_TOPHAT, window).astype(np.float32)
    ink /= ink[in_lines > 0].mean() or 1
    if np.percentile(ink[in_lines == 0], 75) > _PLAIN_PAPER:  # among pictures, anything might be a smudge
        return []
    mask = ((ink > SMUDGE_INK) & (in_lines == 0)).astype(np.uint8)
    is_near = cv2.dilate(in_lines, window)  # a far-off word would otherwise bring in all that lies between
    found = []
    for contour in cv2.findContours(
        cv2.erode(mask, np.ones((3, 3), np.uint8)), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )[0]:
        left, top, wide, high = cv2.boundingRect(contour)
        is_inside = top > 0 and top + high < size[1] and wide < size[0] - 2 * _SMUDGE_LINE
        is_word_shaped = _SMUDGE_LINE / 3 < high < _SMUDGE_LINE * 1.25 and wide > max(high, _SMUDGE_LINE / 2)  # no rule
        # A tick or a cross is square, and stands just before its line.
        after = in_lines[top + high // 2, left + wide : left + wide + 2 * _SMUDGE_LINE]
        is_mark = _SMUDGE_LINE / 3 < min(high, wide) <= max(high, wide) < _SMUDGE_LINE and after.any()
        if is_inside and (is_word_shaped or is_mark) and is_near[top : top + high, left : left + wide].any():
            corners = np.array([(0, 0), (wide, 0), (wide, high), (0, high)]) + origin + (left, top)
            found.append((corners @ np.linalg.inv(to_page).T).astype(np.float32))
    return found[:MOST_BOXES]
