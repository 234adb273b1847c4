"""One SELECT over named tables. Where a field can be read in two ways, both are tried, and must give the same rows."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from difflib import get_close_matches
from functools import partial
from itertools import islice
from typing import Any

from mcp_guard.core.amounts import counted
from mcp_guard.core.model import GuardError, Json
from mcp_guard.parsers.typed.readings import CHOICES, Reading
from mcp_guard.parsers.typed.table import TypedTable
from mcp_guard.parsers.typed.totals import is_summary_label
from mcp_guard.query.answer import listed
from mcp_guard.query.sql.binding import Binding
from mcp_guard.query.sql.database import Database, Form, as_spelled, spelled_name
from mcp_guard.query.sql.syntax import Token, parse, split, walk
from mcp_guard.query.sql.tables import Field, Schema, Table

_MEANINGS = dict(
    zip(
        CHOICES,
        ("day first", "month first", "with a decimal point", "with a decimal comma", "as versions", "as decimals"),
        strict=True,
    )
)
_READ_ONLY = "The snapshot is read-only: `sql` takes one SELECT."
_WRITING = frozenset(("insert", "update", "delete", "drop", "alter", "create", "replace"))

_Doubt = tuple[TypedTable, str]
"""A table, and the first of the two readings that some of its fields have. They all go the same way."""


class Statement:
    def __init__(self, query: str, tables: Mapping[str, TypedTable]) -> None:
        self.nodes = parse(query)
        names = {node.name.removeprefix("main.") for node in walk(self.nodes)}
        labels = {node.literal.lower().strip("%") for node in walk(self.nodes) if node.token is Token.STRING}
        if any(node.name in _WRITING for node in self.nodes[:1]) or any(node.name == "into" for node in self.nodes):
            raise GuardError(_READ_ONLY)
        is_about_schema = any("table_info" in node.word for node in walk(self.nodes))
        self._all = {name.lower(): table for name, table in tables.items()}
        self.schemas = {
            name: Schema(name, _with_rows_named(table, labels))
            for name, table in self._all.items()
            if name in names or (name in labels and is_about_schema)
        }
        self.binding = Binding(self.nodes, self.schemas)
        for schema in self.schemas.values() if is_about_schema else ():
            table = self.binding.tables.setdefault((schema, schema.records), Table(schema, schema.records))
            table.fields |= dict.fromkeys(schema.starred)
        self._chosen = {
            use.field: node.word
            for node in walk(self.nodes)
            if node.word in CHOICES and (use := self.binding.uses.get(node))
        }

    @contextmanager
    def loaded(self) -> Iterator[Loaded]:
        """Loading takes time by the tables' size, and the rest by what the query asks."""
        doubts = {(field.source, field.readings[0].choice): field for field in self._doubtful()}
        with ExitStack() as stack:
            try:
                main = stack.enter_context(closing(self._database(None, doubts)))
                others = {
                    field: stack.enter_context(closing(self._database(doubt, doubts)))
                    for doubt, field in doubts.items()
                }
                yield Loaded(main, others, is_ordered="order" in self.binding.top[-1].clauses)
            except (sqlite3.Error, ValueError) as error:
                raise GuardError(self._explain(str(error))) from None

    def described(self) -> str:
        schemas = self.schemas.values() or [Schema(name, table) for name, table in islice(self._all.items(), 1)]
        others = [name for name in self._all if name not in (schema.name for schema in schemas)]
        return ". ".join(map(_described, schemas)) + (f". Other tables: {listed(others)}" if others else "")

    def _database(self, flipped: _Doubt | None, doubts: Mapping[_Doubt, Field]) -> Database:
        try:
            return Database(self.nodes, self.binding, partial(self._reading, flipped))
        except GuardError:
            if not doubts:
                raise
            raise _two_readings(doubts[flipped or next(iter(doubts))]) from None

    def _reading(self, flipped: _Doubt | None, field: Field) -> Reading:
        readings = self._open_readings(field)
        return readings[-1] if flipped == (field.source, readings[0].choice) else readings[0]

    def _open_readings(self, field: Field) -> Sequence[Reading]:
        """A choice holds for its field, and for the table's other fields that have none of their own."""
        readings = field.readings
        if len(readings) == 1:
            return readings
        choices = [self._chosen.get(field), *(c for each, c in self._chosen.items() if each.source is field.source)]
        return next(([each] for choice in choices for each in readings if each.choice == choice), readings)

    def _doubtful(self) -> list[Field]:
        """The fields with two readings of which the query does more than show or group the values."""
        select, *others = self.binding.top
        terms = [term[0] for term in split(select.clauses.get("order", ())) if term]
        ordered = [select.result(term) for term in terms]
        shown = {*select.clauses.get("group", ())}
        shown.update(each[0] for _, each in select.results if len(each) == 1 and each not in ordered)
        used = {
            use.field for node, use in self.binding.uses.items() if node not in shown or node.token is not Token.NAME
        }
        by_position = any(
            term.token is Token.NUMBER and not result for term, result in zip(terms, ordered, strict=True)
        )
        is_all_used = others or by_position or any(node.word in ("natural", "using") for node in walk(self.nodes))
        fields = [field for table in self.binding.tables.values() for field in table.fields]
        return [field for field in fields if (is_all_used or field in used) and len(self._open_readings(field)) > 1]

    def _explain(self, error: str) -> str:
        if "not authorized" in error or "may not be modified" in error or "authorization denied" in error:
            return _READ_ONLY
        missing = error.partition("no such column: ")[2]
        names = [name for schema in self.schemas.values() for name in schema.names]
        near = get_close_matches(missing, names, 1) or [name for name in names if name.endswith(f".{missing}")]
        guess = f" Did you mean {spelled_name(near[0])}?" if missing and near else ""
        quoting = " Write a name as \"name\" and a string as 'text'." if missing or "syntax" in error else ""
        return f"SQL error: {error[:200].rstrip('.')}.{guess}{quoting} {self.described()}"


class Loaded:
    """A statement that is ready to run."""

    def __init__(self, main: Database, others: Mapping[Field, Database], *, is_ordered: bool) -> None:
        self._main = main
        self._others = others
        self._is_ordered = is_ordered

    def select(self, form: Form, most: int) -> tuple[list[str], Iterator[list[Any]]]:
        """The columns' names and the rows, of which no more than `most` will be read."""
        if self._others:
            expected = self._outcome(self._main, most)
            for field, other in self._others.items():
                if self._outcome(other, most) != expected:
                    raise _two_readings(field)
        return self._main.select(form)

    def _outcome(self, database: Database, most: int) -> object:
        rows = map(repr, islice(database.select(as_spelled)[1], most))
        return list(rows) if self._is_ordered else Counter(rows)


def _two_readings(field: Field) -> GuardError:
    name = spelled_name(field.name)
    ways = " or ".join(f"{each.choice}({name}) to read it {_MEANINGS[each.choice]}" for each in field.readings)
    return GuardError(
        f"{name} can be read in two ways, as in {field.example}, and the answer depends on which. Write {ways}."
    )


def _with_rows_named(table: TypedTable, labels: set[str]) -> TypedTable:
    """A total is no record, but a query that names its label is after it."""
    labels = set(filter(is_summary_label, labels))
    named: list[Json] = []
    apart: list[Json] = []
    for row in table.apart:
        is_named = any(label in str(cell).lower() for label in labels for cell in row.values())
        (named if is_named else apart).append(row)
    return TypedTable([*table.rows, *named], table.notation, apart, table.path) if named else table


def _described(schema: Schema) -> str:
    names = sorted(schema.names, key=lambda name: name.count("."))
    source = schema.source
    place = f"is {source.path}" if source.path else "has"
    count = counted(len(source.rows), "record")
    return (
        f"The table {schema.name} {place} {f'({count})' if source.path else count}: {listed(map(spelled_name, names))}"
    )
