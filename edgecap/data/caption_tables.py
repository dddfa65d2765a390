"""Caption files with named columns: CSV in its many dialects, and JSON records."""

import ast
import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from edgecap.data.entries import SPLITS, Entry
from edgecap.progress import note
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import decode_json

SEPARATORS = ",;\t|"
# The headings of columns, or the keys of records. A later pattern counts only if no earlier one is there.
_IMAGE = ("image", "imagename|filename|file|photo", "imagepath|filepath|path|img", "(image|img|photo)id")
_CAPTION = (r"caption\d*", "captions", r"text\d*", r"description\d*|sentence\d*", r"comment\d*")
_SPLIT = ("split", "(data)?(set|split)|subset|partition")
_FLAGS = ("isrejected", "isprecanned")  # VizWiz's: spam, and the stock sentence for a photo that shows nothing
_ANY_IMAGE = re.compile("|".join(_IMAGE))
_ANY_CAPTION = re.compile("|".join(_CAPTION))
_NO_VALUE = ("", "null", "nan", "none", "n/a", "#n/a")  # as databases, pandas and spreadsheets write an empty cell
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_LIST = re.compile(rf"\[\s*(?:(?:{_STRING})\s*(?:,\s*)?)*\]")  # Python's, or NumPy's, which has no commas
_QUOTING_FIX = "Put the caption in double quotes, and double any inside it."
_PLACES_LISTED = 10


class Header(NamedTuple):
    line: int  # from 1
    separator: str
    cells: tuple[str, ...]


@dataclass(frozen=True)
class _Columns:
    image: int
    captions: list[int]
    split: int | None
    flags: list[int]
    passed_over: list[str]  # headings that could have meant the captions too


class _Row(NamedTuple):
    place: str  # such as "line 3"
    name: str
    captions: list[str]
    split: str
    flags: list[object]


def find_header(lines: Iterable[str]) -> Header | None:
    for number, line in enumerate(lines, start=1):
        for separator in SEPARATORS:
            cells = tuple(line.split(separator))
            headings = list(map(_heading, cells))
            if any(map(_ANY_IMAGE.fullmatch, headings)) and any(map(_ANY_CAPTION.fullmatch, headings)):
                return Header(number, separator, cells)
    return None


def from_records(path: Path, records: Mapping[str, dict[str, Any]]) -> list[Entry]:
    """`records` are by their place in the file. Each names a photo, and has a caption or a list of them."""
    rows = []
    passed_over = set()
    for place, record in records.items():
        columns = _columns(f"{path}, {place},", tuple(record))
        passed_over.update(columns.passed_over)
        values = list(record.values())
        name = values[columns.image]
        if type(name) is int:  # an id
            name = str(name)
        cells = [values[index] for index in columns.captions]
        texts = [text for cell in cells for text in (cell if isinstance(cell, list) else [cell]) if text is not None]
        if not name or not all(isinstance(each, str) for each in (name, *texts)):
            raise EdgecapError(f"{path}, {place}: the image or the caption is not text.", "Mend it, or remove it.")
        rows.append(_row(place, name, texts, columns, values))
    _note_passed_over(path, sorted(passed_over))
    has_split_column = any(_heading(key) == "split" for key in set[str]().union(*records.values()))
    return _gather(path, rows, has_split_column)


def from_csv(path: Path, text: str, header: Header) -> list[Entry]:
    columns = _columns(str(path), header.cells)
    _note_passed_over(path, columns.passed_over)
    has_split_column = "split" in map(_heading, header.cells)
    rows = _csv_rows(path, text, header, columns)
    return _gather(path, rows, has_split_column, f' Is a "{header.separator}" missing?')


def _csv_rows(path: Path, text: str, header: Header, columns: _Columns) -> Iterator[_Row]:
    width = len(header.cells)
    for place, written, cells in _csv_cells(path, text, header):
        cells += [""] * (width - len(cells))
        if "".join(cells[width:]).strip():
            if columns.captions != [width - 1]:
                raise EdgecapError(f"{path}, {place}: more cells than headings.", _QUOTING_FIX)
            cells[width - 1 :] = [f"{header.separator} ".join(filter(None, cells[width - 1 :]))]  # a typed comma
        is_spaced = f"{header.separator} " in written
        if is_spaced and any(_runs_on(written, cells, index, header.separator) for index in columns.captions):
            raise EdgecapError(
                f'{path}, {place}: it is unclear whether the caption ends at its "{header.separator}".',
                f'{_QUOTING_FIX} If it does end there, remove the space after the "{header.separator}".',
            )
        name = cells[columns.image].strip().replace("\\", "/")
        texts = [text for index in columns.captions for text in _captions_in(cells[index])]
        if texts and not name:
            raise EdgecapError(f"{path}, {place}: a caption has no image.", "Name the photo on every row.")
        is_header = "." not in name and _ANY_IMAGE.fullmatch(_heading(name))  # files that were joined repeat it
        if name and not is_header:
            yield _row(place, name, texts, columns, cells)


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _columns(place: str, cells: tuple[str, ...]) -> _Columns:
    try:
        return _find_columns(cells)
    except EdgecapError as error:
        raise EdgecapError(f"{place} {error.cause}", error.fix) from None


@lru_cache(maxsize=64)  # every record of a file has much the same keys
def _find_columns(cells: tuple[str, ...]) -> _Columns:
    headings = list(map(_heading, cells))

    def matching(patterns: Sequence[str]) -> list[int]:
        for pattern in patterns:
            if found := [index for index, heading in enumerate(headings) if re.fullmatch(pattern, heading)]:
                return found
        return []

    images = matching(_IMAGE)
    captions = sorted(matching(_CAPTION), key=lambda index: (len(headings[index]), headings[index]))  # by number
    splits = matching(_SPLIT)
    if not images or not captions:
        missing = "caption" if images else "image"
        raise EdgecapError(f"has no {missing}.", 'Write each as {"image": "door.jpg", "caption": "A blue door."}.')
    if len(images) > 1:
        raise EdgecapError("has more than one image column.", "Keep one.")
    if len(splits) > 1:
        raise EdgecapError("has more than one split column.", "Keep one.")
    if len({headings[index] for index in captions}) < len(captions):
        raise EdgecapError("has more than one caption column of one name.", "Number them, as in caption 2.")
    others = [index for index in matching([_ANY_CAPTION.pattern]) if index not in captions]
    passed_over = [cells[index].strip('" ') for index in others]
    return _Columns(images[0], captions, splits[0] if splits else None, matching(["|".join(_FLAGS)]), passed_over)


def _note_passed_over(path: Path, headings: Sequence[str]) -> None:
    if headings:
        note(f"{path}: {', '.join(headings)} is not read. If it holds captions, call them caption 1, caption 2.")


def _csv_cells(path: Path, text: str, header: Header) -> Iterator[tuple[str, str, list[str]]]:
    """Each row's place, its first line as it is written, and its cells."""
    lines = text.split("\n")[header.line :]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=header.separator, skipinitialspace=True, strict=True)
    while (start := reader.line_num) < len(lines):
        place = f"line {header.line + start + 1}"
        try:
            cells = next(reader)
        except csv.Error as error:
            if reader.line_num > start + 1 or "expected after" not in str(error):
                raise EdgecapError(f"{path}, {place}: {error}.", _QUOTING_FIX) from None
            cells = _cells_as_typed(lines[start], header.separator)
        yield place, lines[start], cells


def _cells_as_typed(line: str, separator: str) -> list[str]:
    """For a line in which a quotation only starts a cell, as in `"Exit" on a sign`, and so is part of its text."""
    mark = re.escape(separator)
    cells = re.findall(rf'(?:^|{mark}) *(?:"((?:[^"]|"")*)" *(?={mark}|$)|([^{mark}]*))', line)
    return [quoted.replace('""', '"') or plain for quoted, plain in cells]


def _runs_on(written: str, cells: Sequence[str], index: int, separator: str) -> bool:
    """Whether the separator after a caption is typed as prose has it, with a space, where the row's others are not."""
    if separator not in ",;" or index + 1 >= len(cells) or not (cells[index].strip() and cells[index + 1].strip()):
        return False
    if f"{cells[index]}{separator} {cells[index + 1]}" not in written:
        return False
    return written.count(f"{separator} ") < len(cells) - 1


def _captions_in(cell: str) -> list[str]:
    cell = cell.strip()
    if _LIST.fullmatch(cell):
        with suppress(msgspec.DecodeError):
            return decode_json(cell, list[str])
        with suppress(SyntaxError, ValueError):
            return [ast.literal_eval(each) for each in re.findall(_STRING, cell)]
    return [] if cell.lower() in _NO_VALUE else [cell]


def _row(place: str, name: str, texts: list[str], columns: _Columns, cells: Sequence[object]) -> _Row:
    split = None if columns.split is None else cells[columns.split]
    split_name = "" if split is None else str(split).strip().lower()
    captions = [text for text in texts if text.strip()]
    return _Row(place, name, captions, split_name, [cells[index] for index in columns.flags])


def _gather(path: Path, rows: Iterable[_Row], has_split_column: bool, hint: str = "") -> list[Entry]:
    """A column with a vaguer heading than "split", such as "set", holds the splits if it names any."""
    entries: dict[str, Entry] = {}
    bare = []
    has_splits = False
    unsplit = None  # the first row with no known split
    for row in rows:
        if not row.captions:
            bare.append(row.place)
            continue
        split = SPLITS.get(row.split)
        if split or (has_split_column and row.split):
            has_splits = True
        if not split:
            unsplit = unsplit or row
        if has_splits and unsplit:
            raise EdgecapError(
                f'{path}, {unsplit.place}: the split is "{unsplit.split}".', "Make it train, val or test."
            )
        if row.name not in entries:
            entries[row.name] = Entry(row.name, row.name, split)
        entry = entries[row.name]
        if entry.split != split:
            raise EdgecapError(
                f"{path}, {row.place}: {row.name} is in both {entry.split} and {split}.", "Give each photo one split."
            )
        for caption in row.captions:
            entry.add(caption, row.flags)
    if bare:
        places = ", ".join(bare[:_PLACES_LISTED])
        if len(bare) > _PLACES_LISTED:
            places += f" and {len(bare) - _PLACES_LISTED} more"
        note(f"{path}, {places}: left out, with no caption.{hint}")
    return list(entries.values())
