"""A SELECT's rows: as text for `read_result`, or as Python's values for a program."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.amounts import counted
from mcp_guard.core.model import GuardError, Json
from mcp_guard.parsers.typed.readings import Reading
from mcp_guard.parsers.typed.table import plain, plain_values
from mcp_guard.query.answer import Answer, gather
from mcp_guard.query.sql.binding import SUMS, is_star
from mcp_guard.query.sql.database import as_spelled, spelled_name
from mcp_guard.query.sql.sources import Source, table_of
from mcp_guard.query.sql.statement import Statement
from mcp_guard.query.sql.syntax import walk
from mcp_guard.query.sql.tables import Field
from mcp_guard.views.table import cell, line

_MOST_ROWS = 1_000_000
_MOST_SHOWN = 100_001


def select(
    query: str, tables: Mapping[str, Source], as_json: bool, on_query: Callable[[], None] = lambda: None
) -> Answer:
    """`on_query` is called when the tables are loaded, and work begins that only the query bounds."""
    statement = Statement(query, {name: table_of(source, name) for name, source in tables.items()})
    has_sums = any(node.word in SUMS for node in walk(statement.nodes))
    with statement.loaded() as loaded:
        on_query()
        names, rows = loaded.select(as_spelled, _MOST_SHOWN)
        outputs = statement.binding.outputs(statement.binding.top[0])
        rounded = [has_sums and len(outputs) == len(names) and not outputs[at][1] for at in range(len(names))]
        values = (list(map(_shown, row, rounded)) for row in rows)
        count, body = gather((jsontext.dumps(row) if as_json else line(map(cell, row)) for row in values), "row")
    if not body:
        return Answer(f"No rows.{_left_out(statement)} {_values_seen(statement)}{statement.described()}")
    return Answer(f"{count}.{rest}" if (rest := _left_out(statement)) else count, body, tuple(names))


def select_rows(query: str, tables: Mapping[str, Source], on_query: Callable[[], None] = lambda: None) -> list[Json]:
    """The rows as dicts of plain values, typed as `typed_rows` types them. Raises GuardError."""
    statement = Statement(query, {name: table_of(source, name) for name, source in tables.items()})
    with statement.loaded() as loaded:
        on_query()
        names, rows = loaded.select(_as_plain, _MOST_ROWS + 1)
        keys = _distinct(names)
        found = [dict(zip(keys, map(plain, row), strict=True)) for row in islice(rows, _MOST_ROWS + 1)]
    if len(found) > _MOST_ROWS:
        raise GuardError(f"The query gives more than {_MOST_ROWS:,} rows. Narrow it.")
    return found


def _as_plain(field: Field, reading: Reading) -> Sequence[Any]:
    return plain_values(field.column, reading if len(field.readings) == 1 else None)


def _distinct(names: Sequence[str]) -> list[str]:
    keys: dict[str, None] = {}
    for name in names:
        while name in keys:
            name += "_"
        keys[name] = None
    return list(keys)


def _shown(value: Any, is_rounded: bool) -> Any:
    """JSON has no word for infinity, but it has numbers that large. A sum's last digits are rounding errors."""
    if type(value) is not float:
        return value.hex() if type(value) is bytes else value
    if math.isinf(value):
        return jsontext.Number(f"{'-' * (value < 0)}1e999")
    return float(f"{value:.14g}") if is_rounded and abs(value) < 1e11 else value


def _left_out(statement: Statement) -> str:
    count = sum(len(schema.source.apart) for schema in statement.schemas.values())
    apart = f" Not among the records: {counted(count, 'row')} of totals, units or notes." if count else ""
    has_star = any(is_star(result) for select in statement.binding.top for _, result in select.results)
    rare = sum(schema.left_out for schema in statement.schemas.values()) if has_star else 0
    return apart + (f" * leaves out {counted(rare, 'rare field')}, which can be selected by name." if rare else "")


def _values_seen(statement: Statement) -> str:
    """What the columns that the query filters by do hold."""
    binding = statement.binding
    filters = [node for select in binding.selects for node in walk(select.clauses.get("where", ()))]
    fields = dict.fromkeys(binding.uses[node].field for node in filters if node in binding.uses)
    samples = {
        field.name: dict.fromkeys(map(jsontext.dumps, field.column.values[:2000])) for field in islice(fields, 3)
    }
    return "".join(
        f"{spelled_name(name)} holds {', '.join(map(_clipped, islice(values, 6)))}{', …' * (len(values) > 6)}. "
        for name, values in samples.items()
    )


def _clipped(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:40]}…"
