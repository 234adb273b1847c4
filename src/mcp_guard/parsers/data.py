"""What every parser gives."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.parsers.columns import Grid
from mcp_guard.parsers.records import Records, main_records
from mcp_guard.parsers.typed.readings import Notation

NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-][0-9]+)?")

_SHORT_INTEGER = 18


@dataclass(frozen=True)
class Data:
    """A text read as JSON values."""

    parsed: Any
    """The value, or for a table or a long list the `Grid` that stands for it."""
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

    @cached_property
    def value(self) -> Any:
        return list(self.parsed) if isinstance(self.parsed, Grid) else self.parsed

    @property
    def is_exact(self) -> bool:
        """Whether the value says all that the text did. Other syntaxes have comments, order or layout as well."""
        return self.syntax in ("JSON", "JSON Lines", "Python")

    @property
    def notation(self) -> Notation:
        return Notation(self.is_exact or self.syntax == "JSON log", self.separator)

    @cached_property
    def records(self) -> Records | None:
        return main_records(self.parsed, self.notation)


def typed(text: str) -> Any:
    """A bare word as a number if it is spelled like one. `007` and the hash `12e45` stay text."""
    if text.isdigit() and text[0] != "0" and len(text) <= _SHORT_INTEGER and text.isascii():
        return int(text)
    return jsontext.number(text) if text[-1:].isdigit() and NUMBER.fullmatch(text) else text
