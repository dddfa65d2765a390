"""What the networks for seven-segment displays share with each other, and with their recipe."""

import math
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.backends.onnxruntime import session_options
from edgecap_runtime.reading.boxes import height_of

STRIP_HEIGHT = 40  # in pixels
STEP = 4  # pixels across, to each step of the output
OUTSIDE = 128  # the grey of whatever lies beyond the photo
ILLEGIBLE = "?"  # a hidden digit, a letter, or a digit that is upside down
CHARACTERS = ("", *"0123456789.:-°CF", ILLEGIBLE)  # the first is CTC's blank
_BACKGROUND_WINDOW = (17, 17)
_LEAST_CONTRAST = 0.02  # in square roots of grey levels. It keeps a plain surface's noise small


def open_network(weights: Path) -> onnxruntime.InferenceSession:
    options = session_options(1)  # there is too little work to share
    options.enable_mem_pattern = False  # inputs have all sizes, and a plan would be kept for each
    options.enable_cpu_mem_arena = False  # it would hold on to the largest look's memory
    return onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])


def box_at(centre: Floats, along: Floats, below: Floats) -> Floats:
    """`along` leads from its centre to its right end, and `below` to its bottom."""
    return (centre + np.array([-along - below, along - below, along + below, below - along])).astype(np.float32)


def cut_strip(pixels: Pixels, box: Floats, width: int) -> Pixels:
    """The box, straightened. It is sampled finely and then averaged, so that thin segments and points survive."""
    fineness = min(4, math.ceil(height_of(box) / STRIP_HEIGHT))
    size = (fineness * width, fineness * STRIP_HEIGHT)
    corners = np.array([(0, 0), (size[0], 0), size], np.float32)
    straighten = cv2.getAffineTransform(box[:3] - 0.5, corners - 0.5)
    strip = cv2.warpAffine(pixels, straighten, size, borderValue=(OUTSIDE,) * 3)
    return np.asarray(cv2.resize(strip, (width, STRIP_HEIGHT), interpolation=cv2.INTER_AREA), np.uint8)


def normalised(strip: Pixels) -> Floats:
    """[height, width, 3]. The background is taken away, since digits may be far fainter than a reflection.

    One gain serves the whole strip, so that an unlit segment stays fainter than a lit one.
    """
    levels = np.sqrt(strip, dtype=np.float32)
    detail = levels - cv2.blur(levels, _BACKGROUND_WINDOW)
    middle = detail[STRIP_HEIGHT // 3 : -STRIP_HEIGHT // 3]
    detail = detail / (np.abs(middle).mean() + _LEAST_CONTRAST)
    return np.asarray(detail / np.sqrt(1 + np.abs(detail)), np.float32)
