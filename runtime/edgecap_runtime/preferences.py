"""The rate, the loudness and the talkativeness that the wearer has chosen, kept from one run to the next."""

import logging
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import Rate, Settings, Talkativeness
from edgecap_runtime.system.files import data_folder, decode_json, read_toml
from edgecap_runtime.system.storage import to_json, write_file, writing

_log = logging.getLogger(__name__)
_FORMAT_VERSION = 1
_TABLES = {"rate": "speech", "volume": "speech", "talkativeness": "narrator"}  # of the settings


class _Values(msgspec.Struct, omit_defaults=True):
    rate: Rate | None = None
    volume: Annotated[float, msgspec.Meta(gt=0, le=2)] | None = None  # the wearer may go above the settings' limit
    talkativeness: Talkativeness | None = None


class _Versioned(msgspec.Struct):
    format_version: int


class _Stored(_Versioned):
    chosen: _Values
    # What the settings file said when each was chosen. A board may have no clock, so an edit is told by its values.
    configured: dict[str, Any]


class Preferences:
    def __init__(self, settings: Settings, file: Path | None, options: dict[str, Any]) -> None:
        """`settings` came from `file` and `options`, as in `load_settings`. It never raises for what is stored."""
        self._path, self._may_write = data_folder() / "preferences.json", True
        self._stored, tables = self._read(), read_toml(file) if file and file.is_file() else {}
        self._configured = {key: tables.get(table, {}).get(key) for key, table in _TABLES.items()}
        given = settings.narrator.talkativeness
        for key, table in _TABLES.items():
            chosen = getattr(self._stored.chosen, key)
            is_edited = self._stored.configured.get(key) != self._configured[key]
            if chosen and not is_edited and options.get(table, {}).get(key) is None:
                settings = replace(settings, **{table: replace(getattr(settings, table), **{key: chosen})})
        self.settings = settings  # with the wearer's choices
        self.has_silenced = settings.narrator.talkativeness == "on-request" != given
        self._current = settings.speech.rate, settings.speech.volume, settings.narrator.talkativeness

    def update(self, rate: int, volume: float, talkativeness: Talkativeness) -> None:
        """Stores whichever has changed. It is cheap when none has, and never raises."""
        before, self._current = self._current, (rate, volume, talkativeness)
        if before == self._current or not self._may_write:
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
        try:
            content = self._path.read_bytes()
            self._may_write = decode_json(content, _Versioned).format_version <= _FORMAT_VERSION
            if self._may_write:
                return decode_json(content, _Stored)
            _log.warning("%s was made by a newer edgecap, and is left alone.", self._path)
        except FileNotFoundError:
            pass
        except (OSError, msgspec.DecodeError) as error:
            _log.warning("Cannot use %s (%s). Using the settings.", self._path, error)
        return _Stored(_FORMAT_VERSION, _Values(), {})
