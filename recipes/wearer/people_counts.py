"""Write runtime/edgecap_runtime/scene/counting.safetensors.

    python recipes/wearer/people_counts.py coco/train.json coco/boxes.json siglip2-base se-resnet50 dinov2-small

Every person with a box counts, however small. There is one logistic regression for each of "more than one", "more than
two" and "more than three" (Frank and Hall 2001).
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from edgecap.data.boxes import boxes_of
from edgecap.data.caption_sets import CaptionSet
from edgecap.progress import track
from edgecap.training.logistic import logistic_fit
from edgecap_runtime import Captioner, read_photo
from edgecap_runtime.model.captioner import View
from edgecap_runtime.scene.counting import MOST_COUNTED, WEIGHTS, signals_of, weights_key

PHOTOS = 1500
PULL = 20.0  # chosen on validation photos


def examples(captions: Path, boxes_file: Path, models: list[str]) -> Iterator[tuple[View, int]]:
    boxes = boxes_of([boxes_file], CaptionSet(captions).photos("train"))
    for model in models:
        with Captioner.load(model) as captioner:
            for path in track(list(boxes)[:PHOTOS], "Embedding"):
                if count := sum(box.label == "person" for box in boxes[path]):
                    yield captioner.look(read_photo(path)), count


def fit(counted: Iterable[tuple[View, int]]) -> dict[str, np.ndarray]:
    """For each kind of embedding, [thresholds, 1 + signals]."""
    signals = defaultdict(list)
    counts = defaultdict(list)
    for view, count in counted:
        signals[weights_key(view)].append(signals_of(view))
        counts[weights_key(view)].append(count)
    weights = {}
    for key in signals:
        inputs = np.array(signals[key], np.float64)
        prior = np.zeros(1 + inputs.shape[1])
        outcomes = [np.array(counts[key]) > number for number in range(1, MOST_COUNTED + 1)]
        weights[key] = np.array([logistic_fit(inputs, each, prior, pull=PULL) for each in outcomes], np.float16)
    return weights


if __name__ == "__main__":
    save_file(fit(examples(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])), WEIGHTS)
