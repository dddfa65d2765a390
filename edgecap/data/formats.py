"""The caption file formats, told apart by content: Kaggle's Flickr8k, for one, is a CSV named .txt."""

import csv
import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import read_text

# A spreadsheet may have added quotes, or changed the separator.
_TOKEN_LINE = re.compile(r'\s*"?([^\t]+?)#\d+"?[\t ,;]+(.*)')
_FLICKR_SPLIT_LISTS = {
    "train": ("*trainImages.txt", "train.txt"),
    "val": ("*devImages.txt", "val.txt"),
    "test": ("*testImages.txt", "test.txt"),
}
_IMAGE_HEADINGS = {"image", "imagename", "filename", "file", "photo"}
_CAPTION_HEADINGS = {"caption", "comment"}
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


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str = ""


class _CocoCaption(msgspec.Struct):
    image_id: int | str
    caption: str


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
    """The photos that have a caption, in the file's order, each caption on one line."""
    text = read_text(path)
    if text.lstrip().startswith(("{", "[")):
        entries = _from_json(path, text)
    elif header := _find_csv_header(text):
        entries = _from_csv(path, text, *header)
    elif any(_TOKEN_LINE.match(line) for line in _first_lines(text)):
        entries = _from_tokens(path, text)
    else:
        raise EdgecapError(
            f"{path} is not COCO JSON, Karpathy JSON or a Flickr token file.",
            "If it is a CSV, give it the header line: image,caption",
        )
    for entry in entries:
        entry.captions = [" ".join(caption.split()) for caption in entry.captions if caption.strip()]
    entries = [entry for entry in entries if entry.captions]
    if not entries:
        raise EdgecapError(f"{path} holds no captions.", "Give each photo at least one.")
    return entries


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
    path: Path, text: str, schema: Any, format_name: str, fix: str = "Mend it, or use an image,caption CSV."
) -> Any:
    try:
        return msgspec.json.decode(text, type=schema)
    except msgspec.DecodeError as error:
        raise EdgecapError(f"{path} is not {format_name} JSON: {error}.", fix) from None


def _from_json(path: Path, text: str) -> list[Entry]:
    keys = _decode(path, text, dict[str, msgspec.Raw], "COCO captions or Karpathy split")
    if "annotations" not in keys and "images" not in keys:
        captions = _decode(path, text, _CaptionsById, "COCO captions, Karpathy split or {id: [caption]}")
        return [Entry(name, name, captions=captions[name]) for name in captions]
    if "annotations" not in keys:
        return [
            Entry(
                image.filename if image.cocoid is None else image.cocoid,
                str(Path(image.filepath, image.filename)),
                "train" if image.split == "restval" else image.split,
                [sentence.raw for sentence in image.sentences],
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
        entries[str(annotation.image_id)].captions.append(annotation.caption)
    return list(entries.values())


def _from_tokens(path: Path, text: str) -> list[Entry]:
    entries: dict[str, Entry] = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if match := _TOKEN_LINE.match(line):
            caption = match[2].strip().strip('"')
            if "\t" in caption:
                raise EdgecapError(f"{path}, line {number}: a second tab.", "Remove it, or the column that follows it.")
            entries.setdefault(match[1], Entry(match[1], match[1])).captions.append(caption)
        elif entries and line.strip():  # lines above the first caption are a title
            raise EdgecapError(f"{path}, line {number}: expected a line like `photo.jpg#0<tab>caption`.", "Mend it.")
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
            headings = [re.sub(r"[\W_]", "", cell).lower() for cell in line.split(separator)]
            if _IMAGE_HEADINGS & set(headings) and _CAPTION_HEADINGS & set(headings):
                return index, separator, headings
    return None


def _column(path: Path, headings: list[str], usual: str, accepted: set[str]) -> int:
    wanted = {usual} if usual in headings else accepted
    columns = [index for index, heading in enumerate(headings) if heading in wanted]
    if len(columns) > 1:
        raise EdgecapError(f"{path} has more than one {usual} column.", "Keep one, and use a row for each caption.")
    return columns[0]


def _from_csv(path: Path, text: str, header_index: int, separator: str, headings: list[str]) -> list[Entry]:
    image = _column(path, headings, "image", _IMAGE_HEADINGS)
    caption = _column(path, headings, "caption", _CAPTION_HEADINGS)
    body = io.StringIO("\n".join(text.split("\n")[header_index + 1 :]))
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    entries: dict[str, Entry] = {}
    line = header_index + 2
    try:
        for row in reader:
            row += [""] * (len(headings) - len(row))
            if any(cell.strip() for cell in row[len(headings) :]):
                if caption != len(headings) - 1:
                    raise csv.Error("more cells than headings")
                row[caption] = f"{separator} ".join(row[caption:])  # a comma that was typed without quotes
            name = row[image].strip().replace("\\", "/")
            if name and name.lower() not in _IMAGE_HEADINGS:  # files that were joined repeat the header
                entries.setdefault(name, Entry(name, name)).captions.append(row[caption])
            elif not name and row[caption].strip():
                raise EdgecapError(f"{path}, line {line}: a caption has no image.", "Name the photo on every row.")
            line = header_index + 2 + reader.line_num
    except csv.Error as error:
        raise EdgecapError(
            f"{path}, line {line}: {error}.", "Put the caption in double quotes, and double any inside it."
        ) from None
    return list(entries.values())
