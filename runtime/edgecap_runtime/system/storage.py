"""Stored folders with checksums, and writes that a kill, a power cut or a full disk cannot leave half done."""

import ctypes
import hashlib
import os
import shutil
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from edgecap_runtime.errors import EdgecapError

T = TypeVar("T")
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # from Linux's fcntl.h and fs.h


class _Versioned(msgspec.Struct):
    format_version: int


class _Listing(_Versioned):
    checksums: dict[str, str]


@dataclass(frozen=True)
class FolderFormat(Generic[T]):
    """A folder of any files, with a JSON index that holds the format's version and each file's SHA-256."""

    index: str  # the file's name
    schema: type[T]  # a Struct with `format_version`, `checksums` and fields of its own
    version: int
    fix: str  # for a damaged copy
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()  # files that are known for ours even when the index is damaged
    deferred: tuple[str, ...] = ()  # files that `open` leaves for `verify`
    checksummed_fields: tuple[str, ...] = ()  # of the index itself

    def write(self, folder: Path, files: Mapping[str, bytes], **fields: object) -> None:
        """Replace an earlier copy in one step. A folder that holds anything else is refused."""
        if stray := [name for name in files if not _stays_inside(name)]:
            raise ValueError(f"{stray[0]!r} is not a name inside the folder")
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        checksums |= {name: _field_checksum(msgspec.to_builtins(fields[name])) for name in self.checksummed_fields}
        index = msgspec.convert({"format_version": self.version, "checksums": checksums, **fields}, self.schema)
        write_folder(folder, {**files, self.index: to_json(index)}, self.own_names(folder))

    def open(self, folder: Path) -> T:
        """The index, once every file that it lists has been verified."""
        path = folder / self.index
        try:
            content = path.read_bytes()
            # The version goes first, since a newer index need not fit today's schema.
            if (version := msgspec.json.decode(content, type=_Versioned).format_version) > self.version:
                raise EdgecapError(
                    f"{folder} was made by a newer edgecap (format {version}; this one reads up to {self.version}).",
                    "Upgrade edgecap.",
                )
            index, stored = msgspec.json.decode(content, type=self.schema), msgspec.json.decode(content)
        except (FileNotFoundError, NotADirectoryError):
            raise EdgecapError(f"{folder} has no {self.index}.", self.fix) from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise EdgecapError(f"{path} is damaged ({error}).", self.fix) from None
        checksums = stored["checksums"]
        for name in self.checksummed_fields:
            # Hashed as stored, not as parsed, so that a field added in a later release leaves old checksums true.
            if checksums.pop(name, None) != _field_checksum(stored[name]):
                raise EdgecapError(f"{path} is altered: its checksum is wrong.", self.fix)
        if stray := [name for name in checksums if not _stays_inside(name)]:
            raise EdgecapError(f"{path} lists {stray[0]!r}, which is not a name inside its folder.", self.fix)
        self.verify(folder, sorted({*self.required, *checksums} - {*self.deferred}), checksums)
        return index

    def verify(self, folder: Path, names: Collection[str], checksums: Mapping[str, str]) -> None:
        for name in names:
            if not (folder / name).is_file():
                raise EdgecapError(f"{folder} has no {name}.", self.fix)
            if sha256_of(folder / name) != checksums.get(name):
                raise EdgecapError(f"{folder / name} is truncated or altered: its checksum is wrong.", self.fix)

    def own_names(self, folder: Path) -> set[str]:
        """The files of an earlier copy in `folder`, if there is one."""
        try:
            listed = msgspec.json.decode((folder / self.index).read_bytes(), type=_Listing).checksums
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            listed = {}
        names = {self.index, *self.required, *self.optional, *self.deferred, *filter(_stays_inside, listed)}
        return names - {*self.checksummed_fields}


def _stays_inside(name: str) -> bool:
    return name.isprintable() and not {"", ".", ".."} & set(name.split("/"))


def _field_checksum(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def to_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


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
    """Refuse a folder that holds anything but `own_names`. A name that ends in "/" is a folder with all it holds."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise EdgecapError(f"{folder} is a file.", "Name a new or empty folder.")
    own = {folder / part for name in map(Path, own_names) for part in (name, *name.parents)}
    own |= {entry for name in own_names if name.endswith("/") for entry in (folder / name).rglob("*")}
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
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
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
