"""Text files that users write, and the folders that edgecap keeps for them."""

import codecs
import io
import mimetypes
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import platformdirs

from edgecap_runtime.errors import EdgecapError

T = TypeVar("T")
# Control characters (also as undecodable bytes), line separators, and the marks that reverse the text after them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\udc80-\udc9f\u2028-\u202e\u2066-\u2069]")


def cache_folder() -> Path:
    """For what can be made again."""
    return platformdirs.user_cache_path("edgecap")


def data_folder() -> Path:
    """For what is the user's own, and must outlive an upgrade."""
    return platformdirs.user_data_path("edgecap")


def default_bundle_folder() -> Path:
    """The user's own export. It may be their only copy, so it does not live in the cache."""
    return data_folder() / "bundle"


def printable(text: object) -> str:
    """As one line that cannot command a terminal: a tab becomes \\t, and so on. A file's name may hold anything."""
    decoded = str(text).encode(errors="surrogateescape").decode(errors="surrogateescape")  # whatever the locale
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], decoded)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            start = file.peek()  # a video may be too large to read whole
            if b"\0" in start and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                kind = mimetypes.guess_type(path.name)[0] or ""
                what = {"video": "a video, ", "image": "a picture, ", "audio": "a sound, "}.get(kind.split("/")[0], "")
                raise EdgecapError(
                    f"{path} is {what}not a text file.",
                    "Name a UTF-8 text file. Unpack an archive, and save a table as CSV.",
                )
            return io.TextIOWrapper(file, "utf-8-sig").read()
    except UnicodeDecodeError:
        raise EdgecapError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except IsADirectoryError:
        raise EdgecapError(f"{path} is a folder.", "Name a file.") from None
    except OSError as error:
        raise EdgecapError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def decode_json(content: str | bytes, schema: Any = Any) -> Any:
    """Raises only msgspec.DecodeError, whatever is wrong with the content."""
    try:
        return msgspec.json.decode(content, type=schema)
    except (RecursionError, UnicodeDecodeError) as error:
        raise msgspec.DecodeError(str(error)) from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return msgspec.toml.decode(read_text(path))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise EdgecapError(f"{path} is not valid TOML: {error}.", "Mend it.") from None


def overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Merge nested settings. None means that an option was not given."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            table = base.get(key, {})
            merged[key] = overlay(table, value) if isinstance(table, dict) else table  # left for `validate` to name
        elif value is not None:
            merged[key] = value
    return merged


def validate(values: dict[str, Any], schema: type[T], source: Path | None) -> T:
    try:
        return msgspec.convert(values, schema)
    except msgspec.ValidationError as error:
        place = f"{source} or the options" if source else "the options"
        problem = str(error).replace("$.", "")
        raise EdgecapError(f"Bad setting in {place}: {problem}.", _choices(schema, problem)) from None


def _choices(schema: type, problem: str) -> str:
    """The keys or the values that would have been right, where the problem is one that is not among them."""
    kind = msgspec.inspect.type_info(schema)
    place = re.search(r" - at `([^`]*)`$", problem)
    for key in re.findall(r"\w+|\[.*?\]", place[1]) if place else []:
        if isinstance(kind, msgspec.inspect.StructType):
            kind = next((field.type for field in kind.fields if field.name == key), kind)
        else:  # an item of a table or a list
            kind = getattr(kind, "value_type", None) or getattr(kind, "item_type", kind)
    for each in kind.types if isinstance(kind, msgspec.inspect.UnionType) else [kind]:
        if isinstance(each, msgspec.inspect.StructType):
            return f"Its keys are {', '.join(field.name for field in each.fields)}."
        if isinstance(each, msgspec.inspect.LiteralType):
            return f"Choose one of {', '.join(map(str, each.values))}."
    return "Change it, or leave it out."
