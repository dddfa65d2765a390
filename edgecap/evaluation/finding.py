"""How often `find` is right, against boxes."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from edgecap.data.boxes import Box, Boxes
from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.data.json_lines import read_json_lines
from edgecap.evaluation.narration import Figures, percent
from edgecap.progress import track_with
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.model.heads.presence import side_at
from edgecap_runtime.model.lexicon import PERSON
from edgecap_runtime.scene.find import Finder
from edgecap_runtime.scene.observation import Finding
from edgecap_runtime.scene.search import Search

_CLASSES = 20
# Shares of a photo's area.
_LEAST_AREA = 0.02
_SMALL_FROM = 0.003
_SMALL_UP_TO = 0.03


def finding_report(captioner: Captioner, photos: Sequence[CaptionedPhoto], boxes: Boxes) -> Figures:
    """The quick look, over the commonest classes.

    A photo with only smaller objects of a class is left out, except when `strict`.
    """
    finder = Finder(captioner)
    boxed = [photo.path for photo in photos if photo.path in boxes]
    counts = Counter(label for path in boxed for label in {box.label for box in boxes[path] if box.area >= _LEAST_AREA})
    targets = {
        label: finder.target(label) for label in sorted(counts, key=lambda each: (-counts[each], each))[:_CLASSES]
    }
    cases = []  # each is a class, whether it was found, and how many large and how many objects there are
    sides = []
    for path, view in track_with(boxed, captioner.map(captioner.look, boxed), "Finding"):
        for label, target in targets.items():
            finding = finder.find(target, view)
            objects = [box for box in boxes[path] if box.label == label]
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


class BoxedPhoto(msgspec.Struct):
    image: str
    boxes: list[Box]


def small_things_report(captioner: Captioner, file: Path, images: Path | None) -> Figures:
    """Every class of COCO is sought in every photo, and is as large as its largest box. People are left out."""
    photos = read_json_lines(file, BoxedPhoto)
    finder = Finder(captioner)
    labels = [thing.box for name, thing in captioner.lexicon.things.items() if thing.box and name != PERSON]
    targets = {label: finder.target(label) for label in labels}

    def search(frame: Pixels) -> list[tuple[Finding, Finding]]:
        view = captioner.look(frame)
        closer = cache(view.closer)
        return [(finder.find(each, view), Search(finder, each).photo(view, closer)) for each in targets.values()]

    cases = []
    searched = captioner.map(search, ((images or file.parent) / photo.image for photo in photos), closely=True)
    for photo, findings in track_with(photos, searched, "Searching"):
        for label, (quick, close) in zip(targets, findings, strict=True):
            cases.append(_Case([box for box in photo.boxes if box.label.lower() == label], quick, close))
    small = [case for case in cases if _SMALL_FROM <= case.area <= _SMALL_UP_TO]
    larger = [case for case in cases if case.area > _SMALL_UP_TO]
    absent = [case for case in cases if not case.boxes]
    figures: Figures = {"photos": len(photos), "small_things": len(small), "larger_things": len(larger)}
    for name, chosen in {"small": small, "larger": larger, "absent": absent}.items():
        figures[f"{name}_found"] = percent(bool(case.close.found) for case in chosen)
        figures[f"{name}_found_quickly"] = percent(bool(case.quick.found) for case in chosen)
    figures["small_side_right"] = percent(
        case.close.where in {side_at(box.x) for box in case.boxes} for case in small if case.close.found
    )
    return figures


class _Case(NamedTuple):
    """One class in one photo."""

    boxes: list[Box]
    quick: Finding
    close: Finding

    @property
    def area(self) -> float:
        return max((box.area for box in self.boxes), default=0.0)
