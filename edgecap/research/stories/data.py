"""Stories of five sentences: VIST's story-in-sequence JSON, or one story a line."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from edgecap.data.json_lines import read_json_lines
from edgecap.progress import note
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import decode_json, read_text

SPLITS = {"train": 8, "val": 1, "test": 1}  # in tenths
_SENTENCES = 5


@dataclass(frozen=True)
class Story:
    photos: tuple[str, ...]  # ids, until they are given files
    sentences: tuple[str, ...]
    album: str = ""


class _Line(msgspec.Struct):
    sentences: tuple[str, ...]
    photo_ids: tuple[str | int, ...] = ()
    photos: tuple[str, ...] = ()


class _Storylet(msgspec.Struct):
    story_id: str | int
    album_id: str | int
    photo_flickr_id: str | int
    worker_arranged_photo_order: int
    original_text: str


class _Vist(msgspec.Struct):
    annotations: list[tuple[_Storylet]]


def read_stories(path: Path) -> list[Story]:
    if path.suffix.lower() == ".jsonl":
        stories = [
            Story(tuple(map(str, row.photos or row.photo_ids)), row.sentences) for row in read_json_lines(path, _Line)
        ]
    else:
        stories = _from_vist(path)
    whole = [story for story in stories if len(story.photos) == len(story.sentences) == _SENTENCES]
    if not whole:
        raise EdgecapError(f"{path} has no story of {_SENTENCES} photos and sentences.", "Check the file.")
    if len(whole) < len(stories):
        note(f"{len(stories) - len(whole)} stories do not have {_SENTENCES} photos and sentences, and are left out.")
    return whole


def _from_vist(path: Path) -> list[Story]:
    try:
        storylets = [each for (each,) in decode_json(read_text(path), _Vist).annotations]
    except msgspec.DecodeError as error:
        raise EdgecapError(
            f"{path} is not VIST's story-in-sequence JSON ({error}).", "Name one of its files, or a .jsonl file."
        ) from None
    by_story: dict[str, list[_Storylet]] = {}
    for storylet in sorted(storylets, key=lambda each: each.worker_arranged_photo_order):
        by_story.setdefault(str(storylet.story_id), []).append(storylet)
    return [
        Story(
            tuple(str(each.photo_flickr_id) for each in parts),
            tuple(each.original_text for each in parts),
            str(parts[0].album_id),
        )
        for parts in by_story.values()
    ]


def split_by_album(stories: list[Story]) -> dict[str, list[Story]]:
    """Several people told each album, often in like words. So stories that share an album or a photo stay together."""
    parents: dict[str, str] = {}  # a union-find forest

    def root(name: str) -> str:
        while (above := parents.setdefault(name, name)) != name:
            parents[name] = parents[above]  # halves the path
            name = above
        return name

    for story in stories:
        found = [root(name) for name in story.photos]
        if story.album:
            found.append(root(f"album {story.album}"))
        parents |= dict.fromkeys(found, min(found))
    by_tenth = [split for split, tenths in SPLITS.items() for _ in range(tenths)]
    splits: dict[str, list[Story]] = {split: [] for split in SPLITS}
    for story in stories:
        splits[by_tenth[zlib.crc32(root(story.photos[0]).encode()) % 10]].append(story)
    if not all(splits.values()):
        raise EdgecapError("There are too few separate albums for training, validation and a test.", "Add stories.")
    return splits
