"""A recipe's sets, mixed and split into training and validation photos."""

import hashlib
import random
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from edgecap.data.caption_sets import CaptionedPhoto, CaptionSet
from edgecap.progress import note, track
from edgecap.training.people import is_empty_room
from edgecap.training.recipe import Recipe, Source
from edgecap_runtime.camera.photos import find_photos, read_photo
from edgecap_runtime.errors import EdgecapError

_MIN_VAL_PHOTOS = 2  # CIDEr weighs words by how few photos have them, so on one photo it is always 0
_HELD_OUT_SHARE = 0.1
_MAX_HELD_OUT = 500


@dataclass(frozen=True)
class Corpus:
    train: list[CaptionedPhoto]  # shuffled by the recipe's seed
    val: list[CaptionedPhoto]
    uncaptioned: list[CaptionedPhoto]  # for a teacher to caption, or to embed
    subjects: dict[Path, str] = field(default_factory=dict)  # the class labels of any of these photos

    def most_captioned(self, count: int | None) -> list[CaptionedPhoto]:
        """Each caption teaches as much, but each photo costs a pass through the encoder."""
        return sorted(self.train, key=lambda photo: -len(photo.captions))[:count]

    def for_epoch(self, count: int | None, empty_room_weight: int) -> list[CaptionedPhoto]:
        """The most captioned photos, with the empty rooms among them that many times."""
        chosen = self.most_captioned(count)
        rooms = {photo for photo in chosen if is_empty_room(photo.captions)}
        return chosen + [photo for photo in self.train if photo in rooms] * (empty_room_weight - 1)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for photo in (*self.train, *self.val, *self.uncaptioned):
            digest.update(repr((str(photo.path), photo.captions)).encode())
        return digest.hexdigest()

    def check_photos(self) -> None:
        """Find every broken photo now, not one at a time and hours apart."""
        problems = []
        for photo in track([*self.train, *self.val, *self.uncaptioned], "Checking photos"):
            try:
                read_photo(photo.path)
            except EdgecapError as error:
                problems.append(str(error))
                note(str(error))
        if problems:
            raise EdgecapError(
                f"{len(problems)} of the photos cannot be read.",
                "Replace them, or remove them and pass --skip-missing.",
            )


def load_corpus(recipe: Recipe) -> Corpus:
    def open_set(source: Source) -> CaptionSet:
        return CaptionSet(Path(source.captions), Path(source.images) if source.images else None, recipe.skip_missing)

    sets = [open_set(source) for source in recipe.data]
    val_sets = [open_set(source) for source in recipe.val] or [each for each in sets if "val" in each.splits]
    val = _merge(photo for each in val_sets for photo in each.photos("val"))
    named = _merge(photo for each in sets for photo in each.photos("train"))
    train = [photo for path, photo in named.items() if path not in val]
    if len(train) < len(named):
        note(f"{len(named) - len(train)} photos are also validation photos, so they are left out of training.")
    random.Random(recipe.seed).shuffle(train)
    held_out = 0 if val else min(max(round(len(train) * _HELD_OUT_SHARE), _MIN_VAL_PHOTOS), _MAX_HELD_OUT)
    labelled = _merge(photo for source in recipe.labels for photo in open_set(source).photos("train"))
    unlabelled = (path.resolve() for folder in recipe.uncaptioned for path in find_photos(Path(folder)))
    found = dict.fromkeys([*unlabelled, *labelled])
    uncaptioned = [CaptionedPhoto(path.name, path, ()) for path in found if path not in named and path not in val]
    corpus = Corpus(
        train[held_out:],
        [*val.values(), *train[:held_out]],
        uncaptioned,
        {path: photo.captions[0] for path, photo in labelled.items()},
    )
    if not corpus.train or len(corpus.val) < _MIN_VAL_PHOTOS:
        raise EdgecapError(
            f"Training needs at least 1 photo, and {_MIN_VAL_PHOTOS} others for validation; "
            f"there are {len(corpus.train)} and {len(corpus.val)}.",
            "Add photos.",
        )
    return corpus


def _merge(photos: Iterable[CaptionedPhoto]) -> dict[Path, CaptionedPhoto]:
    """One entry for each file, with the captions of every set that names it."""
    merged: dict[Path, CaptionedPhoto] = {}
    for photo in photos:
        path = photo.path.resolve()
        known = merged[path].captions if path in merged else ()
        captions = known + tuple(caption for caption in photo.captions if caption not in known)
        merged[path] = replace(photo, path=path, captions=captions)
    return merged
