"""Writes a value whole, in the format that the caller chose."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.model import META_KEY
from mcp_guard.library.bounded.reduce import Mark, Parts
from mcp_guard.parsers.columns import Column, columns
from mcp_guard.views.formats import toon
from mcp_guard.views.table import cell, header, line

_MIN_FILLED_SHARE = 0.4
_MAX_TOON_GROWTH = 3


def render(value: Any, format: str) -> str:
    return encodable(jsontext.with_deep_stack(lambda: _written(value, format)))


def with_note(body: str, value: Any, note: str, format: str) -> str:
    """The rendering of a value, followed by a note. In JSON the note is a member, so that the whole stays valid."""
    if format != "compact-json":
        return encodable(f"{body}\n[{META_KEY}: {note}]" if body else f"[{META_KEY}: {note}]")
    if not body:
        return render({META_KEY: note}, format)
    members = value if isinstance(value, dict) and META_KEY not in value else {"value": value}
    return render(members | {META_KEY: note}, format)


def encodable(text: str) -> str:
    """A lone surrogate would fail the caller's request to its model, so it is written as its escape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def table(fields: Sequence[Column], count: int, *, tsv: bool = False) -> str:
    """A table of `count` records. An empty cell is a field that its record lacks."""
    names = [field.name for field in fields]
    grid = zip(*(_cells(field, count) for field in fields), strict=True)
    if tsv:
        return "\n".join(map("\t".join, [map(cell, names), *grid]))
    return _markdown_table(names, grid)


def _markdown_table(names: Sequence[str], grid: Iterable[Iterable[str]]) -> str:
    return "\n".join([header(names, markdown=True), *(line(cells, markdown=True) for cells in grid)])


def _cells(field: Column, count: int) -> list[str]:
    if field.types.isdisjoint((str, list, dict)):  # no comma inside them, so they can be written all at once
        written = jsontext.dumps(field.values)[1:-1].split(",")
    else:
        written = list(map(cell, field.values))
    if len(written) == count:
        return written
    by_row = dict(zip(field.rows, written, strict=True))
    return [by_row.get(row, "") for row in range(count)]


def _written(value: Any, format: str) -> str:
    if format == "compact-json":
        return jsontext.dumps(value)
    if isinstance(value, str):
        return value
    if isinstance(value, Parts):
        return "\n".join(_written(part, format) for part in value)
    if format == "toon":
        return _toon(value)
    return jsontext.dumps(value) if format == "raw" else _markdown(value, all_tables=format == "markdown-table")


def _markdown(value: Any, *, all_tables: bool) -> str:
    """The plain members first, then each list of records as a table under its path."""
    sections = list(_sections(value, (), min_rows=1 if all_tables else 2))
    members = {".".join(keys): member for keys, member, fields in sections if not fields}
    if len(members) < sum(not fields for _, _, fields in sections):  # the key "a.b" beside the path a, b
        return jsontext.dumps(value)
    if members and not (value and isinstance(value, dict)):
        return jsontext.dumps(value)
    if all_tables and members:
        parts = [_markdown_table(["field", "value"], (map(cell, member) for member in members.items()))]
    else:
        parts = ["\n".join(f"{cell(name)}: {cell(member)}" for name, member in members.items())]
    for keys, items, fields in sections:
        if fields:
            count = len(items) - _is_cut(items)
            parts += [f"{cell('.'.join(keys))}:" if keys else "", table(fields, count), *items[count:]]
    return "\n\n".join(filter(None, parts))


def _sections(value: Any, keys: tuple[str, ...], min_rows: int) -> Iterator[tuple[tuple[str, ...], Any, list[Column]]]:
    """Each member with its columns if it makes a table. An object is opened only if there is a table in it."""
    if value and isinstance(value, dict):
        inner = [section for key, member in value.items() for section in _sections(member, (*keys, key), min_rows)]
        yield from inner if not keys or any(fields for _, _, fields in inner) else [(keys, value, [])]
    else:
        yield keys, value, _fields(value, min_rows)


def _fields(value: Any, min_rows: int) -> list[Column]:
    if not isinstance(value, list):
        return []
    records = value[:-1] if _is_cut(value) else value
    if len(records) < min_rows or not all(record and isinstance(record, dict) for record in records):
        return []
    fields = columns(records, pairs=False)
    return (
        fields if sum(len(field.values) for field in fields) >= _MIN_FILLED_SHARE * len(records) * len(fields) else []
    )


def _toon(value: Any) -> str:
    """JSON where TOON would change a value, or where deep nesting would make it mostly indentation."""
    marks: list[str] = []
    text, json = toon(_unmarked(value, (), marks)), jsontext.dumps(value)
    return "\n".join([text, *marks]) if 0 < len(text) <= _MAX_TOON_GROWTH * len(json) else json


def _unmarked(value: Any, keys: tuple[str, ...], marks: list[str]) -> Any:
    """TOON makes no table of records that a mark follows, so those marks are moved to lines of their own."""
    if isinstance(value, dict):
        return {key: _unmarked(member, (*keys, key), marks) for key, member in value.items()}
    if isinstance(value, list) and _is_cut(value) and isinstance(value[0], dict):
        marks.append(f"{cell('.'.join(keys))}: {value[-1]}" if keys else value[-1])
        return value[:-1]
    return value


def _is_cut(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[-1], Mark)
