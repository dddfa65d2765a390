"""What a line's pixels show and its characters do not: unread ink, crossing out, and raised cents."""

import itertools
import re

import cv2
import numpy as np

from edgecap_runtime.language.en.print_messages import STRUCK, UNREADABLE

SMUDGE_INK = 0.5  # of the mean ink in the lines
# Lengths are in heights of the line's box.
_LEADING_GAP = 1.05  # a first letter so far in has something before it
_LEADING_MARGIN = 0.2
_SHORTEST_STROKE = 1.6  # longer than any dash, or the bars of two letters that touch
_THICKEST_STROKE = 0.14
_THROUGH_LETTERS = 0.15  # the share of a stroke's columns with ink above it, and with ink below
_BARE_STROKE = 0.15  # the share of them with no other ink
_EVEN_STROKE = 0.6  # its faintest part, against its median
_RAISED = 0.25  # of the height of the other digits
_ENDS_IN_CENTS = re.compile(r"(?<![\d.,])\d+ ?(\d\d)\D{0,4}$")


def with_marks(characters: list[str], columns: np.ndarray, line: np.ndarray, squeeze: float) -> str:
    """The text, with a sign for each mark. `columns` are where the characters lie in the pixels of `line`."""
    grey = cv2.cvtColor(line, cv2.COLOR_BGR2GRAY)
    unit = squeeze * len(grey)  # the columns that a square takes
    margins = np.sort(grey[[0, -1]], axis=None)
    darkness = cv2.absdiff(grey, np.full_like(grey, margins[len(margins) // 2]))  # from the paper's median
    ink = cv2.threshold(darkness, 0, 1, cv2.THRESH_OTSU)[1]
    marked = list(characters)
    if (cents := _raised_cents("".join(characters), columns, ink)) is not None:
        if marked[cents - 1] == " ":
            marked[cents - 1] = ""
        marked[cents] = "." + marked[cents]
    for index in _struck(characters, columns, darkness, ink, unit):
        marked[index] += STRUCK
    profile = darkness[len(grey) // 3 : -len(grey) // 3].mean(axis=0)  # [width]
    half = round(unit / 2)
    is_inked = profile > SMUDGE_INK * profile.mean()
    for index, (left, right) in enumerate(itertools.pairwise([*columns.tolist(), len(profile)])):
        if right - left > 3 * half and is_inked[left + half : right - half].sum() > half:
            marked[index] += f" {UNREADABLE} "
    if _has_leading_mark(characters, columns, ink, unit):
        marked.insert(0, f"{UNREADABLE} ")
    return "".join(marked)


def _has_leading_mark(characters: list[str], columns: np.ndarray, ink: np.ndarray, unit: float) -> bool:
    """A tick, a cross or a box, which the recogniser passes over."""
    first = next((column for column, each in zip(columns, characters, strict=True) if each != " "), 0)
    if first < _LEADING_GAP * unit:
        return False
    before = ink[:, round(_LEADING_MARGIN * unit) : round(first - unit / 2)]
    return bool(before.any(axis=1).mean() > 1 / 4 and not before[[0, -1]].any())


def _struck(
    characters: list[str], columns: np.ndarray, darkness: np.ndarray, ink: np.ndarray, unit: float
) -> list[int]:
    """The characters with a thin, unbroken stroke through their middles."""
    height = len(ink)
    top = round(0.35 * height)
    middle = cv2.dilate(ink[top : height - top], np.ones((2, 1), np.uint8))  # it may slope a little
    length = round(_SHORTEST_STROKE * unit) | 1
    strokes = cv2.morphologyEx(middle, cv2.MORPH_OPEN, np.ones((1, length), np.uint8), borderValue=(0,))
    if not strokes.any():
        return []
    struck: list[int] = []
    for left, row, width, rows, area in cv2.connectedComponentsWithStats(strokes)[2][1:]:
        crossed = ink[:, left : left + width]
        above = crossed[: top + row - 2].any(axis=0).mean()
        below = crossed[top + row + rows + 2 :].any(axis=0).mean()
        # Between letters the stroke is all the ink that there is. Blurred or bold letters touch more thickly.
        bare = np.percentile(crossed.sum(axis=0), 10)
        is_thin = max(area / width - 1, bare) <= _THICKEST_STROKE * height
        along = darkness[top + row - 1 : top + row + rows, left : left + width].max(axis=0)
        is_even = np.percentile(along, 5) >= _EVEN_STROKE * np.median(along)
        is_clear = (crossed.sum(axis=0) <= bare + 1).mean() >= _BARE_STROKE
        if is_thin and is_even and is_clear and min(above, below) >= _THROUGH_LETTERS:
            inside = np.flatnonzero((columns >= left) & (columns <= left + width))
            # Other scripts have such strokes of their own.
            struck += [int(index) for index in inside if " " < characters[index] < "\u0900" or characters[index] == "€"]
    return sorted(set(struck))


def _raised_cents(text: str, columns: np.ndarray, ink: np.ndarray) -> int | None:
    """Where a price's last two digits start, if they stand above the foot of the others."""
    if len(text) != len(columns) or not (found := _ENDS_IN_CENTS.search(text)):
        return None
    cents = found.start(1)
    whole = cents - 1 - (text[cents - 1] == " ")
    blobs = cv2.connectedComponentsWithStats(ink)[2][1:]  # [blobs, 5]: left, top, width, height and area
    blobs = blobs[(blobs[:, 3] > len(ink) / 6) & (blobs[:, 3] < len(ink))]
    if len(blobs) < 2:
        return None
    middles = blobs[:, 0] + blobs[:, 2] / 2
    large, *small = (blobs[np.abs(middles - columns[index]).argmin()] for index in (whole, cents, cents + 1))
    is_raised = all(large[1] + large[3] - (each[1] + each[3]) > _RAISED * large[3] for each in small)
    is_level = abs(small[0][3] - small[1][3]) < small[0][3] / 5 and small[0][3] < large[3]
    return cents if is_raised and is_level else None
