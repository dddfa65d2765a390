"""Files with one JSON object a line."""

from pathlib import Path
from typing import TypeVar

import msgspec

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import decode_json, read_text

T = TypeVar("T", bound=msgspec.Struct)


def read_json_lines(path: Path, schema: type[T]) -> list[T]:
    rows = []
    fix = f"Write one JSON object a line, with {', '.join(schema.__struct_fields__)}."
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        try:
            if line.strip():
                rows.append(decode_json(line, schema))
        except msgspec.DecodeError as error:
            raise EdgecapError(f"Line {number} of {path} cannot be used ({error}).", fix) from None
    if not rows:
        raise EdgecapError(f"{path} is empty.", fix)
    return rows
