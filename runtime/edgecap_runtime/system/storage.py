"""Writing files and folders so that a kill, a power cut or a full disk leaves the old one whole."""

import ctypes
import hashlib
import os
import shutil
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from edgecap_runtime.errors import EdgecapError

T = TypeVar("T")
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # from Linux's fcntl.h and fs.h


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def checksums_of(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def verify_files(folder: Path, names: Collection[str], checksums: Mapping[str, str], cure: str) -> None:
    for name in names:
        if not (folder / name).is_file():
            raise EdgecapError(f"{folder} has no {name}.", cure)
        if sha256_of(folder / name) != checksums.get(name):
            raise EdgecapError(f"{folder / name} is truncated or altered: its checksum is wrong.", cure)


def to_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


class _Versioned(msgspec.Struct):
    format_version: int


def read_versioned(path: Path, schema: type[T], newest_version: int, cure: str) -> T:
    """Read a stored format. The version goes first, since a newer file need not fit today's schema."""
    try:
        content = path.read_bytes()
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version > newest_version:
            raise EdgecapError(
                f"{path.parent} was made by a newer edgecap (format {version}; this one reads up to {newest_version}).",
                "Upgrade edgecap.",
            )
        return msgspec.json.decode(content, type=schema)
    except (FileNotFoundError, NotADirectoryError):
        raise EdgecapError(f"{path.parent} has no {path.name}.", cure) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise EdgecapError(f"{path} is damaged ({error}).", cure) from None


def write_file(path: Path, content: bytes) -> None:
    draft = _draft_beside(path)
    try:
        _write_to_disk(draft, content)
        draft.replace(path)
    except OSError as error:
        raise _write_failure(path, error) from None
    finally:
        draft.unlink(missing_ok=True)


def write_checksummed(path: Path, content: bytes) -> None:
    """A file that starts with its own SHA-256, so that the two cannot be parted by a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, hashlib.sha256(content).digest() + content)


def read_checksummed(path: Path) -> bytes | None:
    """None if the file is missing or damaged."""
    try:
        sealed = path.read_bytes()
    except FileNotFoundError:
        return None
    checksum, content = sealed[:32], sealed[32:]
    return content if hashlib.sha256(content).digest() == checksum else None


def check_replaceable(folder: Path, own_names: Collection[str]) -> None:
    """Refuse a destination that holds anything but an earlier copy of what is about to be written."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise EdgecapError(f"{folder} is a file.", "Name a new or empty folder.")
    own = {folder / part for name in own_names for part in (name, Path(name).parent)}
    if other := next((entry for entry in folder.rglob("*") if entry not in own), None):
        raise EdgecapError(f"{folder} holds other files, such as {other.name}.", "Name a new or empty folder.")


def write_folder(folder: Path, files: Mapping[str, bytes], own_names: Collection[str] = ()) -> None:
    """`own_names` are further files that an earlier copy may hold."""
    check_replaceable(folder, {*files, *own_names})
    folder = folder.resolve()
    draft = _draft_beside(folder)
    try:
        draft.mkdir(parents=True)
        for name, content in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            _write_to_disk(draft / name, content)
            _sync((draft / name).parent)
        _sync(draft)
        if folder.exists():
            _exchange(draft, folder)
        else:
            draft.rename(folder)
        _sync(folder.parent)
    except OSError as error:
        raise _write_failure(folder, error) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_failure(path: Path, error: OSError) -> EdgecapError:
    return EdgecapError(
        f"Cannot write {path}: {error.strerror}.", "What was there is unchanged. Free space or write elsewhere."
    )


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.draft")


def _write_to_disk(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    _sync(path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _exchange(new: Path, old: Path) -> None:
    """Swap two folders in one step, or in three on a file system that cannot (NFS, FAT)."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    if renameat2 and renameat2(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(old), _RENAME_EXCHANGE) == 0:
        return
    aside = old.rename(_draft_beside(old))
    try:
        new.rename(old)
    except BaseException:
        aside.rename(old)
        raise
    aside.rename(new)
