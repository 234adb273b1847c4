"""Writing values and rows as text that a model reads cheaply and cannot misread."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.parsers.columns import Column, columns

_NEEDS_QUOTES = re.compile(
    r"""\A(?:[\s"\[{]|\Z|(?:null|true|false|-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?)\Z)|[|\x00-\x1f\x7f-\x9f\u2028\u2029]|[\s\\]\Z"""
)
_MAX_EMPTY_SHARE = 0.6


def cell(value: Any) -> str:
    """A string bare, unless it could be taken for something else. Anything else as JSON."""
    if type(value) is int:
        return str(value)
    return value if type(value) is str and not _NEEDS_QUOTES.search(value) else jsontext.dumps(value)


def line(cells: Iterable[str], *, markdown: bool = False) -> str:
    return "|" + "|".join(each.replace("|", "\\|") for each in cells) + "|" if markdown else "|".join(cells)


def header(names: Sequence[str], *, markdown: bool = False) -> str:
    names_line = line(map(cell, names), markdown=markdown)
    return f"{names_line}\n{'|-' * len(names)}|" if markdown else names_line


def is_constant(column: Column, count: int) -> bool:
    """Whether all `count` records have the same value, in the same spelling: to Python, 1 equals 1.0 and true."""
    values = column.values
    if len(values) < count or len(column.types) > 1 or values[0] != values[-1] or values.count(values[0]) < count:
        return False
    return column.types <= {str, int, bool} or len(set(map(jsontext.dumps, values))) == 1


def table(records: Sequence[Json], *, markdown: bool = False, hoist: bool = True) -> str | None:
    """All that the records say, with constant fields stated once if `hoist`.

    An empty cell is a field that its record lacks. None if the records have too little in common.
    """
    fields = columns(records, pairs=False)
    count = len(records)
    if not fields or sum(len(each.values) for each in fields) < (1 - _MAX_EMPTY_SHARE) * count * len(fields):
        return None
    same = [each for each in fields if hoist and is_constant(each, count)]
    if len(same) == len(fields):
        same = []
    hoisted = set(same)
    varying = [each for each in fields if each not in hoisted]
    grid = [[""] * len(varying) for _ in records]
    for at, column in enumerate(varying):
        for row, value in zip(column.rows, column.values, strict=True):
            grid[row][at] = cell(value)
    lines = [header([each.name for each in varying], markdown=markdown), *(line(r, markdown=markdown) for r in grid)]
    if same:
        lines.insert(
            0, "In every row: " + jsontext.dumps({each.name: each.values[0] for each in same}) + "\n" * markdown
        )
    return "\n".join(lines)
