"""Records that are not written as a list of objects: an object keyed by id, rows as arrays, a long list of values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from mcp_guard.core.model import Json, as_object
from mcp_guard.parsers.columns import Grid

KEY = "#key"

_MIN_KEYED = 12
_MIN_ARRAYS = 3
_MIN_VALUES = 20
_GLANCE = 50
_DIGIT = re.compile(r"\d")
_HEADER_KEYS = ("columns", "column_names", "columnNames", "cols", "fields", "header", "headers")


def holds_records(value: Any) -> bool:
    if type(value) is dict:
        if len(value) < _MIN_KEYED or set(map(type, value.values())) != {dict}:
            return False
        first = list(islice(value.values(), _GLANCE))
        keys = Counter(chain.from_iterable(first))
        return KEY not in keys and max(keys.values(), default=0) >= 0.8 * len(first)
    if type(value) is not list or not value or type(value[0]) is dict:
        return False
    types = set(map(type, value))
    if types == {list}:
        return len(value) >= _MIN_ARRAYS and 0 < max(map(len, value)) <= 2 * len(value[0])
    return len(value) >= _MIN_VALUES and types.isdisjoint((dict, list))


def as_records(holder: Any, beside: Any) -> Sequence[Json]:
    """The items as objects. `beside` is the object that has the list, and may have its column names too."""
    if type(holder) is dict:
        return [{KEY: key} | item | {KEY: key} for key, item in holder.items()]
    records: Sequence[Json] = holder
    if not holder:
        return records
    if type(holder[0]) is list:
        width = max(map(len, holder))
        names = next(filter(None, (_names(as_object(beside).get(key), width) for key in _HEADER_KEYS)), None)
        if names is None and _starts_with_header(holder, width):
            names, holder = holder[0], holder[1:]
        names = names or [f"c{at}" for at in range(width)]
        if set(map(len, holder)) == {width}:
            return Grid({name: list(map(itemgetter(at), holder)) for at, name in enumerate(names)})
        records = [dict(zip(names, row, strict=False)) for row in holder]
    elif type(holder[0]) is not dict:
        records = Grid({"value": holder})
    return records


def _starts_with_header(rows: list[list[Any]], width: int) -> bool:
    """As a spreadsheet's values do: words in the first row, over a column that has digits in every other."""
    if _names(rows[0], width) != rows[0] or _DIGIT.search("".join(rows[0])):
        return False
    full = [row for row in rows[1:_GLANCE] if len(row) == width]
    return any(all(_DIGIT.search(str(cell)) for cell in column) for column in zip(*full, strict=True))


def _names(header: Any, width: int) -> list[str] | None:
    if type(header) is not list or len(header) != width:
        return None
    names = [item.get("name") if type(item) is dict else item for item in header]
    return [str(name) for name in names] if set(map(type, names)) == {str} and len(set(names)) == width else None
