"""The rate, the loudness and the talkativeness that the wearer has chosen, kept from one run to the next."""

import logging
import os
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import QUIETEST, Rate, Settings, Talkativeness
from edgecap_runtime.system.files import data_folder, decode_json, read_text, read_toml
from edgecap_runtime.system.storage import to_json, write_file, writing

_log = logging.getLogger(__name__)
_FORMAT_VERSION = 1
_TABLES = {"rate": "speech", "volume": "speech", "talkativeness": "narrator"}  # of the settings


class _Values(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    rate: Rate | None = None
    volume: Annotated[float, msgspec.Meta(gt=0, le=2)] | None = None  # the wearer may go above the settings' limit
    talkativeness: Talkativeness | None = None


class _Versioned(msgspec.Struct):
    format_version: int


class _Stored(_Versioned):
    chosen: _Values
    # What the settings file said when each was chosen. A board may have no clock, so an edit is told by its values.
    configured: dict[str, Any]


class _Unchecked(_Versioned):
    chosen: dict[str, Any]
    configured: dict[str, Any] = {}


class Preferences:
    def __init__(self, settings: Settings, file: Path | None, options: dict[str, Any]) -> None:
        """`settings` came from `file` and `options`, as in `load_settings`. It never raises for what is stored."""
        self._path = data_folder() / "preferences.json"
        self.is_newer = False  # a later edgecap wrote the file, so it is neither used nor changed
        self._stored = self._read()
        tables = read_toml(file) if file and file.is_file() else {}
        self._configured = {key: tables.get(table, {}).get(key) for key, table in _TABLES.items()}
        self.settings = settings  # with the wearer's choices
        if self._stored.chosen.volume:
            self._stored.chosen.volume = max(self._stored.chosen.volume, min(QUIETEST, settings.speech.volume))
        for key, table in _TABLES.items():
            chosen = getattr(self._stored.chosen, key)
            is_edited = self._stored.configured.get(key) != self._configured[key]
            if chosen and not is_edited and options.get(table, {}).get(key) is None:
                changed = replace(getattr(self.settings, table), **{key: chosen})
                self.settings = replace(self.settings, **{table: changed})
        talkativeness = self.settings.narrator.talkativeness
        self.has_silenced = talkativeness == "on-request" and settings.narrator.talkativeness != "on-request"
        self._current = (self.settings.speech.rate, self.settings.speech.volume, talkativeness)

    def update(self, rate: int, volume: float, talkativeness: Talkativeness) -> None:
        """Stores whichever has changed. It is cheap when none has, and never raises."""
        before = self._current
        self._current = (rate, volume, talkativeness)
        if before == self._current or self.is_newer:
            return
        for key, old, new in zip(_TABLES, before, self._current, strict=True):
            if new != old:
                setattr(self._stored.chosen, key, new)
                self._stored.configured[key] = self._configured[key]
        try:
            with writing(self._path):
                self._path.parent.mkdir(parents=True, exist_ok=True)
            write_file(self._path, to_json(self._stored))
        except EdgecapError as error:
            _log.warning("%s The change lasts until the next start.", error)

    def _read(self) -> _Stored:
        stored = _Stored(_FORMAT_VERSION, _Values(), {})
        if not os.path.lexists(self._path):
            return stored
        try:
            text = read_text(self._path)
            if decode_json(text, _Versioned).format_version > _FORMAT_VERSION:
                _log.warning("%s was made by a newer edgecap, and is left alone.", self._path)
                self.is_newer = True
                return stored
            unchecked = decode_json(text, _Unchecked)
        except (EdgecapError, msgspec.DecodeError) as error:
            _log.warning("Cannot use %s (%s). Using the settings.", self._path, error)
            return stored
        stored.configured = unchecked.configured
        for key, value in unchecked.chosen.items():  # one by one, so that a bad value costs no other
            try:
                checked = msgspec.convert({key: value}, _Values)
            except msgspec.ValidationError as error:
                _log.warning("Cannot use the %s in %s (%s). Using the setting.", key, self._path, error)
            else:
                setattr(stored.chosen, key, getattr(checked, key))
        return stored
