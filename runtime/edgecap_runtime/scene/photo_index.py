"""Searches photos by a phrase. The embeddings of a folder's photos are kept in the user's cache.

The index is a set of shards, each written whole and never changed. So an interrupted search loses only the photos of
the shard in hand, and two searches at once need no lock.
"""

import hashlib
import mmap
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from edgecap_runtime.camera.photos import photo_names
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.bundle import ENCODER, PRESENCE
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.scene.find import Finder
from edgecap_runtime.system.files import cache_folder
from edgecap_runtime.system.storage import write_file, writing

Levels = NDArray[np.uint8]
# An embedding as bytes.
_LEVELS_PER_UNIT = 400
_ZERO_LEVEL = 128
_SHARD_PHOTOS = 512
_SAVE_INTERVAL_S = 2.0


class _Stored(msgspec.Struct):
    keys: list[bytes]  # a photo's name, with the size and times that show it to be unchanged
    shape: tuple[int, int]
    levels: memoryview


class _Shard(NamedTuple):
    path: Path
    keys: list[bytes]
    levels: Levels  # [photos, 1, width], mapped from the file


def _name_of(key: bytes) -> str:
    return os.fsdecode(key.partition(b"\0")[0])


class PhotoSearch:
    """`index.missing` lists the photos that `update` will encode, and `index.gone` those that were dropped."""

    def __init__(self, captioner: Captioner, folder: str | os.PathLike[str]) -> None:
        assert captioner.bundle
        self._captioner = captioner
        self._finder = Finder(captioner)
        self._folder = Path(folder)
        self.vector = cache(self._finder.search_vector)
        checksums = captioner.bundle.checksums
        self.index = PhotoIndex(self._folder, checksums[ENCODER] + checksums[PRESENCE])

    def update(self, names: Iterable[str] | None = None, on_error: Callable[[EdgecapError], object] = id) -> None:
        """Encode the photos that are new or have changed. One that cannot be read stays in `index.missing`."""

        def levels(frame: Pixels) -> Levels:
            embedding = self._captioner.look(frame).detections.embedding
            return (embedding[None] * _LEVELS_PER_UNIT + _ZERO_LEVEL).round().clip(0, 255).astype(np.uint8)

        paths = (self._folder / name for name in (self.index.missing if names is None else names))
        encoded = self._captioner.map(levels, paths, on_error)
        self.index.add((path.relative_to(self._folder).as_posix(), each) for path, each in encoded)

    def best(self, phrase: str, count: int | None = 20) -> list[tuple[Path, float]]:
        """Of the indexed photos. Scores compare only within one search."""
        vector = self.vector(phrase) / _LEVELS_PER_UNIT
        ranked = self.index.best(lambda levels: levels[:, 0] @ vector - _ZERO_LEVEL * vector.sum(), count)
        return [(self._folder / name, score) for name, score in ranked]


class PhotoIndex:
    def __init__(self, folder: Path, model_fingerprint: str) -> None:
        self._folder = folder
        name = hashlib.sha256(bytes(folder.resolve()) + model_fingerprint.encode()).hexdigest()[:24]
        self._home = cache_folder() / "search" / name
        self._shards = list(filter(None, map(_open, sorted(self._home.glob("*.shard")))))
        names = photo_names(folder, allow_none=bool(self._shards))
        wanted = dict.fromkeys(map(self._key_maker(), names))
        stale = [key for shard in self._shards for key in shard.keys if key not in wanted]
        self.gone = sorted(set(map(_name_of, stale)) - set(names)) if stale else []
        for shard in list(self._shards):
            keep = [wanted.pop(key, False) is None for key in shard.keys]  # false for a second copy too
            if not all(keep):
                self._replace([shard], [row for row, kept in zip(_rows(shard), keep, strict=True) if kept])
        self._missing = {_name_of(key): key for key in wanted}

    @property
    def missing(self) -> list[str]:
        """Photos that are new or have changed."""
        return list(self._missing)

    def add(self, photos: Iterable[tuple[str, Levels]]) -> None:
        rows = []
        saved_at = time.monotonic()
        try:
            for name, levels in photos:
                rows.append((self._missing.pop(name), levels))
                if time.monotonic() - saved_at > _SAVE_INTERVAL_S or len(rows) == _SHARD_PHOTOS:
                    full = rows
                    rows = []
                    saved_at = time.monotonic()
                    self._append(full)
        finally:
            self._append(rows)

    def best(self, score: Callable[[Levels], Floats], count: int | None) -> list[tuple[str, float]]:
        scores = np.concatenate([score(shard.levels) for shard in self._shards] or [np.zeros(0, np.float32)])
        keys = [key for shard in self._shards for key in shard.keys]
        return [(_name_of(keys[row]), float(scores[row])) for row in np.argsort(-scores, kind="stable")[:count]]

    def _key_maker(self) -> Callable[[str], bytes]:
        base = bytes(self._folder) + b"/"

        def key(name: str) -> bytes:
            encoded = os.fsencode(name)
            try:
                status = os.stat(base + encoded)  # noqa: PTH116 - pathlib would double the time of a search
            except OSError:  # reading it will name the cause
                return encoded + b"\0"
            return b"%s\0%d %d %d" % (encoded, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

        return key

    def _append(self, rows: list[tuple[bytes, Levels]]) -> None:
        if rows:  # into the smallest shard, so that they stay few
            small = sorted(self._shards, key=lambda shard: len(shard.keys))[:1]
            small = [shard for shard in small if len(shard.keys) + len(rows) <= _SHARD_PHOTOS]
            self._replace(small, [*(row for shard in small for row in _rows(shard)), *rows])

    def _replace(self, old: list[_Shard], rows: list[tuple[bytes, Levels]]) -> None:
        with writing(self._home):
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._shards = [shard for shard in self._shards if not any(shard is each for each in old)]
        if rows:
            path = self._home / f"{uuid.uuid4().hex}.shard"
            keys = [key for key, _ in rows]
            levels = np.stack([each for _, each in rows])
            write_file(path, msgspec.msgpack.encode(_Stored(keys, levels.shape[1:], levels.data.cast("B"))))
            self._shards.append(_open(path) or _Shard(path, keys, levels))
        for shard in old:
            shard.path.unlink(missing_ok=True)


def _rows(shard: _Shard) -> Iterator[tuple[bytes, Levels]]:
    return zip(shard.keys, shard.levels, strict=True)


def _open(path: Path) -> _Shard | None:
    """None if it is damaged or gone, and its photos are then indexed again."""
    try:
        with path.open("rb") as file:
            stored = msgspec.msgpack.decode(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), type=_Stored)
        return _Shard(
            path, stored.keys, np.frombuffer(stored.levels, np.uint8).reshape(len(stored.keys), *stored.shape)
        )
    except (FileNotFoundError, ValueError, msgspec.DecodeError):
        path.unlink(missing_ok=True)
        return None
