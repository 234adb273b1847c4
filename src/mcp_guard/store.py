"""Immutable snapshots of whole results."""

from __future__ import annotations

import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from mcp_guard.config.model import Store
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Snapshot
from mcp_guard.state import LOCK_WAIT_SECONDS, format_version, open_database, transaction

if TYPE_CHECKING:
    from sqlite_utils import Database

FILE_NAME = "snapshots.db"

_LOG_BYTES_KEPT = 4 * 2**20
# A damaged index can lead to another result's row, so the row itself is asked for its ref.
_ALIVE = "rowid = (select rowid from snapshots where ref = :ref) and +ref = :ref and created > :oldest"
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
    """One file, shared by every gateway on the state folder."""

    def __init__(self, home: Path, limits: Store, clock: Callable[[], float] = time.time) -> None:
        self._path = home / FILE_NAME
        self.limits = limits
        self._clock = clock
        self._lock = threading.Lock()
        self._opened: tuple[Database, int] | None = None
        """With the file's inode."""
        self._last_read: Snapshot | None = None
        self._locked_out = False
        """Whether a wait for the file's lock was in vain. No later call waits, until a write has gone through."""

    def save(self, snapshot: Snapshot) -> None:
        body = zlib.compress(jsontext.encode(snapshot.result), level=1)
        if len(body) > self.limits.max_size:
            raise StoreError("the result is larger than store.max_size")
        row = (snapshot.ref, jsontext.dumps(snapshot.tool_ref, ascii_only=True), self._clock(), len(body), body)
        with self._database() as database:
            with transaction(database.conn):
                removed = self._make_room(database, len(body))
                database.conn.execute("insert into snapshots values (?, ?, ?, ?, ?)", row)
            if removed:
                database.conn.executescript("pragma incremental_vacuum; pragma wal_checkpoint")
            if self._locked_out:
                self._locked_out = False
                self._disconnect()

    def load(self, ref: str) -> Snapshot | None:
        if not (ref.isascii() and self._path.exists()):
            return None
        with self._database() as database:
            alive = _ALIVE, {"ref": ref, "oldest": self._clock() - self.limits.ttl}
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

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _make_room(self, database: Database, needed: int) -> int:
        """Delete what has expired, then the oldest until the new one fits. Returns how many went."""
        execute = database.conn.execute
        removed = execute("delete from snapshots where created <= ?", [self._clock() - self.limits.ttl]).rowcount
        excess = execute("select total(size) from snapshots").fetchone()[0] + needed - self.limits.max_size
        while excess > 0:
            rowid, size = execute("select rowid, size from snapshots order by created limit 1").fetchone()
            removed += execute("delete from snapshots where rowid = ?", [rowid]).rowcount
            excess -= size
        return int(removed)

    @contextmanager
    def _database(self) -> Iterator[Database]:
        """One thread at a time. After any failure the file is opened afresh."""
        if not self._lock.acquire(timeout=2 * LOCK_WAIT_SECONDS):
            raise StoreError(f"{self._path} is busy")
        try:
            yield self._open()
        # A damaged file may hold anything, in its rows and in the names of its columns.
        except (OSError, sqlite3.Error, zlib.error, KeyError, TypeError, ValueError) as error:
            self._disconnect()
            self._locked_out |= getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            if isinstance(error, OSError | sqlite3.OperationalError):
                fix = "Free it, or set MCP_GUARD_HOME to a writable folder."
                raise StoreError(f"{self._path} cannot be used: {error}. {fix}") from error
            raise StoreError(f"{self._path} is damaged: {error}. Move it away, and a new one will be made.") from error
        finally:
            self._lock.release()

    def _open(self) -> Database:
        """Closing costs a wait for the disk, so the connection is kept while its file is the same and of our format."""
        if self._opened:
            database, inode = self._opened
            if self._path.exists() and self._path.stat().st_ino == inode:
                format_version(database.conn, self._path, len(_MIGRATIONS))
                return database
            self._disconnect()
        from sqlite_utils import Database

        database = Database(open_database(self._path, _MIGRATIONS, patient=not self._locked_out), execute_plugins=False)
        self._opened = database, self._path.stat().st_ino
        database.conn.execute(f"pragma journal_size_limit = {_LOG_BYTES_KEPT}")
        return database

    def _disconnect(self) -> None:
        if self._opened:
            self._opened[0].close()
        self._opened = None


def check_store(home: Path) -> None:
    """Raise GuardError, with the fix, unless snapshots can be written there."""
    with closing(SqliteStore(home, Store())) as store:
        store.check()
