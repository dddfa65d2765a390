"""Products' codes and names, from Open Food Facts' export or from a CSV, a row at a time."""

import codecs
import csv
import gzip
import html
import io
import itertools
import re
import textwrap
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.reading import gtin

LONGEST_NAME = 200
LONGEST_LINE = 1 << 24  # characters. Open Food Facts has cells far past the csv module's own limit
_GZIP_MAGIC = b"\x1f\x8b"
_SEPARATORS = "\t,;|"
_HEADER_WITHIN_LINES = 50
# For each column, the headings that it may have. A later pattern counts only if no earlier one is there.
_CODE_HEADINGS = (r"(product|item)?(barcode|gtin|ean|upc[ae]?)+s?(\d+|code|number|no)?", "code", "(product|item)code")
_NAME_HEADINGS = ("productname", "(item)?names?", "product|item|title", "(product|item)?description")
_BRAND_HEADINGS = ("brands?", "brandname")
_SIZE_HEADINGS = ("quantity", "size")
_EXPORT_HEADINGS = {"code", "productname"}  # of a tab-separated file from Open Food Facts
_SHORTEST_UPC_E = 6  # digits, once a spreadsheet has dropped its zeros
_EXPONENT = re.compile(r"(\d)(?:[.,](\d+))?e\+?(\d\d?)", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"\d{1,3}(?:[.,']\d{3})+", re.ASCII)
_QUOTED = re.compile(r'"([^"]*(?:""[^"]*)*)"\s*')
_UNDECODED = re.compile("[\udc80-\udcff]")
_NO_FRACTION = re.compile(r"[.,]00?$")
_ROW_IN_A_CELL = re.compile(rf"[\r\n](.*[{_SEPARATORS}])?\s*\d{{8,}}\s*([{_SEPARATORS}]|$)")

NO_NAME = "no name"
NO_CODE = "no barcode's number"
WRONG_CHECK_DIGIT = "a wrong check digit"
ROUNDED = "a code that a spreadsheet has rounded, so that its digits are lost"
NOT_UTF_8 = "a name that is not UTF-8 text"
BROKEN_ROW = "cells that do not fit the header"


class _Layout(NamedTuple):
    separator: str
    width: int
    code: int
    name: int
    brand: int | None = None
    size: int | None = None
    has_header: bool = True
    is_open_food_facts: bool = False


@dataclass
class LeftOut:
    """The rows that share one fault."""

    first_line: int
    first_code: str
    rows: int = 0


class ProductFile:
    def __init__(self, path: Path, file: io.BufferedReader) -> None:
        self.path = path
        self.left_out: dict[str, LeftOut] = {}
        self._file = file
        self._line = 0  # on which the row in hand starts

    def rows(self) -> Iterator[tuple[int, str]]:
        """Each product's number and name. It raises, even after the last row, if the file is not to be trusted."""
        lines = self._lines()
        top = list(itertools.islice(lines, _HEADER_WITHIN_LINES))
        start, layout = self._find_layout(top)
        if layout.has_header:
            start += 1
        body = itertools.chain(top[start:], lines)
        split = self._split_export if layout.is_open_food_facts else self._split_csv
        count = 0
        for cells in split(body, layout, start + 1):
            if product := self._product(cells, layout):
                count += 1
                yield product
        self._check_totals(count)

    def _lines(self) -> Iterator[str]:
        stream: IO[bytes] | gzip.GzipFile = self._file
        start = self._file.peek()
        if start.startswith(_GZIP_MAGIC):
            stream = gzip.GzipFile(fileobj=self._file)
        elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"PK\3\4")) or b"\0" in start[:100]:
            raise EdgecapError(f"{self.path} is not UTF-8 text.", "Unpack an archive, and save a table as CSV UTF-8.")
        # A bad byte matters only if it is in a name.
        text = io.TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape", newline="")
        try:
            while line := text.readline(LONGEST_LINE):
                if len(line) == LONGEST_LINE:
                    raise EdgecapError(f"{self.path} has a line of over {LONGEST_LINE:,} characters.", "Name a CSV.")
                yield line
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise EdgecapError(f"{self.path} is cut short or damaged.", "Download or copy it again.") from None
        except OSError as error:
            raise EdgecapError(f"Cannot read {self.path}: {error.strerror}.", "Check the disk.") from None
        text.detach()  # the file stays open, for the progress bar

    def _find_layout(self, top: Sequence[str]) -> tuple[int, _Layout]:
        """The index of the header's line, or else of the first product's."""
        splits = [(index, mark, _cells(line, mark)) for index, line in enumerate(top) for mark in _SEPARATORS]
        for index, separator, cells in splits:
            headings = [re.sub(r"[\W_]", "", cell).lower() for cell in cells]
            if _columns(headings, _CODE_HEADINGS) and _columns(headings, _NAME_HEADINGS):
                return index, self._layout_of(separator, headings)
        for index, separator, cells in splits:
            filled = [column for column, cell in enumerate(cells) if cell.strip()]
            codes = [column for column in filled if _looks_like_a_code(cells[column])]
            if codes and len(filled) > 2:  # which of the others is the name?
                break
            if len(filled) == 2 and len(codes) == 1:
                filled.remove(codes[0])
                return index, _Layout(separator, len(cells), codes[0], filled[0], has_header=False)
        raise EdgecapError(
            f"{self.path} has no header that names a column of codes and one of names.",
            'Head them "code" and "name", and save it as CSV.',
        )

    def _layout_of(self, separator: str, headings: list[str]) -> _Layout:
        codes = _columns(headings, _CODE_HEADINGS)
        names = _columns(headings, _NAME_HEADINGS)
        for kind, columns in (("codes", codes), ("names", names)):
            if columns[1:]:
                both = f'"{headings[columns[0]]}" and "{headings[columns[1]]}"'
                raise EdgecapError(f"{self.path} has two columns of {kind}, {both}.", "Remove or rename one.")
        return _Layout(
            separator,
            len(headings),
            codes[0],
            names[0],
            brand=next(iter(_columns(headings, _BRAND_HEADINGS)), None),
            size=next(iter(_columns(headings, _SIZE_HEADINGS)), None),
            is_open_food_facts=separator == "\t" and _EXPORT_HEADINGS.issubset(headings),
        )

    def _split_export(self, lines: Iterator[str], layout: _Layout, first_line: int) -> Iterator[list[str]]:
        """Open Food Facts leaves quotation marks open, so a row is a line. A few hold a stray tab or line break."""
        last = max(layout.code, layout.name, layout.brand or 0, layout.size or 0)
        for self._line, line in enumerate(lines, first_line):
            cells = line.split("\t", last + 1)  # the other 200 are not wanted
            if last <= line.count("\t") < layout.width:
                yield [_unquoted(cell) for cell in cells[: last + 1]] if '"' in line else cells
            elif line.strip():
                self._leave_out(BROKEN_ROW, cells[0])

    def _split_csv(self, lines: Iterator[str], layout: _Layout, first_line: int) -> Iterator[list[str]]:
        csv.field_size_limit(LONGEST_LINE)
        reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
        self._line = first_line
        try:
            for cells in reader:
                if len(cells) != layout.width:
                    cells = _fitted(cells, layout)
                if first_line + reader.line_num > self._line + 1 and any(map(_ROW_IN_A_CELL.search, cells)):
                    raise csv.Error("a quotation mark is not closed")
                yield cells
                self._line = first_line + reader.line_num
        except csv.Error as error:
            raise self._error(str(error), "Put the name in double quotes, and double any inside it.") from None

    def _product(self, cells: list[str], layout: _Layout) -> tuple[int, str] | None:
        written = cells[layout.code]
        name = " ".join(cells[layout.name].split())
        digits = written if written.isascii() and written.isdigit() else _digits(written)
        if digits is None:
            fix = "Open the original again with that column as text, and save it as CSV."
            self._spoiled(ROUNDED, written, fix, layout)
            return None
        if not digits or len(digits.lstrip("0")) > gtin.LONGEST or not digits.strip("0"):
            # An empty row and the header of a second, joined file are no loss.
            if (written.strip() or name) and not _columns([written.strip().lower()], _CODE_HEADINGS):
                self._leave_out(NO_CODE, written)
            return None
        if not (number := _number(digits)):
            self._leave_out(WRONG_CHECK_DIGIT, written)
            return None
        if not name:
            self._leave_out(NO_NAME, written)
            return None
        name = _full_name(name, cells, layout)
        if name.isprintable():
            return number, name
        if _UNDECODED.search(name):
            self._spoiled(NOT_UTF_8, written, "Save the file as CSV UTF-8.", layout)
            return None
        return number, "".join(filter(str.isprintable, " ".join(name.split())))

    def _spoiled(self, fault: str, code: str, fix: str, layout: _Layout) -> None:
        """In a file that the user saved, the fault is the whole file's, and they can mend it. In an export, neither."""
        if not layout.is_open_food_facts:
            raise self._error(f"the row of {code.strip()} has {fault}", fix)
        self._leave_out(fault, code)

    def _leave_out(self, fault: str, code: str) -> None:
        if fault not in self.left_out:
            self.left_out[fault] = LeftOut(self._line, code.strip()[:40])
        self.left_out[fault].rows += 1

    def _check_totals(self, count: int) -> None:
        wrong = self.left_out.get(WRONG_CHECK_DIGIT)
        # One wrong number in ten has a right check digit by chance, and would name some other product.
        if wrong and wrong.rows > 2 * count:
            example = f"such as {wrong.first_code} on line {wrong.first_line}"
            raise EdgecapError(
                f"Most of the codes in {self.path} have a wrong check digit, {example}.",
                "Give every digit that is printed under the bars.",
            )
        if not count:
            found = " ".join(f"Line {left.first_line} has {fault}." for fault, left in self.left_out.items())
            raise EdgecapError(f"{self.path} has no row with both a barcode's number and a name.", found)

    def _error(self, cause: str, fix: str) -> EdgecapError:
        return EdgecapError(f"{self.path}, line {self._line}: {cause}.", fix)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _unquoted(cell: str) -> str:
    """A cell that is properly quoted has been through a spreadsheet, or comes from a smaller export."""
    found = _QUOTED.fullmatch(cell) if cell.startswith('"') else None
    return found[1].replace('""', '"') if found else cell


def _columns(headings: Sequence[str], patterns: Sequence[str]) -> list[int]:
    for pattern in patterns:
        if columns := [column for column, heading in enumerate(headings) if re.fullmatch(pattern, heading)]:
            return columns
    return []


def _looks_like_a_code(cell: str) -> bool:
    digits = _digits(cell)
    return digits is None or len(digits) >= _SHORTEST_UPC_E


def _fitted(cells: list[str], layout: _Layout) -> list[str]:
    """As many cells as headings."""
    if any(cell.strip() for cell in cells[layout.width :]):
        if layout.name != layout.width - 1 or any(map(_looks_like_a_code, cells[layout.width :])):
            raise csv.Error("there are more cells than headings")
        rest = filter(str.strip, cells[layout.name :])  # a comma that was typed without quotes
        return [*cells[: layout.name], f"{layout.separator} ".join(rest)]
    return cells + [""] * (layout.width - len(cells))


def _digits(cell: str) -> str | None:
    """As a person or a spreadsheet may write a code. Empty if it is none, and None if it has been rounded."""
    text = re.sub(r'[\s="\u200b\ufeff\u2010-\u2013-]', "", cell).lstrip("'")
    if found := _EXPONENT.fullmatch(text):
        digits = found[1] + (found[2] or "")
        length = int(found[3]) + 1
        return digits[:length] if len(digits) >= length and not digits[length:].strip("0") else None
    text = _NO_FRACTION.sub("", text)
    if _GROUPED.fullmatch(text):
        return re.sub(r"\D", "", text)
    return text if text.isascii() and text.isdigit() else ""


def _number(digits: str) -> int | None:
    """The GTIN, if the check digit is right."""
    digits = digits.lstrip("0")
    if gtin.has_check_digit(digits):
        return int(digits)
    if _SHORTEST_UPC_E <= len(digits) < 8:
        expanded = gtin.from_upc_e(digits.zfill(8))
        return int(expanded) if gtin.has_check_digit(expanded) else None
    return None


def _full_name(name: str, cells: list[str], layout: _Layout) -> str:
    """Such as "Oatly Oat Drink, 1 l"."""
    if layout.brand is not None:
        brand = cells[layout.brand].partition(",")[0].strip()  # the first of a list
        if brand.lower() not in name.lower():
            name = f"{brand} {name}"
    if layout.size is not None:
        size = cells[layout.size].strip()
        has_unit = any(map(str.isalpha, size))  # a bare number may be how many are in stock
        if has_unit and size.lower() not in name.lower():
            name = f"{name}, {size}"
    if layout.is_open_food_facts and "&" in name:
        name = html.unescape(name)
    if len(name) > LONGEST_NAME:
        name = textwrap.wrap(name[: 2 * LONGEST_NAME], LONGEST_NAME - 3)[0] + "..."
    return name
