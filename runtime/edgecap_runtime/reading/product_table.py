"""Products' names by their numbers, in one SQLite file that the user fills with `edgecap products`."""

import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.reading.code import Code
from edgecap_runtime.system.files import data_folder
from edgecap_runtime.system.storage import replacing, writing

FORMAT_VERSION = 1
SQLITE_MAGIC = b"SQLite format 3\0"
_APPLICATION_ID = int.from_bytes(b"ecPT", "big")


class Import(NamedTuple):
    products: int  # the distinct codes that were imported
    disputed: int  # those of them that came with two different names
    total: int  # in the table, afterwards


class ProductTable:
    """It is opened for each look-up, so an import takes effect while the wearable runs."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or data_folder() / "products.sqlite"

    def name_of(self, code: Code) -> str | None:
        numbers = [code.gtin]
        if code.symbology == "UPC-E":  # a table may list it by its eight printed digits
            numbers.append(code.text)
        return next(filter(None, map(self.look_up, numbers)), None)

    def look_up(self, digits: str) -> str | None:
        if not self.path.exists():
            return None
        with self._opened() as table:
            row = table.execute("SELECT name FROM products WHERE gtin = ?", (int(digits),)).fetchone()
        return row[0] if row else None

    def count(self) -> int:
        if not self.path.exists():
            return 0
        with self._opened() as table:
            return _count(table)

    def rows(self) -> Iterator[tuple[int, str]]:
        with self._opened() as table:
            yield from table.execute("SELECT gtin, name FROM products")

    def add(self, rows: Iterable[tuple[int, str]], replace: bool = False) -> Import:
        """A later name for a code wins. The work is done on a copy, so if `rows` raises, nothing has changed."""
        from filelock import FileLock

        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
        # Without the lock, the second of two imports would start from a copy that lacks the first.
        with FileLock(self.path.with_suffix(".lock")), replacing(self.path) as draft:
            if self.path.exists() and not replace:
                self._check_whole()
                shutil.copyfile(self.path, draft)
            try:
                with closing(sqlite3.connect(draft)) as table:
                    return _merge(table, rows)
            except sqlite3.OperationalError as error:
                fix = "Free some space, there and in the folder for temporary files. The table is as it was."
                raise EdgecapError(f"Cannot write {self.path}: {error}.", fix) from None

    def _check_whole(self) -> None:
        with self._opened() as table:
            if (verdict := table.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        # The file is only ever replaced whole, so it needs no locks, and its folder may be read-only.
        address = f"{self.path.absolute().as_uri()}?immutable=1&mode=ro"
        try:
            with closing(sqlite3.connect(address, uri=True)) as table:
                if table.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                    raise sqlite3.DatabaseError("it is not a table of edgecap's")
                if (version := table.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                    cause = f"{self.path} was made by a newer edgecap (format {version}; this one reads up to"
                    raise EdgecapError(f"{cause} {FORMAT_VERSION}).", "Upgrade edgecap.")
                yield table
        except sqlite3.DatabaseError as error:
            fix = "Import the products again: edgecap products --replace FILE"
            raise EdgecapError(f"Cannot read {self.path}: {error}.", fix) from None


def _merge(table: sqlite3.Connection, rows: Iterable[tuple[int, str]]) -> Import:
    table.executescript(
        f"""
        PRAGMA journal_mode = OFF;
        PRAGMA synchronous = OFF;
        PRAGMA temp_store = FILE;
        PRAGMA application_id = {_APPLICATION_ID};
        PRAGMA user_version = {FORMAT_VERSION};
        CREATE TABLE IF NOT EXISTS products (gtin INTEGER PRIMARY KEY, name TEXT NOT NULL);
        CREATE TEMP TABLE arrivals (gtin INTEGER, name TEXT);
        """
    )
    table.executemany("INSERT INTO arrivals VALUES (?, ?)", rows)
    # Sorted first, the rows fill the tree's pages in order. As they come, each would be a seek on an SD card.
    table.execute("INSERT OR REPLACE INTO products SELECT gtin, name FROM arrivals ORDER BY gtin, rowid")
    products, disputed = table.execute(
        "SELECT count(*), total(differ) FROM (SELECT min(name) != max(name) AS differ FROM arrivals GROUP BY gtin)"
    ).fetchone()
    table.commit()
    return Import(products, int(disputed), _count(table))


def _count(table: sqlite3.Connection) -> int:
    return int(table.execute("SELECT count(*) FROM products").fetchone()[0])
