"""The picture of `edgecap doctor --photo`: all that the camera sees, with the part that edgecap keeps marked."""

from pathlib import Path

import cv2
import numpy as np

from edgecap_runtime.camera.capture import centre_crop
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.camera.sources import rotate
from edgecap_runtime.settings import CameraSettings
from edgecap_runtime.system.storage import write_file

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png")
_GREEN = (0, 255, 0)
_LINES_PER_SIDE = 200  # the outline's thickness is this part of the picture


def write_aiming_photo(path: Path, whole: Pixels, settings: CameraSettings) -> None:
    """What is cropped away is dimmed, and the rest is outlined."""
    drawn = np.asarray(whole // 2, np.uint8)
    kept = centre_crop(drawn, settings.crop)  # a view, so that this draws on the whole
    line = max(1, min(whole.shape[:2]) // _LINES_PER_SIDE)
    kept[:] = _GREEN
    kept[line:-line, line:-line] = centre_crop(whole, settings.crop)[line:-line, line:-line]
    write_file(path, cv2.imencode(path.suffix.lower(), rotate(drawn, settings.rotation))[1].tobytes())
