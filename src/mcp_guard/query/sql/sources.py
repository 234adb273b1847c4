"""The tables of a query: from results' texts, or from a program's own lists of dicts."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json
from mcp_guard.parsers.data import Data
from mcp_guard.parsers.detect import parse_data
from mcp_guard.parsers.embedded import embedded_table
from mcp_guard.parsers.records import Records, records_at
from mcp_guard.parsers.typed.readings import Notation
from mcp_guard.parsers.typed.table import TypedTable, plain
from mcp_guard.query.answer import describe

Source = str | Sequence[Mapping[str, Any]] | TypedTable


def typed_rows(text: str) -> list[Json]:
    """A result's main records, nested as they are, with their cells typed as `sql` types them. Raises GuardError."""
    rows: list[Json] = plain(table_of(text).typed_rows())
    return rows


def table_of(source: Source, name: str = "") -> TypedTable:
    if isinstance(source, TypedTable):
        return source
    subject = f"The table {name}" if name not in ("", "rows") else "This result"
    if isinstance(source, str):
        data = _data(source, subject)
        return _records(data, data.records, subject).table
    if not isinstance(source, list | tuple) or not all(isinstance(row, Mapping) for row in source):
        raise GuardError(f"{subject} must be a result or a list of dicts.")
    return TypedTable([{str(key): value for key, value in row.items()} for row in source], Notation())


def union(texts: Sequence[str]) -> dict[str, TypedTable]:
    """The pages of one list: `rows` has all their records, and `rows1`, `rows2`… those of each."""
    if len(texts) == 1:
        return dict.fromkeys(("rows", "rows1"), table_of(texts[0]))
    pages = {f"Result {number}": _data(text, f"Result {number}") for number, text in enumerate(texts, 1)}
    # On a short last page something else may be the longest list, so a place that all pages have comes first.
    places = dict.fromkeys(data.records.steps for data in pages.values() if data.records)
    alike = ([records_at(data.value, steps, data.notation) for data in pages.values()] for steps in places)
    found = next(filter(all, alike), None) or [data.records for data in pages.values()]
    tables = [_records(data, each, subject).table for (subject, data), each in zip(pages.items(), found, strict=True)]
    notations = {table.notation for table in tables}
    # Pages that are written differently prove nothing about each other's decimal mark.
    mixed = Notation(all(each.has_types for each in notations), ";" * any(each.separator == ";" for each in notations))
    whole = TypedTable(
        [row for table in tables for row in table.rows],
        notations.pop() if len(notations) == 1 else mixed,
        [row for table in tables for row in table.apart],
    )
    return {"rows": whole} | {f"rows{number}": table for number, table in enumerate(tables, 1)}


def _data(text: str, subject: str) -> Data:
    data = Data([], "JSON") if text.strip() == "[]" else parse_data(text) or embedded_table(text)
    if data is None:
        raise GuardError(f"{subject} is text{_flaw(text)}, and `sql` needs data. Use `search`, `grep` or `lines`.")
    return data


def _flaw(text: str) -> str:
    try:
        if re.match(r'\s*(?:\[\s*)?\{\s*"', text):
            jsontext.loads_exact(text)
    except ValueError as error:
        return f" (as JSON: {getattr(error, 'msg', error)})"
    return ""


def _records(data: Data, found: Records | None, subject: str) -> Records:
    """A result that says that there are none is an empty table."""
    members = data.value.items() if type(data.value) is dict else ()
    lists = [(key, None) for key, member in members if type(member) in (list, dict)]
    if found is None and (data.value == [] or (len(lists) == 1 and data.value[lists[0][0]] == [])):
        found = Records(lists[0] if lists else (None,), data.value)
    if found is None:
        raise GuardError(f"{subject} has no list of records. Use `path`: $ is {describe(data.value)}.")
    return found
