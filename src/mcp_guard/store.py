"""Immutable snapshots of whole results."""

from __future__ import annotations

import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from mcp_guard.config.model import Store
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Snapshot
from mcp_guard.state import open_database, transaction

if TYPE_CHECKING:
    from sqlite_utils import Database

FILE_NAME = "snapshots.db"

_REFUSE = "begin select raise(abort, 'a snapshot cannot be changed'); end"
_MIGRATIONS = [
    [
        """create table snapshots (
            ref text not null unique,
            tool text not null,     -- a JSON string, as a tool's name may hold anything
            created real not null,  -- seconds since 1970
            size integer not null,  -- of the body
            body blob not null      -- the result as UTF-8 JSON, compressed with zlib
        )""",
        "create index snapshots_by_age on snapshots (created, size)",
        f"create trigger no_update before update on snapshots {_REFUSE}",
        f"""create trigger no_replace before insert on snapshots
            when exists (select 1 from snapshots where ref = new.ref or rowid = new.rowid) {_REFUSE}""",
    ]
]


class StoreError(GuardError):
    pass


class SnapshotStore(Protocol):
    """Both methods block, may be called from any thread, and raise GuardError."""

    def save(self, snapshot: Snapshot) -> None:
        """Return only once the snapshot would survive the death of this process."""

    def load(self, ref: str) -> Snapshot | None:
        """None if the reference is unknown or has expired."""


class SqliteStore:
    """One file, shared by every gateway on the state folder. It is opened for each use, so it holds no handle."""

    def __init__(self, home: Path, limits: Store, clock: Callable[[], float] = time.time) -> None:
        self._path = home / FILE_NAME
        self._limits = limits
        self._clock = clock
        self._last_read: Snapshot | None = None

    def save(self, snapshot: Snapshot) -> None:
        body = zlib.compress(jsontext.encode(snapshot.result), level=1)
        if len(body) > self._limits.max_size:
            raise StoreError("the result is larger than store.max_size")
        row = (snapshot.ref, jsontext.dumps(snapshot.tool_ref, ascii_only=True), self._clock(), len(body), body)
        with self._database() as database:
            with transaction(database.conn):
                removed = self._make_room(database, len(body))
                database.conn.execute("insert into snapshots values (?, ?, ?, ?, ?)", row)
            if removed:
                database.conn.executescript("pragma incremental_vacuum")

    def load(self, ref: str) -> Snapshot | None:
        if not (ref.isascii() and self._path.exists()):
            return None
        with self._database() as database:
            alive = "ref = ? and created > ?", [ref, self._clock() - self._limits.ttl]
            snapshots = database.table("snapshots")
            # Pages are read one after another, and each would otherwise unpack the whole result again.
            if self._last_read and self._last_read.ref == ref:
                return self._last_read if snapshots.count_where(*alive) else None
            for row in snapshots.rows_where(*alive):
                self._last_read = Snapshot(
                    ref, jsontext.loads(row["tool"]), jsontext.loads(zlib.decompress(row["body"]))
                )
                return self._last_read
        return None

    def check(self) -> None:
        with self._database() as database, transaction(database.conn):
            if (verdict := database.execute("pragma quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)

    def _make_room(self, database: Database, needed: int) -> int:
        """Delete what has expired, then the oldest until the new one fits. Returns how many went."""
        execute = database.conn.execute
        removed = execute("delete from snapshots where created <= ?", [self._clock() - self._limits.ttl]).rowcount
        excess = execute("select total(size) from snapshots").fetchone()[0] + needed - self._limits.max_size
        while excess > 0:
            rowid, size = execute("select rowid, size from snapshots order by created limit 1").fetchone()
            removed += execute("delete from snapshots where rowid = ?", [rowid]).rowcount
            excess -= size
        return int(removed)

    @contextmanager
    def _database(self) -> Iterator[Database]:
        from sqlite_utils import Database

        try:
            with closing(open_database(self._path, _MIGRATIONS)) as connection:
                yield Database(connection, execute_plugins=False)
        except (OSError, sqlite3.OperationalError) as error:
            raise StoreError(
                f"{self._path} cannot be used: {error}. Free it, or set MCP_GUARD_HOME to a writable folder."
            ) from error
        except (sqlite3.Error, zlib.error) as error:
            raise StoreError(f"{self._path} is damaged: {error}. Move it away, and a new one will be made.") from error


def check_store(home: Path) -> None:
    """Raise GuardError, with the fix, unless snapshots can be written there."""
    SqliteStore(home, Store()).check()
