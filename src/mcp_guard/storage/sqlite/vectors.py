"""The search's vectors, as bytes under keys. They are only a cache: when the file is unusable, search embeds again."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from mcp_guard.storage.sqlite.database import NewerFormatError, open_database, transaction

log = logging.getLogger(__name__)

FILE_NAME = "vectors.db"
MOST_VECTORS = 100_000
"""The oldest go first. A tool takes one for each model."""

_MIGRATIONS = [["create table vectors (id integer primary key, key blob not null unique, vector blob not null)"]]
_UNUSABLE = (OSError, sqlite3.Error, NewerFormatError)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_LOCK_SECONDS = 10.0


class VectorStore:
    def __init__(self, home: Path) -> None:
        self._path = home / FILE_NAME
        self._has_warned = False

    def load(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        sql = "select vector from vectors where key = ? and typeof(vector) = 'blob'"
        try:
            with closing(open_database(self._path, _MIGRATIONS)) as database:
                database.execute("begin")  # one read lock for all the keys
                return {key: vector for key in keys for (vector,) in database.execute(sql, [key])}
        except _UNUSABLE as error:
            self._failed(error)
            return {}

    def save(self, vectors: Mapping[bytes, bytes]) -> None:
        try:
            with closing(open_database(self._path, _MIGRATIONS)) as database, transaction(database):
                database.executemany("insert or replace into vectors (key, vector) values (?, ?)", vectors.items())
                database.execute("delete from vectors where id <= (select max(id) from vectors) - ?", [MOST_VECTORS])
        except _UNUSABLE as error:
            self._failed(error)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Lets one process embed at a time. The wait is bounded, as the lock's holder may be suspended."""
        from filelock import FileLock

        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError):  # a timeout, or a folder that cannot hold a lock
                stack.enter_context(FileLock(self._path.with_suffix(".lock"), timeout=_LOCK_SECONDS, mode=0o600))
            yield

    def _failed(self, error: Exception) -> None:
        if not self._has_warned:
            log.warning("The stored search vectors are unusable, so tools are embedded again: %s", error)
            self._has_warned = True
        if getattr(error, "sqlite_errorcode", None) in _DAMAGED:
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):
                    Path(f"{self._path}{suffix}").unlink()
