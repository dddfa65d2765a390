"""Joins a caption file to its photos on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgecap.data.formats import Entry, read_entries
from edgecap.progress import note
from edgecap_runtime.errors import EdgecapError

# Where the Flickr archives unpack their photos, beside the folder of text files. The first typo is theirs.
_FLICKR_FOLDERS = ("Flicker8k_Dataset", "Flickr8k_Dataset", "flickr30k-images")
_NAMES_TRIED = 200  # enough to tell which folder is meant


@dataclass(frozen=True, slots=True)
class CaptionedPhoto:
    id: int | str
    path: Path
    captions: tuple[str, ...]


def spread(photos: Sequence[CaptionedPhoto], limit: int | None) -> list[CaptionedPhoto]:
    """At most `limit` of the photos, evenly spaced, since sets are often sorted by subject."""
    count = min(len(photos), limit or len(photos))
    return [photos[index * len(photos) // count] for index in range(count)]


class CaptionSet:
    def __init__(self, file: Path, images: Path | None = None, skip_missing: bool = False) -> None:
        self._file, self._images, self._skip_missing = file, images, skip_missing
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
        folder = (self._images or self._find_folder(entries)).resolve()
        photos = [CaptionedPhoto(entry.id, folder / entry.file_name, tuple(entry.captions)) for entry in entries]
        missing = [photo.path for photo in photos if not photo.path.is_file()]
        if not missing:
            return photos
        problem = f"{len(missing)} of the {len(photos)} photos in {self._file} are missing, such as {missing[0]}."
        if len(missing) == len(photos):
            raise EdgecapError(problem, "Name their folder with --images.")
        if not self._skip_missing:
            raise EdgecapError(problem, "Put them back, or pass --skip-missing.")
        note(f"{problem} Going on without them.")
        return [photo for photo in photos if photo.path.is_file()]

    def _find_folder(self, entries: Sequence[Entry]) -> Path:
        """The file's own folder, one inside it, or the one beside it that COCO or Flickr would use."""
        home = self._file.absolute().parent
        beside = [home.parent / name for name in (self._file.stem.removeprefix("captions_"), *_FLICKR_FOLDERS)]
        names = [entry.file_name for entry in entries[:: max(1, len(entries) // _NAMES_TRIED)]]
        folders = dict.fromkeys(path.resolve() for path in (home, *sorted(home.iterdir()), *beside) if path.is_dir())
        hits = {folder: sum(_is_readable_file(folder / name) for name in names) for folder in folders}
        best = [folder for folder, count in hits.items() if count == max(hits.values())]
        if len(best) > 1 and best[0] != home.resolve():
            raise EdgecapError(
                f"The photos of {self._file} are in both {best[0]} and {best[1]}.", "Choose with --images."
            )
        return best[0]


def _is_readable_file(path: Path) -> bool:
    try:
        return path.is_file()
    except PermissionError:  # somebody else's folder that happens to lie beside the captions
        return False
