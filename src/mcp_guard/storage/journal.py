"""The audit log: one row an event, with sizes and no content. All gateways on a state folder or a database share it.

Ids rise by one in the order of commits. Each full block of ids is also kept as sums, so that statistics read single
events only at the two ends of a period.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic_core import to_json

from mcp_guard.storage.database import Execute, Schema, SqliteDatabase, StoreError, database_for

FILE_NAME = "activity.db"
BLOCK = 25_000
_LABEL_LENGTH = 200
_BLOCKS_AT_ONCE = 2
"""A log that was migrated has no sums. It gains them a few at a time, so that no writer holds the lock for long."""
_POSTGRES_ROW_BYTES = 380
"""With indexes and sums. PostgreSQL reuses the room of deleted rows, but its files do not shrink to show it."""


class Event(NamedTuple):
    """A row of the table `events`. *In* is what came from a server, and *out* what went on to the model."""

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
    cut: int = 0
    """1 for a call whose result was cut, and for a read that only this cut made necessary."""
    follows: int = 0
    """The earlier events that this is the first to follow up: searches for a call, a cut result for a read."""
    secrets: str | None = None
    """A JSON object of counts by kind."""
    findings: str | None = None
    """A JSON list."""
    user_name: str = ""
    host: str = ""
    scripted: int = 0
    """1 for a script, and for each call in it."""
    tokens_over: int = 0
    """The part of `tokens_in` that the host would have kept from the model, even without the gateway."""
    typed: int = 0
    """The tokens that the model wrote for this."""
    typed_direct: int = 0
    """Those that it would have written without the gateway."""


@dataclass(frozen=True)
class Scope:
    """Which events count."""

    since: float = 0
    user: str | None = None
    run: int | None = None

    @property
    def condition(self) -> str:
        """For the parameters `vars(self)`."""
        return f"time >= :since and {self.of_user}" + " and run = :run" * (self.run is not None)

    @property
    def of_user(self) -> str:
        return "true" if self.user is None else "user_name = :user"


@dataclass(frozen=True)
class Filter:
    """Which calls are listed."""

    scope: Scope = Scope()
    is_wanted: Callable[[str], bool] | None = None
    """Asked about each tool."""
    outcomes: tuple[str, ...] = ()
    flagged: bool = False
    """Only calls in which a guard saw something."""


@dataclass(frozen=True)
class _Sums:
    """A table of sums for each block. Each column is given with the expression that an event has for it."""

    table: str
    keys: Mapping[str, str]
    terms: Mapping[str, str]

    @property
    def of_events(self) -> str:
        return ", ".join(f"{expression} as {name}" for name, expression in {**self.keys, **self.terms}.items())

    def grouped(self, rows: str, keys: Sequence[str]) -> str:
        kinds = {"slowest": "max({})", "seconds": "sum({})"}
        totals = (kinds.get(term, "cast(sum({}) as bigint)").format(term) for term in self.terms)
        return f"select {', '.join([*keys, *totals])} from ({rows}) as summed group by {', '.join(keys)}"


def _count_if(condition: str) -> str:
    return f"case when {condition} then 1 else 0 end"


_WAY = "case when scripted = 1 then 'script' when mode = 'shadow' then 'shadow' else '' end"
_TOKENS_OUT = "case when scripted = 0 and mode = 'shadow' then tokens_projected else tokens_out end"
_BY_TOOL = _Sums(
    "tool_sums",
    {"user_name": "user_name", "kind": "kind", "tool": "tool", "way": _WAY},
    {
        "count": "1",
        "failed": _count_if("outcome in ('error', 'unknown')"),
        "refused": _count_if("outcome = 'refused'"),
        "over_limit": _count_if("tokens_over > 0"),
        "slowest": "seconds",
        "tokens_out": _TOKENS_OUT,
        **{name: name for name in ("seconds", "tokens_in", "tokens_over", "typed", "typed_direct", "cut", "follows")},
    },
)
_BY_HOUR = _Sums(
    "hour_sums",
    {"user_name": "user_name", "start": "cast(time as bigint) / 3600 * 3600", "way": _WAY},
    {"fewer_read": f"tokens_in - tokens_over - {_TOKENS_OUT}", "fewer_typed": "typed_direct - typed"},
)
_BY_MINUTE = _Sums("", {**_BY_HOUR.keys, "start": "cast(time as bigint) / 60 * 60"}, _BY_HOUR.terms)

_FORMAT_1 = [
    """create table events (
        id integer primary key, time real, run integer, kind text, tool text, decision text, outcome text,
        mode text, seconds real, bytes_in integer, bytes_out integer, tokens_in integer, tokens_out integer,
        tokens_projected integer, cut integer, follows integer, secrets text, findings text)""",
    "create index events_by_time on events (time)",
    "create index events_with_secrets on events (time, run, tool, secrets) where secrets is not null",
    "create index listings on events (time) where kind = 'list'",
]
# Files of format 1 also have sums by the hour, which only repeat their events.
_DROP_OLD_SUMS = [
    f"drop {what}" for what in ("trigger if exists sum_up", "view if exists terms", "table if exists hours")
]
_FORMAT_2 = [
    *(f"alter table events add column {name} text not null default ''" for name in ("user_name", "host")),
    *(
        f"alter table events add column {name} integer not null default 0"
        for name in ("scripted", "tokens_over", "typed", "typed_direct")
    ),
    "drop index if exists cuts",
    "create index cuts on events (tool, time) where cut = 1",
    "create table blocks (block integer primary key, earliest real, latest real)",
]
_SUM_TABLES = [
    """create table tool_sums (
        block integer, user_name text, kind text, tool text, way text, count integer, failed integer, refused integer,
        over_limit integer, slowest real, tokens_out integer, seconds real, tokens_in integer, tokens_over integer,
        typed integer, typed_direct integer, cut integer, follows integer,
        primary key (user_name, kind, tool, way, block))""",
    """create table hour_sums (
        block integer, user_name text, start integer, way text, fewer_read integer, fewer_typed integer,
        primary key (start, way, user_name, block))""",
]
# Without a rowid, SQLite keeps the sums in the order in which they are grouped, and need not sort them.
_SQLITE = Schema(
    "activity", [_FORMAT_1, [*_DROP_OLD_SUMS, *_FORMAT_2, *(f"{each} without rowid" for each in _SUM_TABLES)]]
)
_POSTGRES = Schema("activity", [_FORMAT_1, _FORMAT_2 + _SUM_TABLES])

_COLUMNS = ", ".join(Event._fields)
_TEXTS = ("kind", "tool", "decision", "outcome", "mode", "secrets", "findings", "user_name", "host")
_TYPES = [
    "bigint",
    *("text" if name in _TEXTS else "float8" if name in ("time", "seconds") else "bigint" for name in Event._fields),
]


class Journal:
    """Its methods block, and raise GuardError."""

    def __init__(self, home: Path, url: str | None) -> None:
        self._database = database_for(_POSTGRES if url else _SQLITE, home, url)
        self._file = self._database.path if isinstance(self._database, SqliteDatabase) else None

    @property
    def exists(self) -> bool:
        """Any other method would create it."""
        return self._file is None or self._file.exists()

    def append(self, events: Sequence[Event], max_size: int, *, again: bool = False) -> None:
        """Add events of one run, and drop the oldest ones if the log has outgrown `max_size`.

        `again` is for a second try: a connection may break after its commit, so the first may have worked.
        """
        with self._database.connection("append") as execute:
            if again:
                scope = Scope(min(event.time for event in events) - 1, run=events[0].run)
                found = execute(f"select time from events where {scope.condition}", vars(scope))
                stored = {round(time, 6) for [time] in found}
                events = [event for event in events if round(event.time, 6) not in stored]
            rows = [(number, *event) for number, event in enumerate(events, _ids(execute).stop)]
            # One statement for all, so that the database does the work of each row, and not Python.
            execute(
                f"insert into events (id, {_COLUMNS}) {self._json_rows('rows', _TYPES)}",
                {"rows": to_json(rows).decode()},
            )
            has_dropped = False
            while self._size(execute) > max_size and _drop_oldest_tenth(execute):
                has_dropped = True
            _sum_up(execute)
            for _ in range(execute("pragma freelist_count", {})[0][0] if has_dropped and self._file else 0):
                execute("pragma incremental_vacuum", {})  # run like this, it gives back one page
        if has_dropped and self._file:
            self._database.execute("pragma wal_checkpoint(truncate)")

    def ids(self) -> range:
        with self._reading() as execute:
            return _ids(execute)

    def calls(self, wanted: Filter, ids: range, limit: int | None = None) -> list[Event]:
        """The newest `limit` calls among some ids, oldest first."""
        conditions = ["id >= :first and id < :end and kind = 'call'", wanted.scope.condition]
        parameters = vars(wanted.scope) | {
            "first": ids.start,
            "end": ids.stop,
            "limit": 2**62 if limit is None else limit,
        }
        lists = {"outcome": list(wanted.outcomes)} if wanted.outcomes else {}
        with self._reading() as execute:
            if wanted.is_wanted:
                summed = _blocks_since(execute, 0)[1]
                tools = execute(
                    f"""select tool from tool_sums where block >= {ids.start // BLOCK} union
                    select tool from events where id >= {max(ids.start, summed.stop * BLOCK)}""",
                    {},
                )
                lists["tool"] = [tool for [tool] in tools if wanted.is_wanted(tool)]
            for column, values in lists.items():
                conditions.append(f"{column} in ({self._json_rows(column, ['text'])})")
                parameters[column] = json.dumps([[value] for value in values])
            conditions += ["(secrets is not null or findings is not null)"] * wanted.flagged
            statement = f"select {_COLUMNS} from events where {' and '.join(conditions)} order by id desc limit :limit"
            return [Event(*row) for row in reversed(execute(statement, parameters))]

    def steps(self, scope: Scope) -> list[Event]:
        """The searches, calls and reads, in order."""
        return self._events("kind != 'list'", scope, "time, id")

    def latest_step(self, scope: Scope) -> Event | None:
        return next(iter(self._events("kind != 'list'", scope, "time desc limit 1")), None)

    def latest_listing(self, scope: Scope) -> Event | None:
        return next(iter(self._events("kind = 'list'", scope, "time desc limit 1")), None)

    def latest_cuts(self, scope: Scope, tool: str, limit: int) -> list[Event]:
        """A tool's cut results, and the reads that they caused, newest first."""
        return self._events("cut = 1 and tool = :tool", scope, "time desc limit :limit", tool=tool, limit=limit)

    def secrets(self, scope: Scope) -> dict[str, dict[str, int]]:
        """How many were seen, by tool and kind."""
        seen: dict[str, Counter[str]] = {}
        statement = f"select tool, secrets, count(*) from events where secrets is not null and {scope.condition}"
        with self._reading() as execute:
            for tool, kinds, times in execute(f"{statement} group by 1, 2", vars(scope)):
                seen.setdefault(tool, Counter()).update({kind: n * times for kind, n in json.loads(kinds).items()})
        return {tool: dict(sorted(kinds.items())) for tool, kinds in sorted(seen.items())}

    def sums(self, scope: Scope) -> list[dict[str, Any]]:
        """Parts to add up, each of one user, kind, tool and way: `script`, `shadow` (*out* is projected) or neither."""
        names = [*_BY_TOOL.keys, *_BY_TOOL.terms]
        return [dict(zip(names, row, strict=True)) for row in self._summed(_BY_TOOL, list(_BY_TOOL.keys), scope)]

    def savings(self, scope: Scope, *, by_minute: bool = False) -> list[tuple[int, str, int, int]]:
        """Parts to add up: the start of an hour, a way, and how many tokens fewer the model read and typed."""
        return sorted(self._summed(_BY_MINUTE if by_minute else _BY_HOUR, ["start", "way"], scope))

    def _summed(self, sums: _Sums, keys: Sequence[str], scope: Scope) -> list[Any]:
        single = f"select {sums.of_events} from events where kind != 'list' and"
        with self._reading() as execute:
            if scope.run is not None or not sums.table:
                return execute(sums.grouped(f"{single} {scope.condition}", keys), vars(scope))
            before, whole = _blocks_since(execute, scope.since)
            summed = f"select * from {sums.table} where block >= {whole.start} and block < {whole.stop}"
            # The + keeps SQLite from using the index on time, which would lead it through the summed events too.
            ends = f"""{single} id >= {before * BLOCK} and id < {whole.start * BLOCK} and +{scope.condition}
                union all {single} id >= {whole.stop * BLOCK} and +{scope.condition}"""
            parts = f"{summed} and {scope.of_user}", ends
            return [row for rows in parts for row in execute(sums.grouped(rows, keys), vars(scope))]

    def _events(self, condition: str, scope: Scope, order: str, **parameters: object) -> list[Event]:
        statement = f"select {_COLUMNS} from events where {condition} and {scope.condition} order by {order}"
        with self._reading() as execute:
            return [Event(*row) for row in execute(statement, vars(scope) | parameters)]

    @contextmanager
    def _reading(self) -> Iterator[Execute]:
        try:
            with self._database.connection() as execute:
                yield execute
        except StoreError as error:
            if self._file is None:
                raise
            raise StoreError(f"{error} If it is damaged, remove it to start a new log.") from None

    def _json_rows(self, parameter: str, types: Sequence[str]) -> str:
        """A SELECT of the rows that a parameter holds, as a JSON list of lists."""
        if self._file:
            cells = (f"json_extract(value, '$[{number}]')" for number in range(len(types)))
            # The offset makes SQLite write out each row's JSON once, and not once for each cell.
            return f"select {', '.join(cells)} from (select value from json_each(:{parameter}) limit -1 offset 0)"
        cells = (f"cast(value ->> {number} as {kind})" for number, kind in enumerate(types))
        return f"select {', '.join(cells)} from jsonb_array_elements(cast(:{parameter} as jsonb))"

    def _size(self, execute: Execute) -> int:
        if not self._file:
            return len(_ids(execute)) * _POSTGRES_ROW_BYTES
        pages = (
            "(page_count - freelist_count) * page_size from pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(execute(f"select {pages}", {})[0][0])


def label(text: str) -> str:
    """Names come from servers and agents: they may be of any length, and hold what a database cannot."""
    if text.isprintable():
        return text[:_LABEL_LENGTH]
    return text[:_LABEL_LENGTH].encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def _ids(execute: Execute) -> range:
    [(first, last)] = execute("select (select min(id) from events), (select max(id) from events)", {})
    return range(first or 1, (last or 0) + 1)


def _blocks_since(execute: Execute, since: float) -> tuple[int, range]:
    """The first block that may have an event since then, and the last run of summed blocks that have no other."""
    blocks = execute("select block, earliest, latest from blocks order by block", {})
    if not blocks:
        return 0, range(0)
    end = blocks[-1][0] + 1
    first = max((block + 1 for block, earliest, _ in blocks if earliest < since), default=blocks[0][0])
    before = min((block for block, _, latest in blocks if latest >= since), default=end)
    return before, range(first, end)


def _sum_up(execute: Execute) -> None:
    ids, [(summed,)] = _ids(execute), execute("select max(block) from blocks", {})
    for block in range(ids.start // BLOCK if summed is None else summed + 1, ids.stop // BLOCK)[:_BLOCKS_AT_ONCE]:
        _sum_block(execute, block)


def _sum_block(execute: Execute, block: int) -> None:
    events = f"from events where id >= {block * BLOCK} and id < {(block + 1) * BLOCK}"
    execute(f"insert into blocks select {block}, min(time), max(time) {events}", {})
    for sums in _BY_TOOL, _BY_HOUR:
        rows = f"select {block} as block, {sums.of_events} {events} and kind != 'list'"
        execute(f"insert into {sums.table} {sums.grouped(rows, ['block', *sums.keys])}", {})


def _drop_oldest_tenth(execute: Execute) -> bool:
    """The newest row always stays, so that ids keep rising for whoever follows the log."""
    if len(ids := _ids(execute)) < 2:
        return False
    first_kept = ids[len(ids) // 10 or 1]
    parameters = {"id": first_kept, "block": first_kept // BLOCK}
    was_summed = execute("select 1 from blocks where block = :block", parameters)
    execute("delete from events where id < :id", parameters)
    for table in "blocks", _BY_TOOL.table, _BY_HOUR.table:
        execute(f"delete from {table} where block <= :block", parameters)
    if was_summed:
        _sum_block(execute, first_kept // BLOCK)
    return True
