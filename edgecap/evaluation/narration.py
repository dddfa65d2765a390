"""How far what the wearer would hear of each photo can be trusted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from edgecap.data.boxes import Box, Boxes, confirmed
from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.data.json_lines import read_json_lines
from edgecap.data.things import mentioned
from edgecap.names import standard_lexicon
from edgecap.progress import track_with
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.captioner import Caption, Captioner
from edgecap_runtime.model.heads.presence import is_right, side_at
from edgecap_runtime.model.lexicon import PERSON
from edgecap_runtime.scene.describe import Description, describe

Figures = dict[str, float | None]
_AGREEING_REFERENCES = 4
_CALIBRATION_BINS = 5


class _Label(msgspec.Struct):
    image: str
    caption: str | None  # null if nobody could describe it


def read_labels(file: Path, images: Path | None) -> list[CaptionedPhoto]:
    return [
        CaptionedPhoto(row.image, (images or file.parent) / row.image, (row.caption,) if row.caption else ())
        for row in read_json_lines(file, _Label)
    ]


def percent(outcomes: Iterable[object]) -> float | None:
    counted = [bool(each) for each in outcomes]
    return 100 * sum(counted) / len(counted) if counted else None


@dataclass(frozen=True)
class _Heard:
    photo: CaptionedPhoto
    boxes: list[Box]
    description: Description
    named: set[str]
    truths: set[str]
    confidence: float
    is_right: bool

    @property
    def side_is_right(self) -> bool:
        """By the largest box of the main thing. With no such box, the side is wrong."""
        lexicon = standard_lexicon()
        labels = [lexicon.things[name].box for name in lexicon.lineage(self.description.things[0])]
        largest = max((box for box in self.boxes if box.label in labels), key=lambda box: box.area, default=None)
        return largest is not None and side_at(largest.x) == self.description.side


def narration_report(captioner: Captioner, photos: Sequence[CaptionedPhoto], boxes: Boxes) -> Figures:
    lexicon = standard_lexicon()
    objects = {name for name, thing in lexicon.things.items() if thing.box}

    def speak(frame: Pixels) -> tuple[Caption, Description]:
        return (caption := captioner.caption(frame)), describe(caption)

    def hear(photo: CaptionedPhoto, caption: Caption, said: Description) -> _Heard:
        own = boxes.get(photo.path, [])
        known = caption.detections.lexicon
        named = set() if said.kind == "hint" else mentioned(lexicon, [said.sentence or ""]) | set(said.things)
        right = is_right(caption.raw.words, known, confirmed(known, photo.captions, own), photo.captions)
        truths = confirmed(lexicon, photo.captions, own) | mentioned(known, photo.captions)
        return _Heard(photo, own, said, named, truths, caption.confidence, right)

    def agree_on_a_person(photo: CaptionedPhoto) -> bool:
        return sum(PERSON in mentioned(lexicon, [text]) for text in photo.captions) >= _AGREEING_REFERENCES

    spoken = captioner.map(speak, (photo.path for photo in photos))
    everything = [hear(photo, *each) for photo, each in track_with(photos, spoken, "Describing")]
    heard = [each for each in everything if each.photo.captions]
    hopeless = [each for each in everything if not each.photo.captions]
    plain = [each for each in heard if each.description.kind == "plain"]
    hedged = [each for each in heard if each.description.kind == "hedged"]
    sided = [each for each in heard if each.description.side and each.boxes]
    figures = {
        "photos": len(heard),
        **{
            name: percent(each.description.kind == kind for each in heard)
            for name, kind in (("plain", "plain"), ("hedged", "hedged"), ("silent", "silent"), ("unusable", "hint"))
        },
        "names_something_true": percent(each.named & each.truths for each in heard),
        "plain_with_absent_object": percent(each.named & objects - each.truths for each in plain),
        "hedged_with_absent_object": percent(each.named & objects - each.truths for each in hedged),
        "person_invented": percent(PERSON in each.named for each in heard if PERSON not in each.truths),
        "person_found": percent(PERSON in each.named for each in heard if agree_on_a_person(each.photo)),
        "sides": len(sided),
        "side_right": percent(each.side_is_right for each in sided),
        "calibration_error": _calibration_error(heard),
    }
    if hopeless:
        spoken_plainly = sum(each.description.kind == "plain" for each in hopeless)
        figures |= {"undescribable": len(hopeless), "undescribable_spoken_plainly": spoken_plainly}
    return figures


def _calibration_error(heard: Sequence[_Heard]) -> float | None:
    """In points: how far the share of right captions is from the mean confidence, over bins of equal size."""
    gaps = np.array([each.is_right - each.confidence for each in sorted(heard, key=lambda each: each.confidence)])
    return (
        100 * float(sum(abs(part.sum()) for part in np.array_split(gaps, _CALIBRATION_BINS))) / len(gaps)
        if heard
        else None
    )
