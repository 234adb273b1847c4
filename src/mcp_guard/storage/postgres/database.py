"""Connections to PostgreSQL, and migrations that are safe when two replicas start at once."""

from __future__ import annotations

import atexit
import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from typing import Any

import psycopg
from psycopg_pool import ConnectionPool, PoolTimeout

from mcp_guard.config.servers import expanded
from mcp_guard.storage.database import Database, Execute, Parameters, Schema, StoreError

_MOST_CONNECTIONS = 12
_WAIT_SECONDS = 2
_TYPES = {"blob": "bytea", "real": "double precision", "integer": "bigint"}
_LOCK = "select pg_advisory_xact_lock(hashtextextended(:lock, 0))"


class _Server:
    """One for each URL in a process."""

    def __init__(self, url: str) -> None:
        self.is_down = False
        """Callers are then refused at once, so that they do not pile up."""
        try:
            psycopg.conninfo.conninfo_to_dict(url := expanded(url, os.environ))
        except psycopg.Error:  # its message may quote the password
            raise StoreError("`store.url` is malformed. In a password, write % as %25 and @ as %40.") from None
        self.pool = ConnectionPool(
            url,
            min_size=1,
            max_size=_MOST_CONNECTIONS,
            timeout=_WAIT_SECONDS,
            reconnect_timeout=_WAIT_SECONDS,  # then the next caller starts anew, with no long back-off
            check=ConnectionPool.check_connection,
            kwargs={"autocommit": True, "connect_timeout": _WAIT_SECONDS, "tcp_user_timeout": 10_000},
            configure=_limit_waits,
            open=True,
        )
        atexit.register(self.pool.close, _WAIT_SECONDS)

    def watch(self) -> None:
        """Count as down until a connection can be had again."""
        if not self.is_down:
            self.is_down = True
            threading.Thread(target=self._await_return, daemon=True).start()

    def _await_return(self) -> None:
        while self.is_down and not self.pool.closed:
            with suppress(psycopg.Error), self.pool.connection():
                self.is_down = False


_server = cache(_Server)
logging.getLogger("psycopg.pool").disabled = True  # it quotes parts of the URL


def _limit_waits(connection: psycopg.Connection[Any]) -> None:
    """A replica that froze while it held a lock must not keep the others' results from going out."""
    connection.execute("set lock_timeout = '10s'; set idle_in_transaction_session_timeout = '60s'")


class PostgresDatabase(Database):
    def __init__(self, schema: Schema, url: str) -> None:
        self._schema, self._url, self._is_migrated = schema, url, False

    @contextmanager
    def connection(self, lock: str | None = None) -> Iterator[Execute]:
        with self.raw_connection() as connection:
            if lock is None:
                yield partial(_execute, connection)
                return
            with connection.transaction():
                _execute(connection, _LOCK, {"lock": f"{self._schema.name} {lock}"})
                yield partial(_execute, connection)

    @contextmanager
    def raw_connection(self) -> Iterator[psycopg.Connection[Any]]:
        server = _server(self._url)
        if server.is_down:
            raise StoreError("The database of `store.url` cannot be reached.")
        try:
            with server.pool.connection() as connection:
                if not self._is_migrated:
                    self._migrate(connection)
                yield connection
        except PoolTimeout:
            server.watch()
            raise StoreError("The database of `store.url` cannot be reached.") from None
        except psycopg.Error as error:
            # The type only: the message may quote a row.
            raise StoreError(f"The database of `store.url` failed ({type(error).__name__}).") from None

    def _migrate(self, connection: psycopg.Connection[Any]) -> None:
        name, migrations = self._schema.name, self._schema.migrations
        with connection.transaction():
            _execute(connection, _LOCK, {"lock": "formats"})
            connection.execute("create table if not exists formats (store text primary key, version integer not null)")
            [(found,)] = _execute(connection, "select version from formats where store = :name", {"name": name}) or [
                (0,)
            ]
            if found > len(migrations):
                raise StoreError(
                    f"The store {name} has format {found}, which this mcp-guard does not know. Upgrade it."
                )
            for statement in (statement for migration in migrations[found:] for statement in migration):
                connection.execute(
                    re.sub(r"\b(?:blob|real|integer)\b", lambda word: _TYPES[word[0]], statement).encode()
                )
            upsert = "insert into formats values (:name, :version) on conflict (store) do update set version = :version"
            _execute(connection, upsert, {"name": name, "version": len(migrations)})
        self._is_migrated = True


def _execute(connection: psycopg.Connection[Any], statement: str, parameters: Parameters) -> list[tuple[Any, ...]]:
    cursor = connection.execute(_with_placeholders(statement), parameters, binary=True)
    return cursor.fetchall() if cursor.description else []


@lru_cache(maxsize=256)
def _with_placeholders(statement: str) -> bytes:
    return re.sub(r"(?<![:\w]):(\w+)", r"%(\1)s", statement.replace("%", "%%")).encode()
