"""The servers' listings between runs, so that a start launches nothing. It is only a cache: it never fails a caller."""

from __future__ import annotations

import logging
import sqlite3
import time
import zlib
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.storage.sqlite.database import NewerFormatError, open_database, transaction

log = logging.getLogger(__name__)

FILE_NAME = "catalog.db"

_MIGRATIONS = [["create table listings (key text primary key, saved real not null, body blob not null)"]]
_FORGET_AFTER_SECONDS = 180 * 86400


@dataclass(frozen=True)
class Stored:
    listing: Json
    age: float


class StoredListings:
    """Keyed by `ServerSpec.key`. The methods block."""

    def __init__(self, home: Path) -> None:
        self._path = home / FILE_NAME

    def load(self, keys: Collection[str]) -> dict[str, Stored]:
        found = {}

        def read(database: sqlite3.Connection) -> None:
            for key in keys:
                for saved, body in database.execute("select saved, body from listings where key = ?", [key]):
                    with suppress(zlib.error, ValueError, TypeError):  # the server is listed again instead
                        found[key] = Stored(jsontext.loads(zlib.decompress(body)), time.time() - saved)

        self._use(read)
        return found

    def save(self, key: str, listing: Json) -> None:
        body = zlib.compress(jsontext.encode(listing), level=1)

        def write(database: sqlite3.Connection) -> None:
            with transaction(database):
                database.execute("delete from listings where saved < ?", [time.time() - _FORGET_AFTER_SECONDS])
                database.execute("replace into listings values (?, ?, ?)", [key, time.time(), body])

        self._use(write)

    def _use(self, work: Callable[[sqlite3.Connection], None], *, may_rebuild: bool = True) -> None:
        try:
            with closing(open_database(self._path, _MIGRATIONS)) as database:
                work(database)
        except (OSError, sqlite3.Error, NewerFormatError) as error:
            if may_rebuild and _is_damage(error):
                for suffix in ("", "-wal", "-shm"):
                    with suppress(OSError):
                        self._path.with_name(FILE_NAME + suffix).unlink()
                self._use(work, may_rebuild=False)
            else:
                log.warning("The stored catalog cannot be used: %s", error)


def _is_damage(error: Exception) -> bool:
    """SQLITE_ERROR is what a missing table gives."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
