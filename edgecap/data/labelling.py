"""A labelling run: its hints, the frames of its videos, and the caption file that it can resume."""

import csv
import io
import itertools
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import cv2

from edgecap.data.labeller import Hint, Labeller
from edgecap.progress import track
from edgecap_runtime.camera.collector import Deduplicator
from edgecap_runtime.camera.frame_filter import assess
from edgecap_runtime.camera.photos import find_photos, read_photo
from edgecap_runtime.camera.pipeline import map_photos
from edgecap_runtime.camera.sources import Video
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import read_text
from edgecap_runtime.system.storage import sha256_of, write_file

_FRAME_INTERVAL_S = 0.5
_BATCH_PHOTOS = 32
_YES = ("yes", "true", "1")
_NO = ("", "no", "false", "0")


def locate(path: Path) -> Path:
    """One spelling for each photo. A photo that is a link keeps its own name."""
    return path.parent.resolve() / path.name


def _parse(path: Path, text: str, column: str, fix: str) -> tuple[str, list[str], dict[Path, dict[str, str]]]:
    """A CSV's separator, which a spreadsheet may have changed, its headings, and its rows by photo."""
    separator = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        headings = [cell.strip().lower() for cell in next(reader, [])]
        if not {"image", column} <= set(headings):
            raise EdgecapError(f"{path} is not a CSV with the header image,{column}.", fix)
        rows = [dict(zip(headings, map(str.strip, cells), strict=False)) for cells in reader]
        photos = {locate(path.parent / row["image"].replace("\\", "/")): row for row in rows if row.get("image")}
    except (csv.Error, ValueError) as error:
        raise EdgecapError(f"{path}, line {reader.line_num}: {error}.", "Mend it.") from None
    return separator, headings, photos


def read_hints(path: Path) -> dict[Path, Hint]:
    """From the columns image (relative to the file), label and, if it is there, first_person."""
    hints = {}
    for photo, row in _parse(path, read_text(path), "label", "Give it that first line.")[2].items():
        if (flag := row.get("first_person", "").lower()) not in _YES + _NO:
            raise EdgecapError(f"{path} has first_person {flag!r} for {row['image']}.", "Use yes or no.")
        hints[photo] = Hint(row.get("label", ""), flag in _YES)
    return hints


class CaptionFile:
    """An image,caption CSV that only grows. A photo with a row is done, even if its caption is empty."""

    def __init__(self, path: Path) -> None:
        self.path = path
        _, _, _, self.done = self._read()

    def _read(self) -> tuple[str, str, list[str], set[Path]]:
        text = read_text(self.path) if self.path.exists() else ""
        text = text.rstrip("\n") + "\n" if text.strip() else "image,caption\n"
        separator, headings, rows = _parse(self.path, text, "caption", "Name a new file with -o.")
        return text, separator, headings, set(rows)

    def name_of(self, photo: Path) -> str:
        name = os.path.relpath(photo, self.path.parent.resolve())
        if "\\" in name or name != name.rstrip() or any(c < " " or "\ud800" <= c <= "\udfff" for c in name):
            raise EdgecapError(f"The name {name!a} cannot be kept in a CSV.", "Rename it.")
        return f"./{name}" if name[0] in "=+-@ " else name  # a spreadsheet would run these as formulas

    def add(self, captions: Mapping[Path, str]) -> None:
        """The file is read again, to keep edits made meanwhile, and replaced in one step, so no kill cuts a row."""
        text, separator, headings, done = self._read()
        added = io.StringIO()
        csv.DictWriter(added, headings, delimiter=separator, lineterminator="\n").writerows(
            {"image": self.name_of(photo), "caption": captions[photo]} for photo in captions if photo not in done
        )
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_file(self.path.resolve(), (text + added.getvalue()).encode())
        self.done = done | set(captions)


def save_frames(video: Path, captions: Path) -> tuple[Path, list[Path]]:
    """A folder beside the captions with the video's distinct, usable frames. An earlier run's is used as it is."""
    source = Video(video)
    # Cameras reuse file names, so the content names the folder too.
    folder = captions.with_name(f"{captions.stem}-frames") / f"{video.stem.lstrip('.')}-{sha256_of(video)[:8]}"
    if not folder.exists():
        draft = folder.with_name(f".{folder.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        views = Deduplicator()
        due_s = 0.0
        is_readable = False
        for pixels, time_s in source.timed_frames():
            is_readable = True
            if time_s >= due_s and assess(pixels).flaw is None:
                due_s = time_s + _FRAME_INTERVAL_S
                if views.accept(pixels):
                    draft.mkdir(parents=True, exist_ok=True)
                    write_file(draft / f"{round(time_s * 1000):08}.jpg", cv2.imencode(".jpg", pixels)[1].tobytes())
        if not is_readable:
            raise source.no_picture
        if not draft.exists():
            raise EdgecapError(f"Every frame of {video} is dark, blurred or blank.", "Film it again.")
        draft.rename(folder)
    return folder, find_photos(folder, allow_none=True)


def label_photos(
    photos: Mapping[Path, Hint],
    file: CaptionFile,
    labeller: Labeller,
    workers: int,
    on_error: Callable[[EdgecapError], None],
) -> Iterator[str]:
    """Caption the photos in order, and yield each caption once it is saved. A broken photo goes to `on_error`."""

    def caption(photo: Path) -> str:
        file.name_of(photo)
        return labeller.caption(read_photo(photo), photos[photo])

    captions = map_photos(caption, track(list(photos), "Labelling"), workers, on_error, ahead=1)
    while batch := dict(itertools.islice(captions, _BATCH_PHOTOS)):
        file.add(batch)
        yield from batch.values()
