"""The things that the wearer has taught, on disk: a name and embeddings, and never a picture.

Each teaching is a file of its own, written whole and never changed. So teaching a name again loses nothing, and two
programs can teach at once with no lock.
"""

import difflib
import re
import time
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.language.en import messages, refusal_messages, thing_messages
from edgecap_runtime.language.en.words import states_a_value
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.constraints import claims_safety
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.system.files import data_folder
from edgecap_runtime.system.storage import read_checksummed, write_checksummed, writing

FORMAT_VERSION = 1
MOST_THINGS, LONGEST_NAME = 100, 60
_SUFFIX = ".thing"
_MISHEARD = 0.85  # how alike a name's letters must be to those that were heard
_DETERMINERS = ("my", "our", "your", "the", "a", "an")


class Teaching(msgspec.Struct, frozen=True):
    format_version: int
    name: str
    encoder_id: str  # only a model with the same one can use the embeddings
    width: int
    halves: bytes

    @property
    def embeddings(self) -> Floats:  # [views, width]
        return np.frombuffer(self.halves, "<f2").reshape(-1, self.width).astype(np.float32)


def key_of(name: str) -> str:
    """Alike for "My Mug" and "the mug", and for "lunch box" and "lunchbox", which speech cannot tell apart."""
    return re.sub(r"(?<!\d) | (?!\d)", "", _bare(name))  # "2.5 mg" is not "25 mg"


def close_name(phrase: str, names: Iterable[str]) -> str | None:
    """The one name that a phrase may be another spelling of. "Vitamin D" is no spelling of "vitamin A"."""

    def codes(name: str) -> list[str]:
        return re.findall(r"\d+|\b\w\b", _bare(name))

    by_key = {key_of(name): name for name in names if codes(name) == codes(phrase)}
    close = difflib.get_close_matches(key_of(phrase), by_key, 2, _MISHEARD)
    return by_key[close[0]] if len(close) == 1 else None


def _bare(name: str) -> str:
    words = tokenise(name)
    return " ".join(words[1:] if words and words[0] in _DETERMINERS else words)


def name_refusal(name: str) -> str | None:
    """A name will be spoken in the device's own voice, so it may claim no more than the device would."""
    if not key_of(name) or any(unicodedata.category(each) in ("Cc", "Cs") for each in "".join(name.split())):
        return messages.NAME_NEEDED
    if len(name) > LONGEST_NAME:
        return thing_messages.name_too_long(LONGEST_NAME)
    if claims_safety(tokenise(name)):
        return refusal_messages.CANNOT_TELL_SAFETY
    return refusal_messages.CANNOT_TELL_VALUE if states_a_value(tokenise(name)) else None


def checked_name(name: str) -> str:
    if refusal := name_refusal(name):
        raise PhraseError(refusal)
    return " ".join(name.split()).strip(".!?,\"' ")


class ThingStore:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or data_folder() / "things"

    def files(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob(f"[0-9]*{_SUFFIX}"))

    def read(self) -> tuple[dict[str, dict[Path, Teaching]], list[Path]]:
        """Each thing's teachings, by its key, and the files that are damaged or from a newer edgecap."""
        things: dict[str, dict[Path, Teaching]] = {}
        unreadable = []
        for path in self.files():
            try:
                teaching = msgspec.msgpack.decode(read_checksummed(path) or b"", type=Teaching)
            except msgspec.DecodeError:
                teaching = None
            if teaching and teaching.format_version <= FORMAT_VERSION:
                things.setdefault(key_of(teaching.name), {})[path] = teaching
            else:
                unreadable.append(path)
        return things, unreadable

    def names(self) -> list[str]:
        """Each as it was last spelled."""
        return [list(teachings.values())[-1].name for teachings in self.read()[0].values()]

    def add(self, name: str, encoder_id: str, embeddings: Floats) -> bool:
        """Returns whether the name was known before."""
        name, known = checked_name(name), self.read()[0]
        if key_of(name) not in known and len(known) >= MOST_THINGS:
            raise PhraseError(thing_messages.too_many_things(MOST_THINGS))
        teaching = Teaching(FORMAT_VERSION, name, encoder_id, embeddings.shape[1], embeddings.astype("<f2").tobytes())
        with writing(self.folder):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A board with no clock starts each day at the same time, so the newest file's number counts too.
        number = max([time.time_ns(), *(int(path.stem) + 1 for path in self.files() if path.stem.isdecimal())])
        write_checksummed(self.folder / f"{number:020}{_SUFFIX}", msgspec.msgpack.encode(teaching))
        return key_of(name) in known

    def forget(self, name: str) -> str:
        """For every model. Returns the name as it was taught."""
        if not (teachings := self.read()[0].get(key_of(name))):
            raise PhraseError(thing_messages.not_taught(name))
        with writing(self.folder):
            for path in teachings:
                path.unlink(missing_ok=True)
        return list(teachings.values())[-1].name
