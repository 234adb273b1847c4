"""The audit log: one row an event, with sizes and no content, in a SQLite file that all gateways share."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from mcp_guard.core.model import GuardError
from mcp_guard.storage.sqlite.database import open_database, transaction

FILE_NAME = "activity.db"


class Event(NamedTuple):
    """A row of the table `events`. *In* is what came from a server, and *out* what went to the host."""

    time: float
    run: int
    """When the gateway started, in microseconds."""
    kind: Literal["call", "find", "read", "list"]
    tool: str = ""
    decision: str = "allow"
    outcome: str = "ok"
    mode: str = ""
    seconds: float = 0
    bytes_in: int = 0
    bytes_out: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    tokens_projected: int = 0
    """What would have gone out in active mode. Only shadow mode makes it differ from `tokens_out`."""
    cut: bool = False
    follows: int = 0
    """The earlier events that this is the first to follow up: searches for a call, a cut result for a read."""
    secrets: str | None = None
    """A JSON object of counts by kind."""
    findings: str | None = None
    """A JSON list."""


# `hours` repeats the sums of `events` hour by hour, so that statistics need not read every row.
_MIGRATIONS = [
    [
        """create table events (
            id integer primary key, time real, run integer, kind text, tool text, decision text, outcome text,
            mode text, seconds real, bytes_in integer, bytes_out integer, tokens_in integer, tokens_out integer,
            tokens_projected integer, cut integer, follows integer, secrets text, findings text)""",
        "create index events_by_time on events (time)",
        "create index events_with_secrets on events (time, run, tool, secrets) where secrets is not null",
        "create index cuts on events (tool, time) where cut",
        "create index listings on events (time) where kind = 'list'",
        """create view terms as select
            time, cast(time / 3600 as integer) * 3600 as hour, kind, tool, mode, 1 as count,
            outcome in ('error', 'unknown') as failed, outcome = 'refused' as refused, seconds, seconds as slowest,
            tokens_in, tokens_out, tokens_projected, cut, follows, id, run from events""",
        """create table hours (
            hour integer, kind text, tool text, mode text, count integer, failed integer, refused integer,
            seconds real, slowest real, tokens_in integer, tokens_out integer, tokens_projected integer,
            cut integer, follows integer, primary key (hour, kind, tool, mode)) without rowid""",
        """create trigger sum_up after insert on events begin
            insert into hours select
                hour, kind, tool, mode, count, failed, refused, seconds, slowest,
                tokens_in, tokens_out, tokens_projected, cut, follows from terms where id = new.id
            on conflict (hour, kind, tool, mode) do update set
                count = count + 1, failed = failed + excluded.failed, refused = refused + excluded.refused,
                seconds = seconds + excluded.seconds, slowest = max(slowest, excluded.slowest),
                tokens_in = tokens_in + excluded.tokens_in, tokens_out = tokens_out + excluded.tokens_out,
                tokens_projected = tokens_projected + excluded.tokens_projected,
                cut = cut + excluded.cut, follows = follows + excluded.follows;
        end""",
    ]
]
COLUMNS = ", ".join(Event._fields)
TERMS = (
    "count", "failed", "refused", "seconds", "slowest", "tokens_in", "tokens_out", "tokens_projected", "cut", "follows"
)  # fmt: skip
SUMS = ", ".join(f"max({term})" if term == "slowest" else f"sum({term})" for term in TERMS)
_INSERT = f"insert into events ({COLUMNS}) values ({', '.join('?' * len(Event._fields))})"


def open_journal(home: Path) -> sqlite3.Connection:
    return open_database(home / FILE_NAME, _MIGRATIONS)


@contextmanager
def reading(home: Path) -> Iterator[sqlite3.Connection]:
    """The journal, with its faults put in a user's terms."""
    try:
        with closing(open_journal(home)) as journal:
            yield journal
    except sqlite3.Error as error:
        raise GuardError(
            f"{home / FILE_NAME} cannot be read: {error}. If it is damaged, remove it to start a new log."
        ) from None


def append(journal: sqlite3.Connection, events: Sequence[Event], max_size: int) -> None:
    """Add events, and drop the oldest ones if the file has outgrown `max_size`."""
    with transaction(journal):
        journal.executemany(_INSERT, events)
        dropped = False
        while _size(journal) > max_size and _drop_oldest_tenth(journal):
            dropped = True
    if dropped:
        journal.executescript("pragma incremental_vacuum; pragma wal_checkpoint(truncate)")


def _size(journal: sqlite3.Connection) -> int:
    pages, free, page_size = (
        int(journal.execute(f"pragma {name}").fetchone()[0]) for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * page_size


def _drop_oldest_tenth(journal: sqlite3.Connection) -> bool:
    """The newest row always stays, so that ids keep rising for whoever follows the log."""
    first, last = journal.execute("select (select min(id) from events), (select max(id) from events)").fetchone()
    if first == last:
        return False
    through = [first + (last - first) // 10]
    [hour] = journal.execute("select max(hour) from terms where id <= ?", through).fetchone()
    journal.execute("delete from events where id <= ?", through)
    journal.execute("delete from hours where hour <= ?", [hour])
    journal.execute(
        f"insert into hours select hour, kind, tool, mode, {SUMS} from terms where time < ? group by 1, 2, 3, 4",
        [hour + 3600],
    )
    return True
