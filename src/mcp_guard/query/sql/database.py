"""The tables that one query needs, in SQLite's memory, under one reading of each field."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from mcp_guard.core.model import GuardError
from mcp_guard.parsers.typed.readings import CHOICES, Kind, Reading, decimal_key, may_be_a_value, version_key
from mcp_guard.parsers.typed.times import read_time
from mcp_guard.query.sql.binding import Binding, Use, is_star
from mcp_guard.query.sql.rewriting import Rewriter
from mcp_guard.query.sql.syntax import Node, quote, walk
from mcp_guard.query.sql.tables import Field, Table, storable, stored

Form = Callable[[Field, Reading], Sequence[Any]]
"""Gives a field's values as they are to be returned."""

_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_LONGEST_INTEGER = 20
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_FIRST_NUMBER = re.compile(r"[-−]?[0-9]++(?:[.,][0-9]++)*+")


def as_spelled(field: Field, _: Reading) -> Sequence[Any]:
    return field.column.values


class Database:
    def __init__(self, nodes: Sequence[Node], binding: Binding, reading: Callable[[Field], Reading]) -> None:
        self._binding = binding
        self._reading = reading
        self._stored = cache(self._stored_cells)
        self._restorer = cache(self._make_restorer)
        self._failure: GuardError | None = None
        self._row = _row_shown(binding)
        rewriter = Rewriter(binding, reading)
        self._query = rewriter.rewrite(nodes, self._row)
        self._called = rewriter.called
        self._connection = sqlite3.connect(":memory:")
        self._connection.execute("pragma temp_store = memory")
        self._add_functions()
        for table in binding.tables.values():
            self._load(table)
        # Their first use writes to the schema, which the authorizer would refuse.
        self._connection.execute("select 1 from json_each('1'), json_tree('1'), pragma_table_info('t')").fetchall()
        self._connection.set_authorizer(_authorize)

    def select(self, form: Form) -> tuple[list[str], Iterator[list[Any]]]:
        """The columns' names and the rows. Raises sqlite3.Error or GuardError, perhaps only as the rows are read."""
        rows = self._rows(form)
        return next(rows), rows

    def close(self) -> None:
        self._connection.close()

    def _rows(self, form: Form) -> Iterator[list[Any]]:
        try:
            cursor = self._connection.execute(self._query)
            names = [name for name, *_ in cursor.description or ()]
            names, uses = self._columns(names[: len(names) - bool(self._row)])
            yield names
            restorers = [
                self._restorer(use.table, use.field, form) if use and not _is_plain_text(use) else None for use in uses
            ]
            for row in cursor:
                at = row[-1] if self._row else None
                yield [restore(value, at) if restore else value for restore, value in zip(restorers, row, strict=False)]
        except sqlite3.Error as error:
            raise self._failure or error from None

    def _columns(self, names: list[str]) -> tuple[list[str], list[Use | None]]:
        """Each result's name as the query wrote it, and the field whose values it has."""
        first, *others = self._binding.top
        outputs = self._binding.outputs(first)
        uses = [use for _, use in outputs]
        if len(uses) != len(names):  # a star over more than our tables
            by_name = dict(outputs)
            uses = [by_name.get(name.lower()) for name in names]
        for other in others:
            theirs = [use for _, use in self._binding.outputs(other)]
            uses = [use if theirs[at : at + 1] != [None] else None for at, use in enumerate(uses)]
        stars = [at for at, (_, expression) in enumerate(first.results) if is_star(expression)]
        for at, (alias, expression) in enumerate(first.results):
            if expression and not alias and not (stars and stars[0] <= at <= stars[-1]):
                written = "".join(node.space + str(node) for node in expression).strip()
                names[at - len(first.results) if stars and at > stars[-1] else at] = written
        return names, uses

    def _load(self, table: Table) -> None:
        # In the records' order. What the query was not seen to name is absent, so that a slip gives no nulls.
        fields = dict.fromkeys(each for each in table.schema.starred if each in table.fields) | table.fields
        declared = [f"{quote(each.name)} {self._type(table, each)}" for each in fields]
        names = [table.rowid, *(quote(field.name) for field in table.fields)]
        cells = [range(table.count), *(self._stored(table, field) for field in table.fields)]
        if table.items.parent and not table.schema.field("rowid"):
            declared.append("rowid")  # as everywhere, the record's index
            names.append("rowid")
            cells.append(table.indexes(table.schema.records))
        self._connection.execute(f"create table {quote(table.name)} ({', '.join(declared) or 'empty'})")
        insert = f"insert into {quote(table.name)} ({', '.join(names)}) values (?{', ?' * (len(names) - 1)})"
        self._connection.executemany(insert, zip(*cells, strict=True))
        self._connection.commit()

    def _stored_cells(self, table: Table, field: Field) -> Sequence[Any]:
        return storable(table.cells(field, self._reading(field).values))

    def _type(self, table: Table, field: Field) -> str:
        """It lets the number 7 and the text '7' find each other, as in a join."""
        reading = self._reading(field)
        types = set(map(type, self._stored(table, field))) - {type(None)}
        if reading.order and not table.is_list(field):
            return f"text collate {reading.order.__name__}"
        if reading.kind is not Kind.NUMBER or reading.strays or table.is_list(field):
            return "text" if types == {str} else ""
        is_exact = types != {int, float} or all(abs(cell or 0) < 2**53 for cell in self._stored(table, field))
        return "" if not is_exact else "real" if float in types else "integer"

    def _make_restorer(self, table: Table, field: Field, form: Form) -> Callable[[Any, int | None], Any]:
        """SQLite knows no `true`, list or `1.10`. Without its row, a value gets the first spelling that it has."""
        cells, originals = self._stored(table, field), table.cells(field, form(field, self._reading(field)))

        @cache
        def by_value() -> dict[Any, Any]:
            return dict(zip(reversed(cells), reversed(originals), strict=True)) | {None: None}

        def restore(value: Any, row: int | None) -> Any:
            return originals[row] if row is not None and cells[row] == value else by_value().get(value, value)

        return restore

    def _add_functions(self) -> None:
        connection = self._connection
        connection.create_function("regexp", 2, _regexp, deterministic=True)
        connection.create_function("_spelled", 3, self._spelled, deterministic=True)
        for function in self._comparable, self._number, self._digits, self._time:
            connection.create_function(function.__name__, 2, function, deterministic=True)
        for choice in CHOICES:
            connection.create_function(choice, 1, lambda value: value, deterministic=True)
        for key in version_key, decimal_key:
            connection.create_collation(key.__name__, partial(_compare, cache(key)))

    def _spelled(self, place: int, value: Any, row: int | None) -> Any:
        use = self._called[place]
        original = self._restorer(use.table, use.field, as_spelled)(value, row)
        return None if original is None else stored(str(original).lower() if type(original) is bool else str(original))

    def _comparable(self, place: int, value: Any) -> Any:
        return self._skipped(place, value) if value in self._reading(self._called[place].field).strays else value

    def _number(self, place: int, value: Any) -> Any:
        if type(value) is not str:
            return value
        if not _PLAIN_NUMBER.fullmatch(value):
            return self._skipped(place, value)
        return stored(int(value)) if len(value) <= _LONGEST_INTEGER and "." not in value else float(value)

    def _digits(self, place: int, value: Any) -> Any:
        if type(value) is not str:
            return value
        read, first = self._reading(self._called[place].field).read, _FIRST_NUMBER.search(value)
        return first and (read(value) or read(first[0]))

    def _time(self, place: int, value: Any) -> Any:
        time = read_time(value) if type(value) is str else None
        return (time and self._reading(self._called[place].field).read(time.in_utc(with_clock=True) + "Z")) or value

    def _skipped(self, place: int, text: str) -> Any:
        """A word is no value, and is left out as null is. A cell with digits may be one."""
        if may_be_a_value(text):
            field = self._called[place].field
            name, is_time = spelled_name(field.name), field.kind is Kind.TIME
            way = f"cast({name} as text) takes its spelling" if is_time else f"cast({name} as real) takes its digits"
            what = "no time" if is_time else "no plain number, or not in one unit with the rest"
            self._failure = GuardError(f"{name} holds '{text[:40]}', which is {what}. To go on, {way}.")
            raise self._failure


def spelled_name(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name) else f'"{name}"'


def _row_shown(binding: Binding) -> str:
    """SQL for the row that each result row shows, if the query just picks rows of one table."""
    select, *others = binding.top
    words = {node.word for name in ("select", "from") for node in walk(select.clauses.get(name, ()))}
    is_plain = not others and "group" not in select.clauses and words.isdisjoint(("distinct", "count", "min", "max"))
    if not (is_plain and len(select.tables) == 1 and select.clauses.get("select")) or select.columns:
        return ""
    [(alias, table)] = select.tables.items()
    is_one_table = all(use.table is table for _, use in binding.outputs(select) if use)
    return f"{quote(alias)}.{table.rowid}" if is_one_table else ""


def _is_plain_text(use: Use) -> bool:
    field = use.field
    is_text = field.kind is Kind.TEXT and field.column.types <= {str, type(None)}
    return is_text and field.readings[0].values is field.column.values and not use.is_list


def _compare(key: Callable[[str], Any], left: str, right: str) -> int:
    return 0 if left == right else -1 if key(left) < key(right) else 1


def _regexp(pattern: str, value: Any) -> bool:
    return value is not None and re.search(pattern, str(value)) is not None


def _authorize(action: int, subject: str | None, *_: str | None) -> int:
    allowed = action in _READING or (action == sqlite3.SQLITE_PRAGMA and subject == "table_info")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
