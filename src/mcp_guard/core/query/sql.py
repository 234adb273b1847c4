"""`sql`: one SELECT over the main list of records, as the table `rows` of a database in memory."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.amounts import counted
from mcp_guard.core.model import GuardError
from mcp_guard.core.query.answer import Answer, gather, listed
from mcp_guard.core.shapes.columns import Column, columns
from mcp_guard.core.shapes.data import is_formatted_number, typed
from mcp_guard.core.shapes.records import Records
from mcp_guard.core.shrink.table import cell, line

_MOST_COLUMNS = 1999  # SQLite takes 2,000 values in a row, and one is the rowid
_MOST_CELLS, _FEWEST_COLUMNS = 20_000_000, 64  # records with keys of their own would make a table of mostly nulls
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*")
_RECKONING = re.compile(r"[<>]|\b(?:between|order\s+by|(?:sum|total|avg|min|max)\s*\()", re.IGNORECASE)
_QUOTED = r'"(?:[^"]|"")*+"'
_NAMES = re.compile(
    rf"""'[^']*+'|`[^`]*+`|\[[^\]]*+\]|--.*                      # strings, safely quoted names, comments
    |(?:[=<>]|\b(?:like|glob|regexp|then|else))\s*+{_QUOTED}     # where a string in double quotes is likely meant
    |\bin\s*+\((?!\s*+select)[^()]*+\)
    |(?P<quoted>{_QUOTED})|(?P<dotted>\b\w++(?:\.\w++)++)""",
    re.IGNORECASE | re.VERBOSE,
)


class Table:
    """The records in SQLite. A record's `rowid` is its index, and a list inside it is JSON text."""

    def __init__(self, records: Records) -> None:
        self._count = len(records.rows)
        self._path = records.path
        found = columns(records.rows)
        room = min(_MOST_COLUMNS, _MOST_CELLS // max(self._count, 1))
        self._columns = _named(found, max(room, _FEWEST_COLUMNS))
        self._left_out = len(found) - len(self._columns)
        self._database = sqlite3.connect(":memory:")
        self._database.create_function("regexp", 2, _regexp, deterministic=True)
        self._database.execute("pragma temp_store = memory")
        self._load()
        # Their first use writes to the schema, which the authorizer would refuse.
        self._database.execute("select 1 from json_each('1'), json_tree('1'), pragma_table_info('rows')").fetchall()
        self._database.set_authorizer(_authorize)

    def select(self, query: str, as_json: bool) -> Answer:
        try:
            rows = self._database.execute(_NAMES.sub(self._strict_name, query))
            names = tuple(name for name, *_ in rows.description or ())
            restorers = [self._restorer(name, query) for name in names]
            values = ([restore(value) for restore, value in zip(restorers, row, strict=True)] for row in rows)
            count, body = gather((jsontext.dumps(row) if as_json else line(map(cell, row)) for row in values), "row")
        except (sqlite3.Error, ValueError) as error:
            raise GuardError(self._explain(str(error))) from None
        if not body:
            return Answer(f"No rows.{self._caution(query)} {self._values_seen(query)}{self._schema()}")
        caution = self._caution(query)
        return Answer(f"{count}.{caution}" if caution else count, body, names)

    def _load(self) -> None:
        declared = ", ".join(f"{_quote(name)} {_affinity(column)}" for name, column in self._columns.items())
        self._database.execute(f"create table rows ({declared or 'empty'})")
        cells = [self._cells(column) for column in self._columns.values()]
        # A column may have taken one of the rowid's names.
        rowid = next((name for name in ("rowid", "_rowid_") if name not in map(str.lower, self._columns)), "oid")
        names = ", ".join([rowid, *map(_quote, self._columns)])
        insert = f"insert into rows ({names}) values (?{', ?' * len(cells)})"
        self._database.executemany(insert, zip(range(self._count), *cells, strict=True))
        self._database.commit()

    def _cells(self, column: Column) -> Iterator[Any]:
        if len(column.values) == self._count:
            return map(_storable, column.values)
        return map(dict(zip(column.rows, map(_storable, column.values), strict=True)).get, range(self._count))

    def _strict_name(self, token: re.Match[str]) -> str:
        """SQLite reads an unknown "name" as a string, so a slip would give a wrong answer. In backticks it fails."""
        if token["quoted"]:
            return _quote(token["quoted"][1:-1].replace('""', '"'))
        if dotted := token["dotted"]:
            table, _, name = dotted.partition(".")
            if dotted in self._columns:
                return _quote(dotted)
            if "." in name:
                return f"{table}.{_quote(name)}" if name in self._columns else _quote(dotted)
        return token[0]

    def _restorer(self, name: str, query: str) -> Callable[[Any], Any]:
        """How to show a column's values as the result spelled them: SQLite knows no `true`, list or `1.10`."""
        originals: dict[Any, Any] = {}
        column = self._columns.get(name)
        if column and not re.search(rf"(?:\bas|\))\s*\W?{re.escape(name)}(?![\w.])", query, re.IGNORECASE):
            for value in column.values if column.types - {str, type(None)} else ():
                known = originals.setdefault(stored := _storable(value), value)
                if type(known) is not type(value) or known != value:
                    originals[stored] = stored
        return lambda value: originals.get(value, value.hex() if isinstance(value, bytes) else _finite(value))

    def _explain(self, error: str) -> str:
        if "not authorized" in error or "may not be modified" in error or "authorization denied" in error:
            return "The snapshot is read-only: `sql` takes one SELECT over the table rows."
        missing = error.partition("no such column: ")[2]
        near = get_close_matches(missing, self._columns, 1) or [n for n in self._columns if n.endswith(f".{missing}")]
        guess = f" Did you mean {_spelled(near[0])}?" if missing and near else ""
        quoting = " Write a name as \"name\" and a string as 'text'." if missing or "syntax" in error else ""
        return f"SQL error: {error[:200].rstrip('.')}.{guess}{quoting} {self._schema()}"

    def _named_in(self, sql: str) -> list[str]:
        return [name for name in self._columns if re.search(rf"(?<!\w){re.escape(name)}(?![\w.])", sql, re.IGNORECASE)]

    def _caution(self, query: str) -> str:
        """SQLite sorts the text "9" after "10" and sums "1,200" as 1, without a word."""
        for name in self._named_in(query) if _RECKONING.search(query) and "cast" not in query.lower() else ():
            texts = [value for value in self._columns[name].values[:200] if value and type(value) is str]
            if texts and all(is_formatted_number(text) or typed(text) != text for text in texts):
                example = next(filter(is_formatted_number, texts), texts[0])
                advice = "To compare or sum it, remove any separators with replace() and cast it as real."
                return f" Caution: {_spelled(name)} is text, such as '{example[:30]}'. {advice}"
        return ""

    def _values_seen(self, query: str) -> str:
        """What the columns that the query filters by do hold."""
        named = self._named_in(query.lower().partition("where")[2])
        samples = {name: dict.fromkeys(map(jsontext.dumps, self._columns[name].values[:2000])) for name in named[:3]}
        return "".join(
            f"{_spelled(name)} holds {', '.join(value[:40] for value in list(values)[:6])}{', …' * (len(values) > 6)}. "
            for name, values in samples.items()
        )

    def _schema(self) -> str:
        names = sorted(self._columns, key=lambda name: name.count("."))
        rare = f", less {self._left_out} rare fields that `path` can reach" if self._left_out else ""
        return (
            f"The table rows is {self._path} ({counted(self._count, 'record')}{rare}): {listed(map(_spelled, names))}"
        )


def _named(found: Sequence[Column], most: int) -> dict[str, Column]:
    """The columns under names that SQLite can tell apart. Of too many, the fullest are kept."""
    kept = set(sorted(found, key=lambda column: -len(column.values))[:most])
    named: dict[str, tuple[str, Column]] = {}
    for column in filter(kept.__contains__, found):
        name = _storable(column.name).replace("\0", " ")
        while name.lower() in named:
            name += "_"
        named[name.lower()] = name, column
    return dict(named.values())


def _affinity(column: Column) -> str:
    """It lets `id = '7'` find the number, and `zip = 10115` the string."""
    types = column.types - {type(None)}
    if types == {str}:
        return "text"
    return "numeric" if types == {int} and all(map(_fits_integer, filter(None, column.values))) else ""


def _fits_integer(value: int) -> bool:
    return -(2**63) <= value < 2**63


def _storable(value: Any) -> Any:
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if type(value) is int:
        return value if _fits_integer(value) else str(value)
    if isinstance(value, list | dict):
        return jsontext.encode(value).decode()
    return float(value) if isinstance(value, jsontext.Number) else value


def _finite(value: Any) -> Any:
    """JSON has no word for infinity, but it has numbers that large."""
    return jsontext.Number(f"{'-' * (value < 0)}1e999") if value in (float("inf"), float("-inf")) else value


def _quote(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def _spelled(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else f'"{name}"'


def _regexp(pattern: str, value: Any) -> bool:
    return value is not None and re.search(pattern, str(value)) is not None


def _authorize(action: int, subject: str | None, *_: str | None) -> int:
    allowed = action in _READING or (action == sqlite3.SQLITE_PRAGMA and subject == "table_info")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
