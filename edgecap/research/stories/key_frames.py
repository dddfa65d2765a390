"""Picks a video's distinct scenes."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgecap_runtime.camera.sources import Video
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.captioner import Captioner, View

_EVERY_S, _LONGEST_S = 0.5, 3600
_ALIKE = 0.85  # in likeness of gists: the same scene, with the camera a little turned


class KeyFrame(NamedTuple):
    second: float
    view: View


def key_frames(path: Path, captioner: Captioner, most: int) -> list[KeyFrame]:
    """In order. Memory stays flat: when there is one too many, the blurrier of the two most alike goes."""
    video, due_s = Video(path), -math.inf
    if (length_s := video.length_s()) > _LONGEST_S:
        raise EdgecapError(f"{path} lasts {length_s / 60:.0f} minutes, and the limit is {_LONGEST_S // 60}.", "Cut it.")
    kept: list[KeyFrame] = []
    for pixels, second in video.timed_frames():
        if second < due_s:
            continue
        due_s, view = second + _EVERY_S, captioner.look(pixels)
        if view.quality.flaw:
            continue
        kept.append(KeyFrame(second, view))
        embeddings = np.stack([each.view.detections.embedding for each in kept])
        similarity = np.triu(embeddings @ embeddings.T + 1, k=1) - 1
        if len(kept) > most or similarity.max() >= _ALIKE:
            earlier, later = map(int, np.unravel_index(similarity.argmax(), similarity.shape))
            # The earlier one stays unless it is clearly worse, or a slow pan would drag it along and never add a scene.
            del kept[
                earlier if kept[later].view.quality.sharpness > 1.15 * kept[earlier].view.quality.sharpness else later
            ]
    if due_s < 0:
        raise EdgecapError(video.no_picture)
    return kept
