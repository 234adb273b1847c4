"""What every parser gives."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.shapes.records import Records, main_records

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-][0-9]+)?")
# A postal code with a zero in front, a short hash or a version: in such a column nothing is a number.
_CODE = re.compile(r"[a-f.]*+[0-9][0-9a-f.]*+", re.IGNORECASE)
_FORMATTED = re.compile(r"(?=.{2,30}\Z)(?=.*[,\s$€£¥%])-?[$€£¥]?\s?\d[\d.,\s]*[$€£¥%]?")


@dataclass(frozen=True)
class Data:
    """A text read as JSON values."""

    value: Any
    syntax: str
    """JSON, JSON Lines, JSON log, Python, YAML, XML, CSV, TSV or table."""
    lead: str = ""
    """Prose before the data."""
    trail: str = ""
    """Prose after it."""
    length: int = 0
    """Of the text, in characters."""

    @property
    def is_exact(self) -> bool:
        """Whether the value says all that the text did. Other syntaxes have comments, order or layout as well."""
        return self.syntax in ("JSON", "JSON Lines", "Python")

    @cached_property
    def records(self) -> Records | None:
        return main_records(self.value)


def typed(text: str) -> Any:
    """A bare word as a number if it is spelled like one. `007` and the hash `12e45` stay text."""
    return jsontext.loads(text) if _NUMBER.fullmatch(text) else text


def typed_column(cells: list[str]) -> list[Any]:
    """A table's column. An empty cell is null. Among mostly numbers, an `n/a` is text and the numbers stay numbers."""
    filled = list(filter(None, cells))
    words = list(filterfalse(_NUMBER.fullmatch, filled))
    if not words:
        numbers: list[Any] = jsontext.loads("[" + ",".join([cell or "null" for cell in cells]) + "]")
        return numbers
    if 2 * len(words) >= len(filled) or any(map(_CODE.fullmatch, words)):
        return cells if len(filled) == len(cells) else [cell or None for cell in cells]
    return [typed(cell) if cell else None for cell in cells]


def is_formatted_number(value: Any) -> bool:
    """Whether a text is a number as a spreadsheet shows it. It stays text, as `1,200` means two things."""
    return type(value) is str and bool(_FORMATTED.fullmatch(value))
