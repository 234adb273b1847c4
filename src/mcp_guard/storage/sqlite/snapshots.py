"""The snapshots in a SQLite file."""

from __future__ import annotations

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mcp_guard.config.model import Store
from mcp_guard.storage.database import StoreError
from mcp_guard.storage.snapshots import TINY, Key, SnapshotStore, body_of
from mcp_guard.storage.sqlite.database import LOCK_WAIT_SECONDS, format_version, open_database, transaction

FILE_NAME = "snapshots.db"

_LOG_BYTES_KEPT = 4 * 2**20
_MOVED_AT_ONCE = 16 * 2**20
_REFUSE = "begin select raise(abort, 'a snapshot cannot be changed'); end"
_MIGRATIONS = [
    ["create table snapshots (ref text not null unique, tool text, created real, size integer, body blob)"],
    [
        # Its rows are encrypted and moved a few at a time, so that a kill or another gateway loses none.
        "alter table snapshots rename to clear_snapshots",
        "drop trigger if exists no_update",
        "drop trigger if exists no_replace",
        """create table snapshots (
            digest blob not null unique,  -- of the reference
            owner text not null,          -- the user, on a team's gateway
            expires real not null,        -- seconds since 1970
            size integer not null,        -- of the body
            body blob not null            -- encrypted: the tool as JSON, a line end, and the result's JSON in zlib
        )""",
        "create index snapshots_by_expiry on snapshots (expires, size)",
        "create index snapshots_by_owner on snapshots (owner, expires, size)",
        f"create trigger no_update before update on snapshots {_REFUSE}",
        f"""create trigger no_replace before insert on snapshots
            when exists (select 1 from snapshots where digest = new.digest or rowid = new.rowid) {_REFUSE}""",
    ],
]
_INSERT = "insert into snapshots values (?, ?, ?, ?, ?)"
_GIVE_SPACE_BACK = "pragma incremental_vacuum; pragma wal_checkpoint(truncate)"


class SqliteStore(SnapshotStore):
    """One file, shared by every gateway on the state folder."""

    def __init__(self, home: Path, limits: Store, clock: Callable[[], float] = time.time) -> None:
        super().__init__(limits, clock)
        self._path = home / FILE_NAME
        self._lock = threading.Lock()
        self._opened: tuple[sqlite3.Connection, int] | None = None
        """With the file's inode."""
        self._locked_out = False
        """Whether a wait for the file's lock was in vain. No later call waits, until a write has gone through."""

    def delete_expired(self) -> None:
        if self._path.exists():
            with self._database() as database:
                expired = database.execute("select 1 from snapshots where expires <= ? limit 1", [self._clock()])
                if expired.fetchall() and self._delete_expired(database):
                    database.executescript(_GIVE_SPACE_BACK)

    def check(self) -> None:
        with self._database() as database, transaction(database):
            if (verdict := database.execute("pragma quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _insert(self, digest: bytes, owner: str, expires: float, body: bytes) -> None:
        with self._database() as database:
            with transaction(database):
                removed = self._delete_expired(database)
                removed += _trim(database, self.share_of(owner) - len(body), owner) if owner else 0
                removed += _trim(database, self.limits.max_size - len(body))
                database.execute(_INSERT, [digest, owner, expires, len(body), body])
            if removed:
                database.executescript("pragma incremental_vacuum; pragma wal_checkpoint")
            if self._locked_out:
                self._locked_out = False
                self._disconnect()

    def _select(self, digest: bytes) -> bytes | None:
        return self._first("select body from snapshots where digest = ? and expires > ?", digest)

    def _exists(self, digest: bytes) -> bool:
        return bool(self._first("select digest from snapshots where digest = ? and expires > ?", digest))

    def _delete(self, digest: bytes) -> bytes | None:
        return self._first("delete from snapshots where digest = ? returning iif(expires > ?, body, null)", digest)

    def _first(self, query: str, digest: bytes) -> bytes | None:
        if not self._path.exists():
            return None
        with self._database() as database:
            return next((value for (value,) in database.execute(query, [digest, self._clock()]).fetchall()), None)

    def _delete_expired(self, database: sqlite3.Connection) -> int:
        return database.execute("delete from snapshots where expires <= ?", [self._clock()]).rowcount

    def _encrypt_format_1(self, database: sqlite3.Connection) -> None:
        """Until no row is left in the clear, also in the file's free pages and its log."""

        def is_unfinished() -> bool:
            return bool(database.execute("select 1 from sqlite_master where name = 'clear_snapshots'").fetchall())

        if not is_unfinished():
            return
        database.execute("pragma secure_delete = on")
        while is_unfinished():
            with transaction(database):
                if is_unfinished():  # another gateway may have finished meanwhile
                    self._encrypt_some(database)
        database.execute("pragma secure_delete = fast")
        database.executescript(_GIVE_SPACE_BACK)

    def _encrypt_some(self, database: sqlite3.Connection) -> None:
        from sqlite_utils import Database

        clear, moved = Database(database, execute_plugins=False).table("clear_snapshots"), 0
        while moved < _MOVED_AT_ONCE:
            if not (rows := list(clear.rows_where(select="rowid, *", limit=1))):
                database.execute("drop table clear_snapshots")
                return
            row, key = rows[0], Key(rows[0]["ref"])
            body = body_of(key, row["tool"].encode(), row["body"])
            database.execute(_INSERT, [key.digest, "", row["created"] + self.limits.ttl, len(body), body])
            database.execute("delete from clear_snapshots where rowid = ?", [row["rowid"]])
            moved += len(body)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """One thread at a time. After any failure the file is opened afresh."""
        if not self._lock.acquire(timeout=2 * LOCK_WAIT_SECONDS):
            raise StoreError(f"{self._path} is busy")
        try:
            yield self._open()
        # A damaged file may hold anything, in its rows and in the names of its columns.
        except (OSError, sqlite3.Error, AttributeError, KeyError, TypeError, ValueError) as error:
            self._disconnect()
            code = getattr(error, "sqlite_errorcode", None)
            self._locked_out |= code == sqlite3.SQLITE_BUSY
            if isinstance(error, OSError | sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
                fix = "Free it, or set MCP_GUARD_HOME to a writable folder."
                raise StoreError(f"{self._path} cannot be used: {error}. {fix}") from error
            raise StoreError(f"{self._path} is damaged: {error}. Move it away, and a new one will be made.") from error
        finally:
            self._lock.release()

    def _open(self) -> sqlite3.Connection:
        """Closing costs a wait for the disk, so the connection is kept while its file is the same and of our format."""
        if self._opened:
            database, inode = self._opened
            if self._path.exists() and self._path.stat().st_ino == inode:
                format_version(database, self._path, len(_MIGRATIONS))
                return database
            self._disconnect()
        database = open_database(self._path, _MIGRATIONS, patient=not self._locked_out)
        self._opened = database, self._path.stat().st_ino
        database.execute(f"pragma journal_size_limit = {_LOG_BYTES_KEPT}")
        self._encrypt_format_1(database)
        return database

    def _disconnect(self) -> None:
        if self._opened:
            self._opened[0].close()
        self._opened = None


def _trim(database: sqlite3.Connection, most: int, owner: str | None = None) -> int:
    """Delete those that would expire first, until the rest take at most so many bytes. Returns how many went."""
    rows, whose, removed = "snapshots" if owner is None else "snapshots where owner = :owner", {"owner": owner}, 0
    excess = database.execute(f"select total(size) from {rows}", whose).fetchone()[0] - most
    in_turn = f"select rowid, size from {rows} order by size < {TINY}, expires"
    for rowid, size in database.execute(in_turn, whose).fetchall() if excess > 0 else ():
        if excess <= 0:
            break
        removed += database.execute("delete from snapshots where rowid = ?", [rowid]).rowcount
        excess -= size
    return removed


def check_store(home: Path) -> None:
    """Raise GuardError, with the fix, unless snapshots can be written there."""
    with closing(SqliteStore(home, Store())) as store:
        store.check()
