"""What each server printed, and what became of it, for `logs` and `status`. All gateways share the file."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from mcp_guard.core.model import GuardError
from mcp_guard.storage.sqlite.database import open_database, transaction

FILE_NAME = "logs.db"
BYTES_KEPT = 256_000
"""Of each server's newest lines."""

State = Literal["running", "stopped", "failed", "needs login"]

_KEPT_SECONDS = 30 * 86400
_ROW_BYTES = 50
_MIGRATIONS = [
    [
        "create table lines (id integer primary key autoincrement, server text, time real, source text, text text)",
        "create index lines_by_server on lines (server, id)",
        "create table states (entry text, pid integer, state text, time real, primary key (entry, pid))",
        "create table errors (server text primary key, time real, text text)",
    ]
]


class Line(NamedTuple):
    time: float
    source: Literal["server", "gateway"]
    text: str


class Report(NamedTuple):
    """What one gateway last knew of a server."""

    state: State
    time: float
    pid: int


class ServerLog:
    """The methods block, and raise GuardError. An `entry` is a `ServerSpec.fingerprint`."""

    def __init__(self, home: Path) -> None:
        self._path = home / FILE_NAME

    def write(self, server: str, entry: str, lines: Sequence[Line], state: State | None, error: Line | None) -> None:
        server, now = _storable(server), time.time()
        with self._database() as database, transaction(database):
            rows = [(server, line.time, line.source, _storable(line.text)) for line in lines]
            database.executemany("insert into lines values (null, ?, ?, ?, ?)", rows)
            database.execute(
                f"""delete from lines where server = :server and id <= (select max(id) from (
                    select id, sum(length(cast(text as blob)) + {_ROW_BYTES}) over (order by id desc) as bytes
                    from lines where server = :server) where bytes > {BYTES_KEPT})""",
                {"server": server},
            )
            if error:
                database.execute("replace into errors values (?, ?, ?)", [server, error.time, _storable(error.text)])
            if state:
                database.execute("delete from states where entry = ? and state != 'running'", [entry])
                database.execute("replace into states values (?, ?, ?, ?)", [entry, os.getpid(), state, now])
                for table in ("lines", "states", "errors"):
                    database.execute(f"delete from {table} where time < ?", [now - _KEPT_SECONDS])

    def lines(self, server: str, after: int = 0) -> dict[int, Line]:
        """By their ids, which only rise."""
        query = "select id, time, source, text from lines where server = ? and id > ? order by id"
        return {number: Line(*row) for number, *row in self._rows(query, _storable(server), after)}

    def reports(self, entry: str) -> list[Report]:
        """The newest first."""
        rows = self._rows("select state, time, pid from states where entry = ? order by time desc", entry)
        return [Report(*row) for row in rows]

    def last_error(self, server: str) -> Line | None:
        rows = self._rows("select time, 'gateway', text from errors where server = ?", _storable(server))
        return Line(*rows[0]) if rows else None

    def _rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        if not os.path.exists(self._path):  # noqa: PTH110 - never raises
            return []
        with self._database() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(open_database(self._path, _MIGRATIONS)) as database:
                yield database
        except (OSError, sqlite3.Error) as error:
            raise GuardError(f"{self._path} cannot be used: {error}. If it is damaged, remove it.") from None


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
