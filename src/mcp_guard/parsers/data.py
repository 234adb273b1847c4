"""What every parser gives."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.parsers.records import Records, main_records
from mcp_guard.parsers.sampling import spaced
from mcp_guard.parsers.typed.readings import Notation

_SAMPLE = 100
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-][0-9]+)?")
# A postal code with a zero in front, a short hash or a version: in such a column nothing is a number.
_CODE = re.compile(r"[a-f.]*+[0-9][0-9a-f.]*+", re.IGNORECASE)
_NUMBER_LINES = re.compile(rf"(?:(?:{_NUMBER.pattern})?+\n)*+")


@dataclass(frozen=True)
class Data:
    """A text read as JSON values."""

    value: Any
    syntax: str
    """JSON, JSON Lines, JSON log, Python, YAML, XML, CSV, TSV, table or HTML table."""
    lead: str = ""
    """Prose before the data."""
    trail: str = ""
    """Prose after it."""
    length: int = 0
    """Of the text, in characters."""
    separator: str = ""
    omits: str = ""
    """What the text has and the value lacks, such as comments."""

    @property
    def is_exact(self) -> bool:
        """Whether the value says all that the text did. Other syntaxes have comments, order or layout as well."""
        return self.syntax in ("JSON", "JSON Lines", "Python")

    @property
    def notation(self) -> Notation:
        return Notation(self.is_exact or self.syntax == "JSON log", self.separator)

    @cached_property
    def records(self) -> Records | None:
        return main_records(self.value, self.notation)


def typed(text: str) -> Any:
    """A bare word as a number if it is spelled like one. `007` and the hash `12e45` stay text."""
    return jsontext.number(text) if _NUMBER.fullmatch(text) else text


def typed_column(cells: Sequence[str]) -> Sequence[Any]:
    """A table's column as JSON values that keep its spelling. An empty cell is null.

    Among mostly numbers, an `n/a` is text and the numbers stay numbers. What the cells mean is for `typed/` to say.
    """
    lines = "\n".join(cells) + "\n"
    if _NUMBER_LINES.fullmatch(lines) and lines.count("\n") == len(cells):
        numbers: list[Any] = jsontext.loads("[" + ",".join([cell or "null" for cell in cells]) + "]")
        return numbers
    sample = list(filter(None, spaced(cells, _SAMPLE)))
    if 2 * sum(map(bool, map(_NUMBER.fullmatch, sample))) > len(sample) or not sample:
        words = set(filterfalse(_NUMBER.fullmatch, filter(None, cells)))
        if not any(map(_CODE.fullmatch, words)):
            return [cell if cell in words else typed(cell) if cell else None for cell in cells]
    return cells if all(cells) else [cell or None for cell in cells]
