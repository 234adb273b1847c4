"""Reads data back from the forms in which it is delivered whole: JSON, a table or TOON."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from mcp_guard.tuning.check.values import Document, bare, leaves, read_json

Leaves = list[tuple[str, Any]]

_ITEMS = re.compile(r"\A[\d,]+ items?:\n")
_TABLE = re.compile(
    r"(?:(?P<rest>\{.*)\n)?[\d,]+ records?(?: at \$(?P<path>.*)\[\*\])?:\n+(?:In every row: (?P<same>.*)\n+)?"
    r"(?P<rows>(?s:.*))"
)
_STRING = r'"(?:[^"\\]|\\.)*+"'
_QUOTED_STEP = re.compile(rf"\[({_STRING})\]")
# A cell that holds a bar is quoted, or is a list or an object with the bar inside quotes.
_CELL = re.compile(rf"([\[{{](?:{_STRING}|[^|])*+|{_STRING}|[^|]*+)\|")


def whole_form(text: str, original: Document) -> Leaves | None:
    """The values that a text gives for an original's data. None if it is in no such form, or the prose differs."""
    if original.lead or original.trail:
        with suppress(ValueError):
            return in_envelope(read_json(text), original)
    if not (text.startswith(original.lead) and text.endswith(original.trail)):
        return None
    body = text[len(original.lead) : len(text) - len(original.trail)].strip("\n")
    for read in _json, _table, _toon:
        with suppress(ValueError):
            return read(body)
    return None


def in_envelope(envelope: Any, original: Document) -> Leaves | None:
    """The JSON formats put data, and any prose around it, into one object."""
    if not isinstance(envelope, dict) or "data" not in envelope:
        return None
    same_prose = [bare(envelope.get(part, "")).strip() for part in ("lead", "trail")] == [original.lead, original.trail]
    return list(leaves(envelope["data"])) if same_prose else None


def read_toon(text: str) -> Any:
    """Raises ValueError."""
    import toon_format

    return read_json(json.dumps(toon_format.decode(text)))


def cells(line: str, *, markdown: bool) -> list[str]:
    inner = line[1:-1].replace("\\|", "|") if markdown else line
    return _CELL.findall(inner + "|")


def cell_value(cell: str) -> Any:
    try:
        return cell if cell in ("NaN", "Infinity", "-Infinity") else read_json(cell)
    except ValueError:
        return cell


def dotted(json_path: str) -> str:
    """`["a b"].c` as `.a b.c`."""
    return _QUOTED_STEP.sub(lambda step: "." + bare(read_json(step[1])), json_path)


def _json(text: str) -> Leaves:
    return list(leaves(read_json(_ITEMS.sub("", text))))


def _toon(text: str) -> Leaves:
    if isinstance(value := read_toon(text), str):
        raise ValueError("any line of prose is TOON")
    return list(leaves(value))


def _table(text: str) -> Leaves:
    if not (table := _TABLE.fullmatch(text)):
        raise ValueError("not a table")
    header, *rows = table["rows"].split("\n")
    markdown = header.startswith("|")
    names = [bare(cell_value(name)) for name in cells(header, markdown=markdown)]
    same = read_json(table["same"] or "{}")
    found = list(leaves(read_json(table["rest"]))) if table["rest"] else []
    for index, row in enumerate(rows[markdown:]):
        own = zip(names, cells(row, markdown=markdown), strict=True)
        record = same | {name: cell_value(cell) for name, cell in own if cell}
        found += leaves(record, f"{dotted(table['path'] or '')}[{index}]")
    return found
