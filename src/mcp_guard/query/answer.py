"""What a selector finds, before it is cut into pages."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.amounts import counted
from mcp_guard.parsers.records import json_path
from mcp_guard.query.tree import Path
from mcp_guard.views.textual.cutting import shorten

_MOST_ENTRIES = 100_000
_MOST_CHARS = 16_000_000
_NAMES_CHARS = 900


@dataclass(frozen=True)
class Answer:
    summary: str
    """What was found. It heads every page."""
    body: str = ""
    """The entries, one after another. In the JSON formats each line is one JSON value."""
    columns: tuple[str, ...] = ()
    best: int | None = None
    """Where in the body the first page should end, if what follows is less likely to be wanted."""

    def part(self, start: int, end: int) -> str:
        """What a page shows for a stretch of the body."""
        return self.body[start:end].removesuffix("\n")


@dataclass(frozen=True)
class Passage:
    """Text from a run of lines."""

    first: int
    last: int
    text: str
    titles: tuple[tuple[int, str], ...] = ()
    """Earlier lines that say what it belongs to, each with its number."""

    def write(self, as_json: bool) -> str:
        span = str(self.first) if self.first == self.last else f"{self.first}-{self.last}"
        if as_json:
            under = {"under": [title for _, title in self.titles]} if self.titles else {}
            return jsontext.dumps({"lines": span, **under, "text": self.text})
        above = "".join(f"{number}: {title}\n" for number, title in self.titles)
        return above + (f"{span}: " if self.first == self.last else f"{span}:\n") + self.text


@dataclass(frozen=True)
class Value:
    path: Path
    value: Any

    def write(self, as_json: bool) -> str:
        if as_json:
            return jsontext.dumps({"path": json_path(self.path), "value": self.value})
        return f"{json_path(self.path)}: {jsontext.dumps(self.value)}"


def gather(entries: Iterable[str], one: str, many: str = "") -> tuple[str, str]:
    """How many entries there are, in words, and their body. It stops where nobody would read on."""
    remaining = iter(entries)
    kept: list[str] = []
    size = 0
    for entry in islice(remaining, _MOST_ENTRIES):
        kept.append(entry)
        size += len(entry)
        if size > _MOST_CHARS:
            break
    count = counted(len(kept), one, many)
    return count if next(remaining, None) is None else f"The first {count} (narrow the query)", "\n".join(kept)


def listed(names: Iterable[str]) -> str:
    """As many of the names as a hint has room for."""
    every = list(names)
    shown: list[str] = []
    room = _NAMES_CHARS
    for name in every:
        if (room := room - len(name) - 2) < 0:
            break
        shown.append(name)
    return ", ".join(shown) + (f" and {len(every) - len(shown)} more" if len(shown) < len(every) else "")


def describe(value: Any) -> str:
    """What there is to ask for inside a value."""
    if isinstance(value, dict) and value:
        return f"an object with the keys {listed(value)}"
    if isinstance(value, list) and value:
        first = f", the first {describe(value[0])}" if isinstance(value[0], dict) else ""
        return f"a list of {counted(len(value), 'item')}{first}"
    text = jsontext.dumps(value)
    return shorten(text, 80)
