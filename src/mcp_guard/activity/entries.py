"""The audit log's rows, picked and put in the form that commands print."""

from __future__ import annotations

import json
import sqlite3
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial

from mcp_guard.core.model import Json
from mcp_guard.guards.names import matches
from mcp_guard.storage.sqlite.journal import COLUMNS, Event


@dataclass(frozen=True)
class Filter:
    tool: str = "*"
    since: float = 0
    outcomes: tuple[str, ...] = ()
    flagged: bool = False
    """Only calls in which a guard saw something."""


def newest_id(journal: sqlite3.Connection) -> int:
    return int(journal.execute("select coalesce(max(id), 0) from events").fetchone()[0])


def calls(journal: sqlite3.Connection, wanted: Filter, ids: range, limit: int | None = None) -> list[Json]:
    """The newest `limit` calls among some rows, oldest first."""
    journal.create_function("wanted_tool", 1, cache(partial(matches, wanted.tool)))
    rows = journal.execute(
        f"""select {COLUMNS} from events
        where id >= ? and id < ? and kind = 'call' and +time >= ?
            and (? or outcome in ({", ".join("?" * len(wanted.outcomes))}))
            and (? or secrets is not null or findings is not null) and wanted_tool(tool)
        order by id desc limit coalesce(?, -1)""",
        [ids.start, ids.stop, wanted.since, not wanted.outcomes, *wanted.outcomes, not wanted.flagged, limit],
    )
    return [_entry(Event(*row)) for row in reversed(rows.fetchall())]


def latest_run(journal: sqlite3.Connection) -> int:
    """The run that was last at work, or 0. Merely listing the tools is no work."""
    row = journal.execute("select run from events where kind != 'list' order by time desc limit 1").fetchone()
    return int(row[0]) if row else 0


def steps_of(journal: sqlite3.Connection, run: int, since: float) -> list[Json]:
    """A run's searches, calls and reads, in order."""
    rows = journal.execute(
        f"select {COLUMNS} from events where run = ? and time >= ? and kind != 'list' order by time", [run, since]
    )
    return [_entry(Event(*row)) for row in rows]


def local_time(time: float) -> str:
    return datetime.fromtimestamp(time).astimezone().isoformat(timespec="milliseconds")


def _entry(event: Event) -> Json:
    return {
        "time": local_time(event.time),
        "kind": event.kind,
        "tool": event.tool or None,
        "decision": event.decision,
        "outcome": event.outcome,
        "mode": event.mode or None,
        "ms": round(event.seconds * 1000, 2),
        "bytes_in": event.bytes_in,
        "bytes_out": event.bytes_out,
        "tokens_in": event.tokens_in,
        "tokens_out": event.tokens_out,
        "tokens_projected": event.tokens_projected if event.mode == "shadow" else None,
        "cut": bool(event.cut),
        "secrets": json.loads(event.secrets or "{}"),
        "findings": json.loads(event.findings or "[]"),
    }
