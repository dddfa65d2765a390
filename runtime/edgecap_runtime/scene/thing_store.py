"""The things that the wearer has taught, on disk: a name, embeddings, words and codes, and never a picture.

Each teaching is a file of its own, written whole and never changed. So teaching a name again loses nothing, and two
programs can teach at once with no lock. Forgetting moves a thing's files to a folder of their own under "forgotten".
"""

import difflib
import re
import shutil
import time
import unicodedata
import uuid
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from edgecap_runtime import safety
from edgecap_runtime.errors import EdgecapError, PhraseError
from edgecap_runtime.language.en import messages, thing_messages
from edgecap_runtime.language.en.thing_names import is_telling, name_words
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.scene.thing_words import Words
from edgecap_runtime.system import age
from edgecap_runtime.system.files import data_folder
from edgecap_runtime.system.storage import read_checksummed, sync, write_checksummed, writing

FORMAT_VERSION = 2  # its embeddings are of the thing alone, and it may hold words, or a code and no views
MOST_THINGS = 100
LONGEST_NAME = 60
UNDO_S = 7 * 24 * 3600
_SUFFIX = ".thing"
_LONGEST_EMBEDDING = 1.01  # a longer one would match every view
_AGE_FILE = "age"
_AGE_STEP_S = 600  # an age is stored no more often, to spare the SD card
_MISHEARD = 0.85  # how alike a name's letters must be to those that were heard


class _Versioned(msgspec.Struct, frozen=True):
    format_version: int


class Teaching(_Versioned, frozen=True):
    name: str
    encoder_id: str  # only a model with the same one can use the embeddings
    width: int
    halves: bytes
    codes: tuple[str, ...] = ()  # of the barcodes or QR codes that it bears
    labels: tuple[Words, ...] = ()  # the words on it, in each view that was read

    def __post_init__(self) -> None:
        if self.width < 1 or not (self.halves or self.codes) or len(self.halves) % (2 * self.width):
            raise ValueError("the embeddings are not whole rows")
        if not (np.linalg.norm(self.embeddings, axis=1) < _LONGEST_EMBEDDING).all():
            raise ValueError("the embeddings are not unit vectors")

    @property
    def is_of_whole_views(self) -> bool:
        return self.format_version == 1

    @property
    def embeddings(self) -> Floats:  # [views, width]
        return np.frombuffer(self.halves, "<f2").reshape(-1, self.width).astype(np.float32)


@dataclass
class Contents:
    things: dict[str, dict[Path, Teaching]] = field(default_factory=dict)  # by key, with the oldest teaching first
    damaged: list[Path] = field(default_factory=list)
    newer: list[Path] = field(default_factory=list)  # written by a later edgecap

    def name(self, key: str) -> str:
        """As it was last spelled."""
        return list(self.things[key].values())[-1].name

    @property
    def names(self) -> list[str]:
        return [self.name(key) for key in self.things]

    @property
    def names_by_code(self) -> dict[str, str]:
        """A code that was taught under two names has the later one."""
        keys = {path: key for key, teachings in self.things.items() for path in teachings}
        return {code: self.name(key) for path, key in sorted(keys.items()) for code in self.things[key][path].codes}


def key_of(name: str) -> str:
    """Alike for what speech cannot tell apart: "My Mug" and "the mug", "lunch box" and "lunchbox", "two" and "2"."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(name_words(name, tokenise)))  # "2 5" is not "25"


def close_name(phrase: str, names: Iterable[str]) -> str | None:
    """The one name that a phrase may be another spelling of. "Vitamin D" is no spelling of "vitamin A"."""

    def telling_words(name: str) -> list[str]:
        return [word for word in name_words(name, tokenise) if is_telling(word)]

    wanted = telling_words(phrase)
    by_key = {key_of(name): name for name in names if telling_words(name) == wanted}
    if key_of(phrase) in by_key:
        return by_key[key_of(phrase)]
    close = difflib.get_close_matches(key_of(phrase), by_key, 2, _MISHEARD)
    return by_key[close[0]] if len(close) == 1 else None


def name_refusal(name: str) -> str | None:
    if not key_of(name) or any(unicodedata.category(each) in ("Cc", "Cs") for each in "".join(name.split())):
        return messages.NAME_NEEDED
    if len(name) > LONGEST_NAME:
        return thing_messages.name_too_long(LONGEST_NAME)
    refusal = safety.name_refusal(name)
    return refusal.value if refusal else None


def checked_name(name: str) -> str:
    if refusal := name_refusal(name):
        raise PhraseError(refusal)
    return re.sub(r"^(?:[!?,\"' ]|\.(?!\d))+", "", " ".join(name.split())).rstrip(".!?,\"' ")  # ".5" keeps its point


class ThingStore:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or data_folder() / "things"
        self.damaged_folder = self.folder / "damaged"
        self._forgotten_folder = self.folder / "forgotten"

    def files(self) -> list[Path]:
        """Oldest first."""
        return _thing_files(self.folder)

    def stamp(self) -> object:
        """Differs whenever a file has come, gone or been written to. It is cheap enough for every frame."""
        stamps = []
        for path in self.files():
            with suppress(OSError):
                status = path.stat()
                stamps.append((path.name, status.st_size, status.st_mtime_ns))
        return stamps

    def read(self) -> Contents:
        self.erase_expired()
        return _read(self.folder)

    def names(self) -> list[str]:
        return self.read().names

    def named(self, phrase: str) -> str | None:
        """The taught name that a phrase means, even if it is spelled a little otherwise."""
        contents = self.read()
        if key_of(phrase) in contents.things:
            return contents.name(key_of(phrase))
        return close_name(phrase, contents.names)

    def means_damaged(self, phrase: str) -> bool:
        """Whether a phrase means the damaged files. A thing that was taught under those very words comes first."""
        return thing_messages.is_damaged_things(phrase) and key_of(phrase) not in self.read().things

    def summary(self) -> str:
        """The answer to "what have I taught you"."""
        contents = self.read()
        return thing_messages.taught(contents.names, len(contents.damaged), len(contents.newer))

    def not_taught(self, name: str) -> str:
        """The answer when there is no such thing to forget."""
        return thing_messages.not_taught(name, has_newer=bool(self.read().newer))

    def add(
        self, name: str, encoder_id: str, embeddings: Floats, codes: Iterable[str] = (), labels: Iterable[Words] = ()
    ) -> bool:
        """With a code, `embeddings` may have no rows. Returns whether the name was known before."""
        name = checked_name(name)
        known = self.read().things
        _check_room(known, key_of(name))
        halves = embeddings.astype("<f2").tobytes()
        teaching = Teaching(FORMAT_VERSION, name, encoder_id, embeddings.shape[1], halves, tuple(codes), tuple(labels))
        with writing(self.folder):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_checksummed(self.folder / f"{_name_after(self.files())}{_SUFFIX}", msgspec.msgpack.encode(teaching))
        return key_of(name) in known

    def forget(self, name: str) -> str:
        """For every model, in a way that `undo` reverses for seven days. Returns the name as it was taught."""
        contents = self.read()
        key = key_of(name)
        if key not in contents.things:
            raise PhraseError(self.not_taught(name))
        folder = self._forgotten_folder / _name_after(self._forgotten())
        with writing(self.folder):
            _move(contents.things[key], folder)
        with suppress(EdgecapError):  # on a full disk, the days are counted from when there is room
            write_checksummed(folder / _AGE_FILE, msgspec.msgpack.encode(age.new_age()))
        return contents.name(key)

    def undo(self, name: str = "") -> str:
        """Bring back the thing that was last forgotten, or last forgotten under `name`. Returns its name."""
        known = self.read().things
        forgotten = {folder: _read(folder) for folder in reversed(self._forgotten())}
        names = [each for contents in forgotten.values() for each in contents.names]
        if not names:
            raise PhraseError(thing_messages.nothing_to_restore(name))
        key = key_of(name or names[0])
        if key not in map(key_of, names):
            key = key_of(close_name(name, names) or name)
        for folder, contents in forgotten.items():
            if key in contents.things:
                _check_room(known, key)
                with writing(self.folder):
                    _move(contents.things[key], self.folder)
                    _remove_if_empty(folder)
                return contents.name(key)
        raise PhraseError(thing_messages.nothing_to_restore(name))

    def erase(self, name: str) -> str:
        """Delete a thing at once, with every forgotten copy of it. Returns the name as it was taught."""
        key = key_of(name)
        erased = None
        for folder in [*self._forgotten(), self.folder]:
            contents = _read(folder)
            if key not in contents.things:
                continue
            erased = contents.name(key)
            with writing(folder):
                for path in contents.things[key]:
                    path.unlink(missing_ok=True)
                if folder != self.folder:
                    _remove_if_empty(folder)
        if erased is None:
            raise PhraseError(self.not_taught(name))
        return erased

    def erase_expired(self) -> None:
        """Count the time that has passed, and delete what has been forgotten for seven days."""
        for folder in self._forgotten():
            with suppress(EdgecapError, OSError):  # a full or read-only disk must not hide the other things
                _grow_older(folder)

    def damaged(self) -> list[Path]:
        return self.read().damaged

    def clear_damaged(self) -> int:
        """Move the damaged files to `damaged_folder`, where they are kept. Returns how many there were."""
        if damaged := self.damaged():
            with writing(self.folder):
                _move(damaged, self.damaged_folder / _name_after(self.damaged_folder.glob("*")))
        return len(damaged)

    def _forgotten(self) -> list[Path]:
        """A folder for each time that a thing was forgotten, oldest first."""
        return sorted(self._forgotten_folder.glob("[0-9]*"))


def _thing_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"[0-9]*{_SUFFIX}"))


def _read(folder: Path) -> Contents:
    contents = Contents()
    for path in _thing_files(folder):
        stored = read_checksummed(path) or b""
        try:
            # The version goes first, since a newer file need not fit today's fields.
            if msgspec.msgpack.decode(stored, type=_Versioned).format_version > FORMAT_VERSION:
                contents.newer.append(path)
                continue
            teaching = msgspec.msgpack.decode(stored, type=Teaching)
        except (msgspec.DecodeError, UnicodeDecodeError):
            if path.exists():  # or else another program has just forgotten it
                contents.damaged.append(path)
            continue
        contents.things.setdefault(key_of(teaching.name), {})[path] = teaching
    return contents


def _check_room(known: Collection[str], key: str) -> None:
    if key not in known and len(known) >= MOST_THINGS:
        raise PhraseError(thing_messages.too_many_things(MOST_THINGS))


def _name_after(paths: Iterable[Path]) -> str:
    """A file name that sorts last even when the clock is behind, and that no other writer can choose too."""
    numbers = [int(found[0]) + 1 for path in paths if (found := re.match("[0-9]+", path.name))]
    return f"{max([time.time_ns(), *numbers]):020}-{uuid.uuid4().hex[:8]}"


def _move(paths: Iterable[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        with suppress(FileNotFoundError):  # another program was quicker
            path.rename(folder / path.name)
    sync(folder)


def _remove_if_empty(folder: Path) -> None:
    if not _thing_files(folder):
        shutil.rmtree(folder, ignore_errors=True)


def _grow_older(folder: Path) -> None:
    path = folder / _AGE_FILE
    try:
        stored = msgspec.msgpack.decode(read_checksummed(path) or b"", type=age.Age)
    except msgspec.DecodeError:  # the days start again, which erases late and never early
        write_checksummed(path, msgspec.msgpack.encode(age.new_age()))
        return
    current = stored.at(age.now())
    has_restarted = current.counted_at.boot_id != stored.counted_at.boot_id
    if current.seconds >= UNDO_S:
        shutil.rmtree(folder)
    elif has_restarted or current.seconds - stored.seconds >= _AGE_STEP_S:
        write_checksummed(path, msgspec.msgpack.encode(current))
