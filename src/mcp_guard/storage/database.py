"""One way to talk to SQLite and to PostgreSQL, for the stores whose SQL is the same in both."""

from __future__ import annotations

import sqlite3
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mcp_guard.core.model import GuardError
from mcp_guard.storage.sqlite.database import open_database, transaction

Parameters = Mapping[str, Any]
Execute = Callable[[str, Parameters], list[tuple[Any, ...]]]
"""Runs one statement, whose parameters are written `:name`, and returns its rows."""


class StoreError(GuardError):
    pass


@dataclass(frozen=True)
class Schema:
    """A store's tables. Its format version is the number of migrations that it has had."""

    name: str
    migrations: Sequence[Sequence[str]]
    """In SQLite's types. For PostgreSQL, `blob`, `real` and `integer` are replaced."""


class Database(ABC):
    """Its methods block, may be called from any thread, and raise StoreError."""

    @property
    def exists(self) -> bool:
        """False if it is certainly empty, so that to read it would only create it."""
        return True

    @abstractmethod
    def connection(self, lock: str | None = None) -> AbstractContextManager[Execute]:
        """With `lock`, the block is one transaction, and no other with that lock runs beside it."""

    def execute(self, statement: str, parameters: Parameters | None = None) -> list[tuple[Any, ...]]:
        with self.connection() as execute:
            return execute(statement, parameters or {})


class SqliteDatabase(Database):
    def __init__(self, schema: Schema, home: Path) -> None:
        self.path, self._schema = home / f"{schema.name}.db", schema
        self._threads = threading.local()

    @property
    def exists(self) -> bool:
        return self.path.exists()

    @contextmanager
    def connection(self, lock: str | None = None) -> Iterator[Execute]:
        try:
            opened = self._opened()
            with nullcontext() if lock is None else transaction(opened):
                yield lambda statement, parameters: opened.execute(statement, parameters).fetchall()
        except (OSError, sqlite3.Error) as error:
            self._threads.held = None
            raise StoreError(f"{self.path} cannot be used: {error}.") from None

    def _opened(self) -> sqlite3.Connection:
        """Each thread has its own, so that a reader never waits for a writer. It lasts while the file is the same."""
        held: _Held | None = getattr(self._threads, "held", None)
        if not (held and self.path.exists() and self.path.stat().st_ino == held.inode):
            held = self._threads.held = _Held(
                open_database(self.path, self._schema.migrations), self.path.stat().st_ino
            )
            weakref.finalize(held, held.connection.close)
        return held.connection


@dataclass
class _Held:
    connection: sqlite3.Connection
    inode: int


def database_for(schema: Schema, home: Path, url: str | None) -> Database:
    """`url` is `store.url`."""
    if url is None:
        return SqliteDatabase(schema, home)
    require_postgres()
    from mcp_guard.storage.postgres.database import PostgresDatabase

    return PostgresDatabase(schema, url)


def require_postgres() -> None:
    if not find_spec("psycopg_pool"):
        raise StoreError("`store.url` needs the extra `team`. Install mcp-guard again with it.")
