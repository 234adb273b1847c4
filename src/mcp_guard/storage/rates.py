"""When each user's latest calls ran, for the rate limits that replicas share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mcp_guard.storage.database import Execute, Schema, database_for

_SCHEMA = Schema(
    "rates",
    [
        [
            "create table call_times (owner text not null, counter text not null, at real not null)",
            "create index call_times_by_counter on call_times (owner, counter, at)",
        ]
    ],
)
_OF_COUNTER = "from call_times where owner = :owner and counter = :counter"


class StoredTimes:
    def __init__(self, execute: Execute, owner: str) -> None:
        self._execute, self._owner = execute, owner

    def nth_latest(self, counter: str, n: int) -> float | None:
        query = f"select at {_OF_COUNTER} order by at desc limit 1 offset :skipped"
        return next(
            (at for (at,) in self._execute(query, {"owner": self._owner, "counter": counter, "skipped": n - 1})), None
        )

    def add(self, counter: str, now: float, seconds: float) -> None:
        own = {"owner": self._owner, "counter": counter, "now": now, "oldest": now - seconds}
        self._execute(f"delete {_OF_COUNTER} and at <= :oldest", own)
        self._execute("insert into call_times values (:owner, :counter, :now)", own)


class RateStore:
    def __init__(self, home: Path, url: str | None) -> None:
        self._database = database_for(_SCHEMA, home, url)

    @contextmanager
    def times_of(self, owner: str) -> Iterator[StoredTimes]:
        """No other replica reads or adds to them during the block. It blocks, and raises GuardError."""
        with self._database.connection(lock=owner) as execute:
            yield StoredTimes(execute, owner)
