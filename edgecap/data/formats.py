"""The caption file formats, told apart by content: Kaggle's Flickr8k, for one, is a CSV named .txt."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from edgecap.data.caption_tables import SEPARATORS, find_header, from_csv, from_records
from edgecap.data.entries import SPLITS, Entry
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
_HEADER_WITHIN_LINES = 50
_CaptionsById = dict[str, list[str]]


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
    for home in (folder, *(each for each in sorted(folder.iterdir()) if each.name.lower() in SPLITS)):
        if files := [file for file in (home / "metadata.jsonl", home / "metadata.csv") if file.is_file()]:
            if files[1:]:
                note(f"Reading {files[0]}, and not {files[1].name}.")
            for entry in _from_file(files[0]):
                entry.id = entry.file_name = str(home.relative_to(folder) / entry.file_name)
                if home != folder:
                    entry.split = SPLITS[home.name.lower()]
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
        return from_records(path, {f"item {number}": each for number, each in enumerate(records, start=1)})
    if text.lstrip().startswith("{"):
        if path.suffix.lower() != ".jsonl" and not re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text):
            return _from_json(path, text)
        lines = {f"line {number}": line for number, line in enumerate(text.split("\n"), start=1) if line.strip()}
        records = {at: _decode(f"{path}, {at},", line, dict[str, Any], "an object in") for at, line in lines.items()}
        return from_records(path, records)
    if header := find_header(_first_lines(text)):
        return from_csv(path, text, header)
    if any(_TOKEN_LINE.match(line) for line in _first_lines(text)):
        return _from_tokens(path, text)
    raise EdgecapError(
        f"{path} is not COCO JSON, Karpathy JSON, JSON Lines or a Flickr token file.",
        "If it is a CSV, give it the header line: image,caption. For a text file beside each photo, name their folder.",
    )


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
                SPLITS.get(image.split.lower(), image.split),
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
            name = match[1].strip()
            caption = match[3].strip().strip('"')
            if "\t" in caption:
                raise EdgecapError(f"{path}, line {number}: a second tab.", "Remove it, or the column that follows it.")
            entries.setdefault(name, Entry(name, name)).add(caption)
            tags.add(match[2] or "none")
        elif entries and line.strip(SEPARATORS + " "):
            raise EdgecapError(f"{path}, line {number}: expected a line like `photo.jpg#0<tab>caption`.", "Mend it.")
        elif line.strip(SEPARATORS + " "):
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
