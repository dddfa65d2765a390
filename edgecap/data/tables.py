"""Tables of text with no quoting, as the word and sentence sets are published."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.files import read_text

T = TypeVar("T")
_LINES_ABOVE = 3  # a title and a header
_HEADING = re.compile(r"score|label|rating|sim|mean|level|human|gold|value", re.IGNORECASE)


def read_table(path: Path, parse: Callable[[str], T], columns: str) -> list[T]:
    """`parse` raises ValueError or IndexError for a line that is no row."""

    def refusal(number: int) -> EdgecapError:
        return EdgecapError(f"Line {number} of {path} cannot be used. Each must hold {columns}.")

    rows: list[T] = []
    above: dict[int, str] = {}
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip(" \t,;"):
            continue
        try:
            rows.append(parse(line.strip()))
        except (ValueError, IndexError):
            above[number] = line
            if rows or len(above) > _LINES_ABOVE:
                raise refusal(number) from None
        else:
            separator = next((each for each in "\t;," if each in line), " ")
            while above:  # a line with a row's shape and no heading is a broken row, not a title
                earlier, text = above.popitem()
                is_shaped_alike = text.count(separator) == line.count(separator) and text.strip(f" {separator}").count(
                    separator
                )
                if is_shaped_alike and not _HEADING.search(text):
                    raise refusal(earlier)
    if not rows:
        raise EdgecapError(f"{path} has no rows. Each line must hold {columns}.")
    return rows
