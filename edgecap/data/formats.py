"""The caption file formats, told apart by content: Kaggle's Flickr8k, for one, is a CSV named .txt."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from edgecap.progress import note
from edgecap_runtime.camera.photos import photo_names
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import decode_json, read_text

# A tag such as #en may stand before the number. A spreadsheet may have added quotes, or changed the separator.
_TOKEN_LINE = re.compile(r'\s*"?([^\t]+?)(#[A-Za-z][\w-]*)?#\d+"?[\s,;]+(.*)')
_FLICKR_SPLIT_LISTS = {
    "train": ("*trainImages.txt", "train.txt"),
    "val": ("*devImages.txt", "val.txt"),
    "test": ("*testImages.txt", "test.txt"),
}
_SPLIT_FOLDERS = {"train": "train", "validation": "val", "valid": "val", "val": "val", "dev": "val", "test": "test"}
# The headings of columns, or the keys of records. A later group counts only if no earlier one is there.
_HEADINGS = {
    "image": ({"image"}, {"imagename", "filename", "file", "photo"}, {"imagepath", "filepath", "path", "img"}),
    "caption": ({"caption"}, {"comment"}, {"captions", "text"}, {"description", "sentence"}),
}
_IMAGE_HEADINGS, _CAPTION_HEADINGS = (set[str]().union(*groups) for groups in _HEADINGS.values())
_FLAGS = ("isrejected", "isprecanned")  # VizWiz's: spam, and the stock sentence for a photo that shows nothing
_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_CaptionsById = dict[str, list[str]]


@dataclass(slots=True)
class Entry:
    """One photo, as a caption file describes it."""

    id: int | str
    file_name: str
    split: str | None = None
    captions: list[str] = field(default_factory=list)
    flagged: int = 0  # captions that the file itself marks as unfit

    def add(self, caption: str, flags: Iterable[object] = ()) -> None:
        if any(str(flag).strip().lower() in ("true", "1", "yes") for flag in flags):
            self.flagged += 1
        elif caption.strip():
            self.captions.append(" ".join(caption.split()))


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str = ""


class _CocoCaption(msgspec.Struct):
    image_id: int | str
    caption: str
    is_rejected: bool | int | str | None = False
    is_precanned: bool | int | str | None = False


class _Coco(msgspec.Struct):
    annotations: list[_CocoCaption]
    images: list[_CocoImage] | None = None


class _KarpathySentence(msgspec.Struct):
    raw: str


class _KarpathyImage(msgspec.Struct):
    filename: str
    split: str
    sentences: list[_KarpathySentence]
    filepath: str = ""
    cocoid: int | None = None


class _Karpathy(msgspec.Struct):
    images: list[_KarpathyImage]


def read_entries(path: Path) -> list[Entry]:
    """The photos of a file or a folder that have a caption, in its order. Whatever is left out is noted."""
    entries = _from_folder(path) if path.is_dir() else _from_file(path)
    if flagged := sum(entry.flagged for entry in entries):
        note(f"{path}: left out {flagged} of the captions, marked is_rejected or is_precanned.")
    bare = [entry.file_name or entry.id for entry in entries if not entry.captions]
    if len(bare) == len(entries):
        raise EdgecapError(f"{path} holds no captions.", "Give each photo at least one.")
    if bare:
        note(f"{path}: left out {len(bare)} of the photos, which have no caption, such as {bare[0]}.")
    return [entry for entry in entries if entry.captions]


def read_results(path: Path) -> dict[str, str]:
    """COCO's results format, or pycocoevalcap's {id: [caption]}. Ids become text, so 1 and "1" are one photo."""
    example = 'Results look like [{"image_id": 1, "caption": "a dog"}]; true captions go after --references.'
    listed = _decode(path, read_text(path), list[_CocoCaption] | _CaptionsById, "COCO results", example)
    if isinstance(listed, dict):
        listed = [_CocoCaption(image_id, caption) for image_id in listed for caption in listed[image_id]]
    results: dict[str, str] = {}
    for result in listed:
        if str(result.image_id) in results:
            raise EdgecapError(f"{path} has two captions for image {result.image_id}.", "Keep one.")
        results[str(result.image_id)] = result.caption
    return results


def _decode(
    path: Path | str, text: str, schema: Any, format_name: str, fix: str = "Mend it, or use an image,caption CSV."
) -> Any:
    try:
        return decode_json(text, schema)
    except msgspec.DecodeError as error:
        raise EdgecapError(f"{path} is not {format_name} JSON: {error}.", fix) from None


def _from_folder(folder: Path) -> list[Entry]:
    """Hugging Face's imagefolder layout, or else a text file beside each photo, with a caption on each line."""
    entries = []
    for home in (folder, *(each for each in sorted(folder.iterdir()) if each.name in _SPLIT_FOLDERS)):
        if files := [file for file in (home / "metadata.jsonl", home / "metadata.csv") if file.is_file()]:
            if files[1:]:
                note(f"Reading {files[0]}, and not {files[1].name}.")
            for entry in _from_file(files[0]):
                entry.id = entry.file_name = str(home.relative_to(folder) / entry.file_name)
                entry.split = _SPLIT_FOLDERS[home.name] if home != folder else None
                entries.append(entry)
            if home == folder:
                break
    if entries:
        return entries
    for name in sorted(photo_names(folder, allow_none=True)):
        entries.append(Entry(name, name))
        sidecars = (folder / f"{name}.txt", *((folder / name).with_suffix(suffix) for suffix in (".txt", ".caption")))
        if sidecar := next(filter(Path.is_file, sidecars), None):
            for line in read_text(sidecar).split("\n"):
                entries[-1].add(line)
    if not any(entry.captions for entry in entries):
        raise EdgecapError(
            f"{folder} is a folder with no metadata.jsonl or metadata.csv, and no .txt file beside a photo.",
            "Name the caption file itself.",
        )
    return entries


def _from_file(path: Path) -> list[Entry]:
    text = read_text(path)
    if text.lstrip().startswith("["):
        records = _decode(path, text, list[dict[str, Any]], "a list of captioned photos in")
        return _from_records(path, {f"item {number}": each for number, each in enumerate(records, start=1)})
    if text.lstrip().startswith("{"):
        if path.suffix.lower() != ".jsonl" and not re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text):
            return _from_json(path, text)
        lines = {f"line {number}": line for number, line in enumerate(text.split("\n"), start=1) if line.strip()}
        records = {at: _decode(f"{path}, {at},", line, dict[str, Any], "an object in") for at, line in lines.items()}
        return _from_records(path, records)
    if header := _find_csv_header(text):
        return _from_csv(path, text, *header)
    if any(_TOKEN_LINE.match(line) for line in _first_lines(text)):
        return _from_tokens(path, text)
    raise EdgecapError(
        f"{path} is not COCO JSON, Karpathy JSON, JSON Lines or a Flickr token file.",
        "If it is a CSV, give it the header line: image,caption. For a text file beside each photo, name their folder.",
    )


def _from_records(path: Path, records: Mapping[str, dict[str, Any]]) -> list[Entry]:
    """`records` are by their place in the file. Each names a photo, and has a caption or a list of them."""
    entries: dict[str, Entry] = {}
    for place, record in records.items():
        keys, values = list(map(_heading, record)), list(record.values())
        name, texts = (values[_column(f"{path}, {place},", keys, kind)] for kind in _HEADINGS)
        texts = texts if isinstance(texts, list) else [] if texts is None else [texts]
        if not name or not all(isinstance(each, str) for each in (name, *texts)):
            raise EdgecapError(f"{path}, {place}: the image or the caption is not text.", "Mend it, or remove it.")
        entry = entries.setdefault(name, Entry(name, name))
        for text in texts:
            entry.add(text, _flags(keys, values))
    return list(entries.values())


def _from_json(path: Path, text: str) -> list[Entry]:
    def entry(key: int | str, name: str, split: str | None, captions: Iterable[str]) -> Entry:
        made = Entry(key, name, split)
        for caption in captions:
            made.add(caption)
        return made

    keys = _decode(path, text, dict[str, msgspec.Raw], "COCO captions or Karpathy split")
    if "annotations" not in keys and "images" not in keys:
        captions = _decode(path, text, _CaptionsById, "COCO captions, Karpathy split or {id: [caption]}")
        return [entry(name, name, None, captions[name]) for name in captions]
    if "annotations" not in keys:
        return [
            entry(
                image.filename if image.cocoid is None else image.cocoid,
                str(Path(image.filepath, image.filename)),
                "train" if image.split == "restval" else image.split,
                (sentence.raw for sentence in image.sentences),
            )
            for image in _decode(path, text, _Karpathy, "COCO captions or Karpathy split").images
        ]
    coco: _Coco = _decode(path, text, _Coco, "COCO captions")
    images = coco.images or [_CocoImage(annotation.image_id) for annotation in coco.annotations]
    entries = {str(image.id): Entry(image.id, image.file_name) for image in images}
    if coco.images and len(entries) < len(coco.images):
        raise EdgecapError(f"{path} gives one id to two images.", "Give each its own.")
    for annotation in coco.annotations:
        if str(annotation.image_id) not in entries:
            raise EdgecapError(
                f"{path} has a caption for image {annotation.image_id}, but no such image.", "Add it to `images`."
            )
        entries[str(annotation.image_id)].add(annotation.caption, (annotation.is_rejected, annotation.is_precanned))
    return list(entries.values())


def _from_tokens(path: Path, text: str) -> list[Entry]:
    entries: dict[str, Entry] = {}
    tags = set()
    for number, line in enumerate(text.split("\n"), start=1):
        if match := _TOKEN_LINE.match(line):
            name, tag, caption = match[1].strip(), match[2], match[3].strip().strip('"')
            if "\t" in caption:
                raise EdgecapError(f"{path}, line {number}: a second tab.", "Remove it, or the column that follows it.")
            entries.setdefault(name, Entry(name, name)).add(caption)
            tags.add(tag or "none")
        elif entries and line.strip(_SEPARATORS + " "):
            raise EdgecapError(f"{path}, line {number}: expected a line like `photo.jpg#0<tab>caption`.", "Mend it.")
        elif line.strip(_SEPARATORS + " "):
            note(f"{path}, line {number}: left out as a title: {line[:80]}")
    if len(tags) > 1:
        note(f"{path} mixes the tags {', '.join(sorted(tags))}, and all are used. If they are languages, keep one.")
    splits = {
        Path(name).stem: split
        for split, patterns in _FLICKR_SPLIT_LISTS.items()
        for pattern in patterns
        for listing in path.parent.glob(pattern)
        if listing != path
        for name in read_text(listing).split()
    }
    for entry in entries.values():
        entry.split = splits.get(Path(entry.file_name).stem)
    return list(entries.values())


def _first_lines(text: str) -> list[str]:
    return text.split("\n", _HEADER_WITHIN_LINES)[:_HEADER_WITHIN_LINES]


def _find_csv_header(text: str) -> tuple[int, str, list[str]] | None:
    """The header's line index, its separator and its headings."""
    for index, line in enumerate(_first_lines(text)):
        for separator in _SEPARATORS:
            headings = list(map(_heading, line.split(separator)))
            if _IMAGE_HEADINGS & set(headings) and _CAPTION_HEADINGS & set(headings):
                return index, separator, headings
    return None


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _column(place: Path | str, headings: list[str], kind: str) -> int:
    for group in _HEADINGS[kind]:
        if columns := [index for index, heading in enumerate(headings) if heading in group]:
            if columns[1:]:
                raise EdgecapError(
                    f"{place} has more than one {kind} column.", "Keep one, and use a row for each caption."
                )
            return columns[0]
    raise EdgecapError(f"{place} has no {kind}.", 'Write each as {"image": "door.jpg", "caption": "A blue door."}.')


def _flags(headings: Sequence[str], cells: Sequence[object]) -> list[object]:
    return [cell for heading, cell in zip(headings, cells, strict=False) if heading in _FLAGS]


def _from_csv(path: Path, text: str, header_index: int, separator: str, headings: list[str]) -> list[Entry]:
    image, caption = (_column(path, headings, kind) for kind in _HEADINGS)
    body = io.StringIO("\n".join(text.split("\n")[header_index + 1 :]))
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    entries: dict[str, Entry] = {}
    line, bare_lines = header_index + 2, []
    try:
        for row in reader:
            row += [""] * (len(headings) - len(row))
            if any(cell.strip() for cell in row[len(headings) :]):
                if caption != len(headings) - 1:
                    raise csv.Error("more cells than headings")
                row[caption] = f"{separator} ".join(row[caption:])  # a comma that was typed without quotes
            name = row[image].strip().replace("\\", "/")
            if name and _heading(name) not in _IMAGE_HEADINGS:  # files that were joined repeat the header
                if row[caption].strip():
                    entries.setdefault(name, Entry(name, name)).add(row[caption], _flags(headings, row))
                else:
                    bare_lines.append(str(line))
            elif not name and row[caption].strip():
                raise EdgecapError(f"{path}, line {line}: a caption has no image.", "Name the photo on every row.")
            line = header_index + 2 + reader.line_num
    except csv.Error as error:
        raise EdgecapError(
            f"{path}, line {line}: {error}.", "Put the caption in double quotes, and double any inside it."
        ) from None
    if bare_lines:
        lines = f"line {', '.join(bare_lines[:10])}" + f" and {len(bare_lines) - 10} more" * (len(bare_lines) > 10)
        note(f'{path}, {lines}: left out, with no caption. Is a "{separator}" missing?')
    return list(entries.values())
