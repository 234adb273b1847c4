"""The stored vectors. They are only a cache: when the file is unusable, search embeds again."""

import hashlib
import logging
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from mcp_guard.core import jsontext
from mcp_guard.search.meaning import Vector
from mcp_guard.search.passages import Passage
from mcp_guard.storage.sqlite.database import NewerFormatError, open_database, transaction

log = logging.getLogger(__name__)

MOST_VECTORS = 100_000
"""The oldest go first. A thousand tools and their words take about 3,500."""

_MIGRATIONS = [["create table vectors (id integer primary key, key blob not null unique, vector blob not null)"]]
_STORED_TYPE = np.dtype("<f2")
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def as_stored(vector: Vector) -> Vector:
    """At the file's precision, so that a search gives the same answer before and after a restart."""
    return vector.astype(_STORED_TYPE).astype(np.float32)


class VectorStore:
    """Vectors by a hash of model and text, so that configurations and gateways can share the file."""

    def __init__(self, path: Path, model: bytes, dimensions: int) -> None:
        self._path = path
        self._model = model
        self._bytes = dimensions * _STORED_TYPE.itemsize

    def load(self, passages: Iterable[Passage]) -> dict[Passage, Vector]:
        found: dict[Passage, Vector] = {}

        def read(database: sqlite3.Connection) -> None:
            sql = "select vector from vectors where key = ? and typeof(vector) = 'blob' and length(vector) = ?"
            for passage in passages:
                for (stored,) in database.execute(sql, (self._key(passage), self._bytes)):
                    found[passage] = np.frombuffer(stored, _STORED_TYPE).astype(np.float32)

        self._use(read)
        return found

    def save(self, vectors: Mapping[Passage, Vector]) -> None:
        rows = [(self._key(passage), vector.astype(_STORED_TYPE).tobytes()) for passage, vector in vectors.items()]

        def write(database: sqlite3.Connection) -> None:
            with transaction(database):
                database.executemany("insert or replace into vectors (key, vector) values (?, ?)", rows)
                database.execute("delete from vectors where id <= (select max(id) from vectors) - ?", [MOST_VECTORS])

        self._use(write)

    def _key(self, passage: Passage) -> bytes:
        return hashlib.sha256(self._model + jsontext.encode(list(passage))).digest()[:16]

    def _use(self, work: Callable[[sqlite3.Connection], None]) -> None:
        try:
            with closing(open_database(self._path, _MIGRATIONS)) as database:
                work(database)
        except (OSError, sqlite3.Error, NewerFormatError) as error:
            log.warning("The stored search vectors are unusable, so tools are embedded again: %s", error)
            if getattr(error, "sqlite_errorcode", None) in _DAMAGED:
                self._discard()

    def _discard(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                Path(f"{self._path}{suffix}").unlink()
