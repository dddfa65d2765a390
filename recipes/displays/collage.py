"""Pictures for the detector: the recogniser's strips, pasted on scenes at any tilt, and whole photos of pumps."""

import cv2
import numpy as np
from drawing import SIZE, STEP_CENTRES, Sample
from pumps import Pump
from segments import chance, pick, random

from edgecap_runtime.reading.boxes import height_of, width_of
from edgecap_runtime.reading.display_detection import CELL, USUAL_HEIGHT, evened, in_grey
from edgecap_runtime.reading.display_strips import STEP, STRIP_HEIGHT

SIDE = 128
KNOWN_HEIGHTS = (9, 22)  # in pixels
PUMP_SHARE = 0.1
CELL_Y, CELL_X = (np.indices((SIDE // CELL,) * 2) + 0.5) * CELL


def boxes_in(sample: Sample) -> list[np.ndarray]:
    boxes = []
    for start, end in np.flatnonzero(np.diff(sample.extent[:, 0] > 0, prepend=False, append=False)).reshape(-1, 2):
        left = STEP_CENTRES[start] - STEP / 2
        right = STEP_CENTRES[end - 1] + STEP / 2
        first, last = sample.extent[[start, end - 1], 1:] * STRIP_HEIGHT
        boxes.append(np.array([(left, first[0]), (right, last[0]), (right, last[1]), (left, first[1])]))
    return boxes


def placement(centre: np.ndarray, scale: float, target: np.ndarray) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D(np.asarray(centre).tolist(), random.normal(0, 9), scale)
    matrix[:, 2] += target - centre
    return matrix


def shrunk(grey: np.ndarray, matrix: np.ndarray, scale: float) -> np.ndarray:
    smooth = cv2.GaussianBlur(grey, (0, 0), max(0.3, random.uniform(0.2, 0.4) / scale))
    return cv2.warpAffine(smooth, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)


def pasted(strips: list[Sample], scenes: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    scene = pick(scenes)
    side = random.integers(90, len(scene))
    top, left = random.integers(len(scene) - side, size=2)
    picture = cv2.resize(scene[top : top + side, left : left + side], (SIDE, SIDE))
    boxes = []
    for row in random.permutation(3)[: random.integers(1, 4)]:
        sample = pick(strips)
        own = boxes_in(sample)
        scale = random.uniform(8, 23) / (height_of(own[0]) if own else 26)
        scale = min(scale, 0.95)
        matrix = placement(np.divide(SIZE, 2), scale, np.array([random.uniform(40, 88), 21 + 43 * row]))
        # A margin of varied width, so that the edge of the strip is no sign of digits.
        reach = np.divide(SIZE, 2) + np.array([random.uniform(0, 60), random.uniform(0, max(0, 24 / scale - 20))])
        outline = np.divide(SIZE, 2) + reach * np.array([[(-1, -1), (1, -1), (1, 1), (-1, 1)]])
        mask = cv2.fillConvexPoly(np.zeros_like(picture), cv2.transform(outline, matrix).astype(np.int32), 1)
        picture = np.where(mask, shrunk(in_grey(sample.strip), matrix, scale), picture)
        boxes += [cv2.transform(box[None], matrix)[0] for box in own]
    return picture, boxes


def pump_view(pump: Pump) -> tuple[np.ndarray, list[np.ndarray]]:
    grey = in_grey(cv2.resize(pump.photo, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA))
    digits = pump.digits / 4
    scale = random.uniform(*KNOWN_HEIGHTS) / height_of(digits)
    matrix = placement(digits.mean(axis=0), scale, random.uniform(30, SIDE - 30, 2))
    return shrunk(grey, matrix, scale), [cv2.transform(digits[None], matrix)[0]]


def targets_of(boxes: list[np.ndarray]) -> np.ndarray:
    """[rows, columns, 5]: what the detector should give, and whether the cell counts."""
    targets = np.zeros((*CELL_X.shape, 5), np.float32)
    targets[..., 4] = 1
    for box in boxes:
        height = height_of(box)
        centre = box.mean(axis=0)
        slope = (box[1, 1] - box[0, 1]) / (box[1, 0] - box[0, 0])
        down = centre[1] + slope * (CELL_X - centre[0]) - CELL_Y
        beyond = np.abs(CELL_X - centre[0]) - width_of(box) / 2
        targets[(beyond < CELL / 2) & (np.abs(down) < CELL), 4] = 0
        if KNOWN_HEIGHTS[0] <= height <= KNOWN_HEIGHTS[1]:
            core = (beyond < 0) & (np.abs(down) < 0.6 * CELL)
            targets[core] = (1, 0, np.log(height / USUAL_HEIGHT), slope, 1)
            targets[core, 1] = down[core] / CELL
    return targets


def collage(strips: list[Sample], scenes: list[np.ndarray], pumps: list[Pump]) -> tuple[np.ndarray, np.ndarray]:
    picture, boxes = pump_view(pick(pumps)) if chance(PUMP_SHARE) else pasted(strips, scenes)
    return evened(picture)[..., None], targets_of(boxes)
