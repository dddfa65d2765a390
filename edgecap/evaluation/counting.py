"""How often the answer to "how many people" is right, against boxes."""

from collections.abc import Sequence

from edgecap.data.boxes import Boxes
from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.evaluation.narration import Figures, percent
from edgecap.progress import track_with
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.scene.counting import MOST_COUNTED, count_people

_ANSWERS = {"one": 1, "two": 2, "three": 3, "several": None}


def counting_report(captioner: Captioner, photos: Sequence[CaptionedPhoto], boxes: Boxes) -> Figures:
    """Over the photos that get a count. Every person with a box counts, however small."""
    boxed = [photo.path for photo in photos if photo.path in boxes]
    cases = []  # each is a count, and whether it is right
    for path, view in track_with(boxed, captioner.map(captioner.look, boxed), "Counting"):
        if count := count_people(view):
            people = sum(box.label == "person" for box in boxes[path])
            cases.append((count, people == count.number if count.number else people >= MOST_COUNTED))
    figures: Figures = {
        "counted": len(cases),
        "right": percent(is_right for _, is_right in cases),
        "plain": percent(count.is_sure for count, _ in cases),
        "plain_right": percent(is_right for count, is_right in cases if count.is_sure),
    }
    for answer, number in _ANSWERS.items():
        figures[f"{answer}_right"] = percent(is_right for count, is_right in cases if count.number == number)
    return figures
