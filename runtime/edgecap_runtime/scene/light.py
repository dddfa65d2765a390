"""What a camera can tell of the light: that it is dark, or where a bright light is.

A camera sets its own exposure, so a lit room and a dim one can be equally bright in the picture. But a lamp that is on
is always far brighter than the room.
"""

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.language.en import guide_messages
from edgecap_runtime.model.heads.windows import Window
from edgecap_runtime.reply import Reply
from edgecap_runtime.scene.following import Bearing

_SIZE = 224
# In grey levels.
_BURNT_OUT = 248
_DARK_BELOW = 40  # for nine tenths of the view
_ROOM_BELOW = 190  # for half of it. Beside a paler view, white is only paper or paint
_LEAST_AREA = 0.0005  # of the view. A glint is smaller
_LOWEST = 2 / 3  # of the view. What is bright below this is mostly a plate, or paper


def light_in(frame: Pixels) -> Reply:
    """Never a yes or a no, since the lamp may be out of view, and daylight looks the same."""
    grey = cv2.cvtColor(preprocess(frame, _SIZE), cv2.COLOR_BGR2GRAY)
    median, most = np.percentile(np.asarray(grey), (50, 90))
    if median < _ROOM_BELOW and (box := _brightest(np.asarray(grey))):
        return Reply("answer", guide_messages.bright_light(*Bearing.of(box)), is_hedged=True)
    return Reply(
        "answer", guide_messages.DARK if most < _DARK_BELOW else guide_messages.NO_LIGHT_IN_VIEW, is_hedged=True
    )


def _brightest(grey: np.ndarray) -> Window | None:
    """The largest patch that is too bright for the sensor."""
    upper = grey[: round(_LOWEST * _SIZE)]
    _, _, patches, _ = cv2.connectedComponentsWithStats((upper >= _BURNT_OUT).astype(np.uint8))
    left, top, width, height, area = max(patches[1:].tolist(), key=lambda patch: patch[-1], default=[0] * 5)
    if area < _LEAST_AREA * grey.size:
        return None
    return Window(left / _SIZE, top / _SIZE, (left + width) / _SIZE, (top + height) / _SIZE)
