"""From the cells of a table to its records."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import repeat
from typing import TypeVar

from mcp_guard.core.model import Json
from mcp_guard.parsers.data import typed_column

_Row = TypeVar("_Row")

MAX_TITLE_LINES = 5
MIN_ROWS = 2

# Words, and no timestamp, path or code: those start the lines of logs and programs.
_NAME = re.compile(r"(?!.*\d:\d\d)[^\x00-\x09\x0b-\x1f{}=;\"`]{1,80}")
_LETTER = re.compile(r"[^\W\d_]")


def is_header(cells: Sequence[str]) -> bool:
    """Whether the cells are names. The first may be empty, as above an index, and some may be numbers, as years are."""
    names = cells[1:] if cells and not cells[0] else cells
    if len(cells) < 2 or not all(map(_NAME.fullmatch, names)) or len(set(names)) < len(names):
        return False
    return bool(_LETTER.search(names[0])) or 2 * sum(bool(_LETTER.search(name)) for name in names) > len(names)


def without_header(rows: list[_Row], header: _Row) -> list[_Row]:
    """A table that was printed or joined page by page repeats its header."""
    return [row for row in rows if row != header] if header in rows else rows


def records_of(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Json]:
    names = [name or "#" for name in header]
    typed_rows = zip(*(typed_column(list(map(str.strip, cells))) for cells in zip(*rows, strict=True)), strict=True)
    return list(map(dict, map(zip, repeat(names), typed_rows)))
