"""Records as columns with dotted names. The work is done a column at a time, which keeps it inside C loops."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, repeat
from operator import itemgetter
from typing import Any

from mcp_guard.core.model import Json

_MAX_NAME_PARTS = 8
_PAIR_KEYS = (("key", "value"), ("Key", "Value"), ("name", "value"), ("Name", "Value"))


@dataclass(frozen=True, eq=False)
class Column:
    """One field of a list of records. Only the records that have it take room, so sparse data stays linear."""

    name: str
    keys: tuple[str, ...]
    rows: Sequence[int]
    values: list[Any]
    types: frozenset[type]

    def get(self, row: int) -> Any:
        """The value in a record, or None if the record lacks the field."""
        at = bisect_left(self.rows, row)
        return self.values[at] if at < len(self.rows) and self.rows[at] == row else None


class Grid(Sequence[Json]):
    """Records with the same fields, held as one list for each field. A record is made when it is asked for.

    A dict for each row of a narrow table would take ten times the room of its text. A field of objects may be a Grid.
    """

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())))

    def __getitem__(self, at: Any) -> Any:
        part = {name: values[at] for name, values in self.fields.items()}
        return Grid(part) if isinstance(at, slice) else part

    def __iter__(self) -> Iterator[Json]:
        return map(dict, map(zip, repeat(self.fields), zip(*self.fields.values(), strict=True)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid | list) and list(self) == list(other)


def packed(values: Sequence[Any], levels: int = _MAX_NAME_PARTS - 1) -> Sequence[Any]:
    """A Grid if the values are objects with the same keys. Otherwise a list, in which equal texts are one string."""
    types = set(map(type, values))
    if types == {dict} and levels and values[0] and len(set(map(tuple, values))) == 1:
        fields = zip(values[0], zip(*map(dict.values, values), strict=True), strict=True)
        return Grid({name: packed(field, levels - 1) for name, field in fields})
    return list(map({}.setdefault, values, values) if types == {str} else values)


def extended(values: Sequence[Any], more: Sequence[Any]) -> Sequence[Any]:
    """The two joined. The first may be changed."""
    if isinstance(values, Grid) and isinstance(more, Grid) and list(values.fields) == list(more.fields):
        return Grid({name: extended(field, more.fields[name]) for name, field in values.fields.items()})
    whole = values if isinstance(values, list) else list(values)
    whole += more
    return whole


def values_of(records: Sequence[Json], name: str) -> Sequence[Any]:
    """One field of each record, or None where a record lacks it."""
    return records.fields[name] if isinstance(records, Grid) else [record.get(name) for record in records]


def selected(records: Sequence[Json], flags: Sequence[bool]) -> Sequence[Json]:
    if isinstance(records, Grid):
        return Grid({name: list(compress(values, flags)) for name, values in records.fields.items()})
    return list(compress(records, flags))


def columns(records: Sequence[Json], *, pairs: bool = True) -> list[Column]:
    """Every field, nested objects spread out. Lists stay whole.

    With `pairs`, a list such as `tags: [{"key": "env", "value": "prod"}]` is read as the object that it stands for.
    """
    found: dict[str, Column] = {}
    for keys, rows, values, types in _spread(records, range(len(records)), (), pairs):
        name = ".".join(keys)
        while name in found:  # the key "a.b" beside the path a, b
            name += "_"
        found[name] = Column(name, keys, rows, values, types)
    return list(found.values())


def items_of(column: Column) -> tuple[list[int], list[Column]]:
    """Of a column's lists of objects: the row of each item, and the items' own columns, such as `labels[].name`."""
    lists = [(row, value) for row, value in zip(column.rows, column.values, strict=True) if holds_objects(value)]
    owners = [row for row, items in lists for _ in items]
    inner = columns([item for _, items in lists for item in items])
    return owners, [replace(each, name=f"{column.name}[].{each.name}", keys=column.keys + each.keys) for each in inner]


def holds_objects(value: Any) -> bool:
    return type(value) is list and set(map(type, value)) == {dict}


def as_pairs(value: Any) -> Any:
    """A list of key and value pairs as an object. Anything else comes back as it is."""
    if type(value) is list and value and type(value[0]) is dict:
        for key, member in _PAIR_KEYS:
            if all(type(item) is dict and item.keys() == {key, member} and type(item[key]) is str for item in value):
                members = {item[key]: _unboxed(item[member]) for item in value}
                return members if len(members) == len(value) else value
    return value


def _unboxed(value: Any) -> Any:
    """Protocol Buffers write a value of any type as `{"stringValue": "a"}`."""
    if type(value) is dict and len(value) == 1 and next(iter(value)).endswith("Value"):
        return next(iter(value.values()))
    return value


def _spread(
    objects: Sequence[Json], rows: Sequence[int], above: tuple[str, ...], pairs: bool
) -> Iterator[tuple[tuple[str, ...], Sequence[int], list[Any], frozenset[type]]]:
    for key, (held_by, values) in _members(objects, rows).items():
        keys = (*above, key)
        if isinstance(values, Grid):
            yield from _spread(values, held_by, keys, pairs)
            continue
        types = frozenset(map(type, values))
        if pairs and list in types:
            values = list(map(as_pairs, values))
            types = frozenset(map(type, values))
        if dict not in types or len(keys) == _MAX_NAME_PARTS:
            yield keys, held_by, values, types
        elif len(types) == 1 and all(values):
            yield from _spread(values, held_by, keys, pairs)
        else:
            nested = [at for at, value in enumerate(values) if value and type(value) is dict]
            if plain := [at for at, value in enumerate(values) if not (value and type(value) is dict)]:
                rest = [values[at] for at in plain]
                yield keys, [held_by[at] for at in plain], rest, frozenset(map(type, rest))
            yield from _spread([values[at] for at in nested], [held_by[at] for at in nested], keys, pairs)


def _members(objects: Sequence[Json], rows: Sequence[int]) -> dict[str, tuple[Sequence[int], list[Any]]]:
    """For each key, the rows that have it and their values."""
    if isinstance(objects, Grid):
        return {key: (rows, values) for key, values in objects.fields.items()}
    if objects and set(map(len, objects)) == {len(objects[0])}:
        try:
            return {key: (rows, list(map(itemgetter(key), objects))) for key in objects[0]}
        except KeyError:
            pass  # as many keys, but other ones
    members: dict[str, tuple[Any, list[Any]]] = {key: ([], []) for key in dict.fromkeys(chain.from_iterable(objects))}
    for row, each in zip(rows, objects, strict=True):
        for key, value in each.items():
            held_by, values = members[key]
            held_by.append(row)
            values.append(value)
    return members
