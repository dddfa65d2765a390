"""Joins a caption file to its photos on disk."""

import os
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from edgecap.data.entries import Entry
from edgecap.data.formats import read_entries
from edgecap.progress import note
from edgecap_runtime.camera.photos import is_photo_name
from edgecap_runtime.errors import EdgecapError

T = TypeVar("T")
# Where the Flickr archives unpack their photos, beside the folder of text files. The first typo is theirs.
_FLICKR_FOLDERS = ("Flicker8k_Dataset", "Flickr8k_Dataset", "flickr30k-images")
_NAMES_TRIED = 200  # enough to tell which folder is meant
_FOREIGN_PATH = re.compile(r"(\.\.|[A-Za-z][\w+.-]*:)?[/\\]")  # absolute, above the folder, on a drive, or a URL
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts it before a file's name


@dataclass(frozen=True, slots=True)
class CaptionedPhoto:
    id: int | str
    path: Path
    captions: tuple[str, ...]


def spread(photos: Sequence[T], limit: int | None) -> list[T]:
    """At most `limit` of the photos, evenly spaced, since sets are often sorted by subject."""
    count = min(len(photos), limit or len(photos))
    return [photos[index * len(photos) // count] for index in range(count)]


class CaptionSet:
    def __init__(self, file: Path, images: Path | None = None, skip_missing: bool = False) -> None:
        self._file = file
        self._images = images
        self._skip_missing = skip_missing
        self._entries = read_entries(file)
        self.splits = {entry.split for entry in self._entries if entry.split}

    def photos(self, split: str) -> list[CaptionedPhoto]:
        """The photos of one split, or all of them if the file has no splits."""
        entries = [entry for entry in self._entries if not self.splits or entry.split == split]
        if not entries:
            raise EdgecapError(
                f"{self._file} has no {split} split, only {', '.join(sorted(self.splits))}.",
                "Use one of those, or another file.",
            )
        disk = _Disk()
        folder = (self._images or self._find_folder(entries, disk)).resolve()
        paths = self._locate(folder, disk)
        photos = [CaptionedPhoto(entry.id, paths[entry.file_name], tuple(entry.captions)) for entry in entries]
        missing = [photo.path for photo in photos if not _is_file(photo.path)]
        if not missing:
            return photos
        problem = f"{len(missing)} of the {len(photos)} photos in {self._file} are missing, such as {missing[0]}."
        if len(missing) == len(photos):
            raise EdgecapError(problem, "Name their folder with --images.")
        if not self._skip_missing:
            raise EdgecapError(problem, "Put them back, or pass --skip-missing.")
        note(f"{problem} Going on without them.")
        return [photo for photo in photos if _is_file(photo.path)]

    def _locate(self, folder: Path, disk: "_Disk") -> dict[str, Path]:
        """By name. A path from another machine, as labelling tools export them, is found by its last parts."""
        as_written = {entry.file_name: disk.path_of(folder, entry.file_name) for entry in self._entries}
        all_moved = not any(map(_is_file, as_written.values()))
        paths = dict(as_written)
        owners: dict[Path, str] = {}
        for name, written in as_written.items():
            is_overridden = self._images and not written.is_relative_to(folder)  # an absolute path ignores `folder`
            if all_moved or is_overridden or (_FOREIGN_PATH.match(name) and not _is_file(written)):
                paths[name] = disk.by_last_parts(folder, name) or written
            if as_written[other := owners.setdefault(paths[name], name)] != written:
                raise EdgecapError(
                    f"{other} and {name} of {self._file} would both be {paths[name]}.",
                    "With --images, name the folder that holds both, each in a folder of its own.",
                )
        return paths

    def _find_folder(self, entries: Sequence[Entry], disk: "_Disk") -> Path:
        """The file's own folder, one inside it, or the one beside it that COCO or Flickr would use."""
        if self._file.is_dir():
            return self._file
        home = self._file.absolute().parent
        beside = [home.parent / name for name in (self._file.stem.removeprefix("captions_"), *_FLICKR_FOLDERS)]
        names = [entry.file_name for entry in entries[:: max(1, len(entries) // _NAMES_TRIED)]]
        folders = dict.fromkeys(path.resolve() for path in (home, *sorted(home.iterdir()), *beside) if path.is_dir())
        hits = {folder: sum(_is_file(disk.path_of(folder, name)) for name in names) for folder in folders}
        if not any(hits.values()):
            hits = {folder: sum(bool(disk.by_last_parts(folder, name)) for name in names) for folder in folders}
        best = [folder for folder, count in hits.items() if count == max(hits.values())]
        if len(best) > 1 and best[0] != home.resolve():
            raise EdgecapError(
                f"The photos of {self._file} are in both {best[0]} and {best[1]}.", "Choose with --images."
            )
        return best[0]


class _Disk:
    """Finds a photo whose name is spelled otherwise on disk, as long as only one can be meant."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def path_of(self, folder: Path, name: str) -> Path:
        """As it is written, if no photo is found."""
        name = name.replace("\\", "/")
        if _is_file(written := folder / name):
            return written
        path = folder
        for part in Path(name).parts:
            spellings = [part] if os.path.lexists(path / part) else self._listing(path).get(_folded(part), [])
            if len(spellings) != 1:
                return written
            path /= spellings[0]
        return path

    def by_last_parts(self, folder: Path, name: str) -> Path | None:
        """The photo in `folder` whose path is the longest ending of `name`."""
        for spelling in dict.fromkeys((name, unquote(name))):
            parts = [part for part in re.split(r"[/\\]|\?d=", spelling) if part not in ("", "..")]
            endings = ["/".join(parts[start:]) for start in range(len(parts))]
            for ending in (*endings, *(_UPLOAD_PREFIX.sub("", last) for last in parts[-1:])):
                if _is_file(path := self.path_of(folder, ending)):
                    return path
        return None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        """The names in a folder, by their folded forms. A photo is also there without its suffix, as an id names it."""
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            with suppress(OSError, ValueError):
                for path in folder.iterdir():
                    listing.setdefault(_folded(path.name), []).append(path.name)
                    if is_photo_name(path.name):
                        listing.setdefault(_folded(path.stem), []).append(path.name)
        return self._listings[folder]


def _folded(name: str) -> str:
    """macOS stores accents decomposed, Windows ignores case, and a spreadsheet drops an id's leading zeros."""
    return name.lstrip("0") if name.isdecimal() else unicodedata.normalize("NFC", name).casefold()


def _is_file(path: Path) -> bool:
    """False, too, for a name that is too long, and in somebody else's folder beside the captions."""
    return os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises for those
