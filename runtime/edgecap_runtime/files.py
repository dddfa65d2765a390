"""Text files that users write, and the folders that edgecap keeps for them."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec
import platformdirs

from edgecap_runtime.errors import EdgecapError

T = TypeVar("T")


def cache_folder() -> Path:
    """For what can be made again."""
    return platformdirs.user_cache_path("edgecap")


def default_bundle_folder() -> Path:
    """The user's own export. It may be their only copy, so it does not live in the cache."""
    return platformdirs.user_data_path("edgecap") / "bundle"


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise EdgecapError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise EdgecapError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return msgspec.toml.decode(read_text(path))
    except msgspec.DecodeError as error:
        raise EdgecapError(f"{path} is not valid TOML: {error}.") from None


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
        raise EdgecapError(f"Bad setting in {place}: {str(error).replace('$.', '')}.") from None
