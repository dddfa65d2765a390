"""The one path from a frame to the encoder's input, shared by training, calibration and the camera."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecap_runtime.errors import FrameError

Pixels = NDArray[np.uint8]  # [height, width, 3], in OpenCV's order: blue, green, red


def in_colour(frame: Pixels) -> Pixels:
    """A BGR frame as it is, or a greyscale one as BGR. Anything else is refused."""
    if not isinstance(frame, np.ndarray) or frame.dtype != np.uint8:
        found = getattr(frame, "dtype", type(frame).__name__)
        raise FrameError(f"Expected a uint8 array, got {found}.", "Pass BGR pixels from 0 to 255, as uint8.")
    if frame.size == 0 or frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,)):
        raise FrameError(f"Expected a frame of shape (height, width, 3) or (height, width), got {frame.shape}.")
    return frame if frame.shape[2:] == (3,) else np.asarray(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR), np.uint8)


def preprocess(frame: Pixels, size: int) -> Pixels:
    """Squash a BGR or greyscale frame to [size, size, 3]. A crop would hide part of the wearer's view."""
    pixels = in_colour(frame)
    # OpenCV's area filter is quick only at a half. So a linear step, which hardly aliases, leads to twice the size.
    while min(pixels.shape[:2]) >= 4 * size:
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)  # type: ignore[assignment]
    if min(pixels.shape[:2]) >= 1.6 * size and max(pixels.shape[:2]) <= 7.2 * size:
        pixels = cv2.resize(pixels, (2 * size, 2 * size))  # type: ignore[assignment]
    return np.asarray(cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA), np.uint8)
