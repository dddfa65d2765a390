"""How often `find` is right, against boxes."""

from collections import Counter
from collections.abc import Sequence

from edgecap.data.boxes import Boxes
from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.evaluation.narration import Figures, percent
from edgecap.progress import track_with
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.model.heads.presence import side_at
from edgecap_runtime.scene.find import Finder

_CLASSES, _LEAST_AREA = 20, 0.02


def finding_report(captioner: Captioner, photos: Sequence[CaptionedPhoto], boxes: Boxes) -> Figures:
    """Over the commonest classes. A photo with only smaller objects of a class is left out, except when `strict`."""
    finder = Finder(captioner)
    boxed = [photo.path for photo in photos if photo.path in boxes]
    counts = Counter(label for path in boxed for label in {box.label for box in boxes[path] if box.area >= _LEAST_AREA})
    targets = {
        label: finder.target(label) for label in sorted(counts, key=lambda each: (-counts[each], each))[:_CLASSES]
    }
    cases, sides = [], []  # a case is a class, whether it was found, and how many large and how many objects there are
    for path, view in track_with(boxed, captioner.map(captioner.look, boxed), "Finding"):
        for label, target in targets.items():
            finding, objects = finder.find(target, view), [box for box in boxes[path] if box.label == label]
            large = [box for box in objects if box.area >= _LEAST_AREA]
            cases.append((label, bool(finding.found), len(large), len(objects)))
            if finding.found and len(large) == 1:
                sides.append(finding.where == side_at(large[0].x))
    recalls = [percent(found for each, found, large, _ in cases if large and each == label) or 0 for label in targets]
    return {
        "photos": len(boxed),
        "precision": percent(large for _, found, large, objects in cases if found and (large or not objects)),
        "strict_precision": percent(large for _, found, large, _ in cases if found),
        "recall": percent(found for _, found, large, _ in cases if large),
        "mean_class_recall": sum(recalls) / len(recalls) if recalls else None,
        "side_right": percent(sides),
    }
