"""Typed records as SQL's tables and columns. Only the columns that a query names are read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.parsers.columns import Column, holds_objects, items_of
from mcp_guard.parsers.sampling import spaced
from mcp_guard.parsers.typed.readings import Kind, Reading, decimal_key
from mcp_guard.parsers.typed.table import TypedTable

_MOST_COLUMNS = 1990  # SQLite takes 2,000, and a query may need a few more
_MOST_CELLS, _FEWEST_COLUMNS = 20_000_000, 64  # records with keys of their own would make a table of mostly nulls
_MOST_LIST_LEVELS = 3
_INTEGERS = range(-(2**63), 2**63)


@dataclass(frozen=True, eq=False)
class Items:
    """The items of one list in all records, such as every label. The records themselves are the outermost."""

    name: str
    count: int
    parent: Items | None = None
    owners: Sequence[int] = ()
    """For each item, the index of the parent's item that holds it."""

    def is_within(self, other: Items) -> bool:
        return self is other or (self.parent is not None and self.parent.is_within(other))

    def owners_in(self, outer: Items) -> Sequence[int]:
        if self is outer or self.parent is None:
            return range(self.count)
        return list(map(self.parent.owners_in(outer).__getitem__, self.owners))


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    column: Column
    items: Items
    """Those that the column's rows count."""
    source: TypedTable

    @cached_property
    def readings(self) -> tuple[Reading, ...]:
        values = self.column.values
        if self.column.types - {type(None)} == {int} and not _fit_sqlite(values):
            digits = [None if value is None else str(value) for value in values]
            return (Reading(Kind.CODE, lambda: digits, order=decimal_key),)
        return self.source.readings(self.column)

    @property
    def kind(self) -> Kind:
        return self.readings[0].kind

    @property
    def example(self) -> str:
        """One of its values, for a message."""
        values = (value for value in self.column.values if value not in (None, ""))
        return jsontext.dumps(next((value for value in values if any(map(str.isdigit, str(value)))), None))[:40]

    def by_item(self, values: Sequence[Any]) -> Sequence[Any]:
        """Values that go with the column's, with None for each item that lacks the field."""
        if len(values) == self.items.count:
            return values
        return list(map(dict(zip(self.column.rows, values, strict=True)).get, range(self.items.count)))


class Schema:
    """A table's fields under names that SQLite can tell apart."""

    def __init__(self, name: str, source: TypedTable) -> None:
        self.name = name
        self.source = source
        self.records = Items("", len(source.rows))
        self._fields = _named([Field(column.name, column, self.records, source) for column in source.columns])

    def field(self, name: str) -> Field | None:
        return (self._list_fields if "[]." in name and name not in self._fields else self._fields).get(name)

    @cached_property
    def starred(self) -> list[Field]:
        """What `*` stands for. Of too many fields, the fullest."""
        room = max(min(_MOST_COLUMNS, _MOST_CELLS // max(self.records.count, 1)), _FEWEST_COLUMNS)
        kept = set(sorted(self._fields.values(), key=lambda field: -len(field.column.values))[:room])
        return [field for field in self._fields.values() if field in kept]

    @property
    def left_out(self) -> int:
        """How many fields a query gets only by naming them."""
        return len(self._fields) - len(self.starred)

    @property
    def names(self) -> list[str]:
        return [field.name for field in chain(self._fields.values(), self._list_fields.values())]

    @cached_property
    def _list_fields(self) -> dict[str, Field]:
        found: list[Field] = []
        level = list(self._fields.values())
        for _ in range(_MOST_LIST_LEVELS):
            level = [inner for field in level if _has_objects(field.column) for inner in _fields_inside(field)]
            found += level
        return _named(found)


class Table:
    """A schema's rows in one SELECT: a row for each record, or for each of the `items` of a list in the records."""

    def __init__(self, schema: Schema, items: Items) -> None:
        self.schema = schema
        self.items = items
        self.name = f"{schema.name} by {items.name}" if items.parent else schema.name
        self.fields: dict[Field, None] = {}
        """Those that the query needs."""
        self.rowid = next((name for name in ("_rowid_", "oid") if not schema.field(name)), "rowid")

    @cached_property
    def count(self) -> int:
        return len(self.indexes(self.schema.records))

    def indexes(self, outer: Items) -> Sequence[int | None]:
        """For each row, its item among `outer`. A record whose list is empty has a row too."""
        if not self.items.parent:
            return range(self.items.count)
        idle = sorted(set(range(self.schema.records.count)).difference(self.items.owners_in(self.schema.records)))
        return [*self.items.owners_in(outer), *(None if outer.parent else at for at in idle)]

    def is_list(self, field: Field) -> bool:
        """Whether a row has any number of the field's values."""
        return not self.items.is_within(field.items)

    def cells(self, field: Field, values: Sequence[Any]) -> Sequence[Any]:
        """Values that go with the field's column, one cell for each row."""
        if self.is_list(field):
            lists: dict[int, list[Any]] = defaultdict(list)
            owners = field.items.owners_in(self.schema.records)
            for item, value in zip(field.column.rows, values, strict=True):
                lists[owners[item]] += value if type(value) is list else [value]
            return [lists[record] for record in self.indexes(self.schema.records) if record is not None]
        cells = field.by_item(values)
        return [None if at is None else cells[at] for at in self.indexes(field.items)] if self.items.parent else cells


def storable(cells: Sequence[Any]) -> Sequence[Any]:
    """Cells as SQLite takes them. A list or an object is JSON text."""
    types = set(map(type, cells)) - {type(None)}
    if types <= {float, bool} or (types == {str} and all(map(str.isascii, filter(None, cells)))):
        return cells
    if types <= {int, float} and _fit_sqlite(cells):
        return cells
    return list(map(stored, cells))


def stored(value: Any) -> Any:
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if type(value) is int:
        return value if value in _INTEGERS else float(Decimal(value))
    if isinstance(value, list | tuple | dict):
        return jsontext.encode(value).decode()
    return float(value) if isinstance(value, jsontext.Number) else value


def _fit_sqlite(numbers: Sequence[Any]) -> bool:
    return bool(max(map(abs, filter(None, numbers)), default=0) < _INTEGERS.stop)


def _has_objects(column: Column) -> bool:
    return list in column.types and any(map(holds_objects, chain(spaced(column.values, 8), column.values)))


def _fields_inside(field: Field) -> list[Field]:
    owners, inner = items_of(field.column)
    items = Items(f"{field.name}[]", len(owners), field.items, owners)
    return [Field(column.name, column, items, field.source) for column in inner]


def _named(fields: Sequence[Field]) -> dict[str, Field]:
    named: dict[str, Field] = {}
    for field in fields:
        name = stored(field.name).replace("\0", " ")
        while name.lower() in named:
            name += "_"
        named[name.lower()] = Field(name, field.column, field.items, field.source)
    return named
