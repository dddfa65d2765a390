"""Stored folders with checksums, and writes that a kill, a power cut or a full disk cannot leave half done."""

import ctypes
import fcntl
import hashlib
import os
import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import cache_folder, decode_json

T = TypeVar("T")
_AT_FDCWD = -100  # from Linux's fcntl.h
_RENAME_EXCHANGE = 2  # from its fs.h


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
            if (version := decode_json(content, _Versioned).format_version) > self.version:
                raise EdgecapError(
                    f"{folder} was made by a newer edgecap (format {version}; this one reads up to {self.version}).",
                    "Upgrade edgecap.",
                )
            index = decode_json(content, self.schema)
            stored = decode_json(content)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise EdgecapError(f"{folder} has no {self.index}.", self.fix) from None
        except msgspec.DecodeError as error:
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
            listed = decode_json((folder / self.index).read_bytes(), _Listing).checksums
        except (OSError, msgspec.DecodeError):
            listed = {}
        names = {self.index, *self.required, *self.optional, *self.deferred, *filter(_stays_inside, listed)}
        return names - {*self.checksummed_fields}


def _stays_inside(name: str) -> bool:
    return name.isprintable() and len(name.encode()) < 256 and not {"", ".", ".."} & set(name.split("/"))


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


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """For any write to `path`: the system's own error for a full disk names no file."""
    try:
        yield
    except OSError as error:
        fix = "Free some space, or choose a place that you can write to."
        if path.is_relative_to(cache_folder()):
            fix += " XDG_CACHE_HOME moves the cache."
        raise EdgecapError(f"Cannot write {path}: {error.strerror or error}.", fix) from None


def write_file(path: Path, content: bytes) -> None:
    with writing(path), _draft_of(path, is_folder=False) as draft:
        _write_to_disk(draft, content)
        draft.replace(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty draft to fill, which takes the place of `path` unless the block raises."""
    with writing(path), _draft_of(path, is_folder=False) as draft:
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)


def write_checksummed(path: Path, content: bytes) -> None:
    """A file that starts with its own SHA-256, so that the two cannot be parted by a power cut."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, hashlib.sha256(content).digest() + content)


def read_checksummed(path: Path) -> bytes | None:
    """None if the file is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum = stored[:32]
    content = stored[32:]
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
    with writing(folder):
        check_replaceable(folder, {*files, *own_names})
    target = folder.resolve()
    with writing(folder), _draft_of(target, is_folder=True) as draft:
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            _write_to_disk(draft / name, content)
            sync((draft / name).parent)
        sync(draft)
        if target.exists():
            _exchange(draft, target)
        else:
            draft.rename(target)
        sync(target.parent)


@contextmanager
def _draft_of(path: Path, is_folder: bool) -> Iterator[Path]:
    """A new file or folder beside `path`. It is locked while in use, so one that is not was left by a killed writer."""
    for other in path.parent.glob(f".*.{'[0-9a-f]' * 8}.draft"):
        with suppress(OSError), _opened(other, os.O_NONBLOCK | os.O_NOFOLLOW) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove(other)
    draft = _hidden_beside(path, "draft")
    try:
        if is_folder:
            draft.mkdir(parents=True)
        with _opened(draft, 0 if is_folder else os.O_CREAT) as descriptor:
            with suppress(OSError):  # where the file system has no locks, nobody can take it for abandoned either
                fcntl.flock(descriptor, fcntl.LOCK_SH)
            yield draft
    finally:
        _remove(draft)


def _hidden_beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.{suffix}")


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def _opened(path: Path, flags: int = 0) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_to_disk(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    sync(path)


def sync(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)


def _exchange(new: Path, old: Path) -> None:
    """Swap two folders in one step, or in three on a file system that cannot (NFS, FAT)."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    if renameat2 and renameat2(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(old), _RENAME_EXCHANGE) == 0:
        return
    aside = old.rename(_hidden_beside(old, "old"))  # not a draft: after a kill here it is the only whole copy
    try:
        new.rename(old)
    except BaseException:
        aside.rename(old)
        raise
    aside.rename(new)
