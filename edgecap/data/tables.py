"""Tables of text with no quoting, as the word and sentence sets are published."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.files import read_text

T = TypeVar("T")
_LINES_ABOVE = 3  # a title and a header


def read_table(path: Path, parse: Callable[[str], T], columns: str) -> list[T]:
    """`parse` raises ValueError or IndexError for a line that is no row."""
    rows: list[T] = []
    lines = [
        (number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip(" \t,;")
    ]
    for index, (number, line) in enumerate(lines):
        try:
            rows.append(parse(line))
        except (ValueError, IndexError):
            if rows or index >= _LINES_ABOVE:
                raise EdgecapError(f"Line {number} of {path} cannot be used. Each must hold {columns}.") from None
    if not rows:
        raise EdgecapError(f"{path} has no rows. Each line must hold {columns}.")
    return rows
