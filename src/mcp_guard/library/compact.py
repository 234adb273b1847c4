"""The guards' lossless forms, for values that are not a tool's result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

from mcp_guard.library.bounded.options import Format, one_of
from mcp_guard.library.bounded.render import encodable, render, table
from mcp_guard.library.bounded.values import InvalidValueError, as_json, sort_keys
from mcp_guard.parsers.columns import columns

_TableFormat = Literal["markdown", "tsv"]


def compact_value(value: Any, *, format: Format = "compact-markdown") -> str:
    """All of a value as compact text: sorted keys, tables for uniform lists, nulls and empties kept."""
    one_of("format", format, get_args(Format))
    return render(as_json(value) if format == "raw" else sort_keys(as_json(value)), format)


def tabularize(records: Iterable[Mapping[str, Any]], *, format: _TableFormat = "markdown") -> str:
    """A table with every cell of the records. Columns come in the order first seen, nested ones with dotted names."""
    one_of("format", format, get_args(_TableFormat))
    items = as_json(list(records)) if isinstance(records, Iterable) and not isinstance(records, Mapping) else None
    if items is None or not all(isinstance(item, dict) for item in items):
        raise InvalidValueError("A table is made from a list of objects. For any other value, use compact_value.")
    return encodable(table(columns(items, pairs=False), len(items), tsv=format == "tsv")) if any(items) else ""
