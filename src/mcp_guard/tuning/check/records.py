"""The records that a view speaks of, to hold its rows and its counts against."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcp_guard.tuning.check.source import Source, is_excerpt
from mcp_guard.tuning.check.values import Document, Spelled, bare, leaves

_ABOUT = re.compile(r"(?:of|All) ([\d,]+) ([A-Za-z ]*)records(?: at \$([\w.\[\]*]*\]))?")
_STEP = re.compile(r"\w+|\*")
_INDEX = re.compile(r"\[\d*\]")


class Records:
    """Where they cannot be read here, as in YAML or XML, there are none, and values are sought in the whole text."""

    def __init__(self, source: Source, data: Document | None, note: str) -> None:
        self._source = source
        self._records = [dict(leaves(record)) for record in _records(source, data, note)]

    def misquoted(self, index: int, name: str, shown: Any) -> Iterator[str]:
        record = self._records[index] if index < len(self._records) else {}
        if f".{name}" in record and isinstance(shown, str | Spelled | bool):
            if not is_excerpt(bare(shown), actual := bare(record[f".{name}"])):
                yield f"{name} of record {index} is {actual}, not {bare(shown)}"
            return
        field = _INDEX.sub("", f".{name}")
        own = [bare(leaf) for path, leaf in record.items() if _INDEX.sub("", path) == field]
        for item in (Source("\n".join(own)) if own else self._source).lacks(leaf for _, leaf in leaves(shown)):
            yield f"{name} of record {index} does not hold {item}"

    def miscounted(self, name: str, tally: dict[str, int]) -> Iterator[str]:
        values = (record.get(f".{name}") for record in self._records)
        actual = Counter(bare(value) for value in values if value is not None)  # a view counts nulls as "(none)"
        for label, count in tally.items():
            if label in actual and actual[label] != count:
                yield f"{name} is {label} in {actual[label]} records, not {count}"


def _records(source: Source, data: Document | None, note: str) -> list[Any]:
    if not (about := _ABOUT.search(note)):
        return []
    count, syntax, path = about.groups()
    found: list[Any] = []
    if syntax == "CSV ":
        with suppress(csv.Error):
            found = list(csv.DictReader(io.StringIO("\n".join(source.lines)), skipinitialspace=True))
    elif data is not None:
        found = [data.value]
        for step in _STEP.findall(path or "*"):
            found = [member for value in found for member in _members(value, step)]
    return found if f"{len(found):,}" == count and all(isinstance(each, dict) for each in found) else []


def _members(value: Any, step: str) -> list[Any]:
    if step == "*":
        return value if isinstance(value, list) else []
    return [value[step]] if isinstance(value, dict) and step in value else []
