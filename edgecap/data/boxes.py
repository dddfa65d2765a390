"""Boxes around the objects in photos: {file name: [[class, centre x, centre y, width, height], ...]}."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.data.things import mentioned
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.lexicon import PEOPLE, Lexicon
from edgecap_runtime.system.files import read_text

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1.01)]  # of the photo's side; rounding may pass 1


class Box(NamedTuple):
    label: str
    x: Fraction
    y: Fraction
    width: Fraction
    height: Fraction

    @property
    def area(self) -> float:
        return self.width * self.height


Boxes = dict[Path, list[Box]]


def read_boxes(file: Path) -> Boxes:
    """File names are relative to the file."""
    try:
        listed = msgspec.json.decode(read_text(file), type=dict[str, list[Box]])
    except msgspec.DecodeError as error:
        raise EdgecapError(
            f"{file} is not a file of boxes ({error}).",
            "Write {photo: [[class, x, y, width, height], ...]}, with the centre and size as fractions of the photo.",
        ) from None
    return {
        (file.parent / name.replace("\\", "/")).resolve(): [box._replace(label=box.label.lower()) for box in boxes]
        for name, boxes in listed.items()
    }


def boxes_of(files: Sequence[Path], photos: Sequence[CaptionedPhoto]) -> Boxes:
    found: Boxes = {}
    for file in files:
        boxes = read_boxes(file)
        own = {photo.path: boxes[path] for photo in photos if (path := photo.path.resolve()) in boxes}
        if not own:
            raise EdgecapError(
                f"{file} names none of the photos.", "Its file names must be relative to its own folder."
            )
        found |= own
    return found


def confirmed(lexicon: Lexicon, captions: Sequence[str], boxes: Sequence[Box]) -> set[str]:
    """The things that people found in a photo, by its captions or its boxes."""
    labels = [box.label for box in boxes]
    boxed = {lexicon.by_box[label] for label in labels if label in lexicon.by_box}
    if labels.count("person") > 1:
        boxed.add(PEOPLE)
    return lexicon.with_implied(mentioned(lexicon, captions) | boxed)
