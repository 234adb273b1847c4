"""JSON: one document, one amid a little prose, or one record after another."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.parsers.columns import Grid, extended, packed
from mcp_guard.parsers.data import Data
from mcp_guard.parsers.grid import pieces

_OPENING = re.compile(r"""(?:^|:[ \t]|>)[ \t]*(\{\s*["']|\[\s*[\[{("'\d])""", re.MULTILINE)
_RECORD_LINE = re.compile(r'^[ \t]*\{\s*"', re.MULTILINE)
_BETWEEN_VALUES = {"{": re.compile(r"\}[ \t\r]*\n\s*(?=\{)"), "[": re.compile(r"\][ \t\r]*\n\s*(?=\[)")}
_LIST_OF_RECORDS = re.compile(r'\[\s*+\{\s*+("[^"\\]{0,200}+")')
_SPACE_BEFORE_COLON = re.compile(r":(?<=\s:)")
_LONG = 200_000
_MAX_PROSE = 2000
_MAX_TRIES = 3
_GLANCE = 20_000
_MIN_LOG_LINES = 5


def parse_json(text: str) -> Data | None:
    for start, end in spans(text):
        body = text[start:end]
        lead, trail = prose_around(text, start, end)
        if (value := _exact(body)) is not None:
            return Data(value, "JSON", lead, trail)
        if _RECORD_LINE.search(f"{lead}\n{trail}"):
            continue  # records would be left out of the list
        # A line break cannot stand inside a string, so this touches nothing but the gaps between values.
        joined, gaps = _BETWEEN_VALUES[body[0]].subn(body[-1] + ",", body)
        if gaps and (value := _exact(f"[{joined}]")) is not None and len(value) == gaps + 1:
            return Data(value, "JSON Lines", lead, trail)
    return _parse_log(text)


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where bracketed data may start and end. It must be most of the text, or else its whole last line."""
    for start in islice(_starts(text[:_MAX_PROSE]), _MAX_TRIES):
        closer = "}" if text[start] == "{" else "]"
        last = text.rfind(closer, max(start, len(text) - _MAX_PROSE)) + 1
        # The prose after the data may end in a bracket of its own.
        before_last_line = text.rfind(closer + "\n", max(start, len(text) - _MAX_PROSE), max(last - 1, 0)) + 1
        for end in (last, before_last_line):
            if 2 * (end - start) > len(text) and text[end : end + 1] != ",":
                yield start, end
    start = text.rfind("\n") + 1
    if start > _MAX_PROSE and text.startswith("{", start) and 3 * (len(text) - start) > len(text):
        yield start, len(text)


def prose_around(text: str, start: int, end: int) -> tuple[str, str]:
    return text[:start].rstrip(), text[end:].strip()


def _starts(head: str) -> Iterator[int]:
    """The opening brackets that stand inside no other."""
    first = len(head) - len(head.lstrip())
    if head.startswith(("{", "["), first):
        yield first
    for match in _OPENING.finditer(head):
        before = head[: match.start(1)]
        if len(before) > first and before.count("{") <= before.count("}") and before.count("[") <= before.count("]"):
            yield len(before)


def _parse_log(text: str) -> Data | None:
    """JSON Lines with other output between them. Such a line becomes a record too, so that none goes missing."""
    first = _filled_lines(text[:_GLANCE])
    if len(first) < _MIN_LOG_LINES or 2 * sum(line[0] + line[-1] == "{}" for line in first) <= len(first):
        return None
    lines = _filled_lines(text)
    records = [_exact(line) if line[0] + line[-1] == "{}" else None for line in lines]
    if 2 * records.count(None) >= len(lines):
        return None
    value = [{"#text": line} if record is None else record for record, line in zip(records, lines, strict=True)]
    return Data(value, "JSON log")


def _filled_lines(text: str) -> list[str]:
    return list(filter(None, map(str.rstrip, text.split("\n"))))


def _exact(body: str) -> Any:
    if len(body) > _LONG and (start := _LIST_OF_RECORDS.match(body)):
        with suppress(ValueError):
            return _in_pieces(body, start[1])
    try:
        return jsontext.loads_exact(body)
    except ValueError:
        return None


def _in_pieces(body: str, first_key: str) -> Sequence[Any]:
    """A long list of records, as columns if they are alike. Only one piece is ever held as objects.

    Raises ValueError if the list is not fit for that. A cut inside a record leaves a piece that does not parse.
    """
    records: Sequence[Any] = []
    checks_keys = False
    for piece in pieces(body, re.compile(rf"\}}\s*+,(?=\s*+\{{\s*+{re.escape(first_key)})")):
        text = f"[{piece[0 if records else 1 : -1]}]"
        more = packed(jsontext.loads_exact(text, checks_keys=checks_keys))
        if not records and (not isinstance(more, Grid) or _LIST_OF_RECORDS.search(text, 1)):
            raise ValueError("these may be groups, or the nodes of a tree")
        # Each member has one colon after its key, so if the counts agree, no key was repeated.
        if not checks_keys and (_members(more) != text.count('":') or _SPACE_BEFORE_COLON.search(text)):
            checks_keys = True
            jsontext.loads_exact(text)
        records = extended(records, more) if records else more
    return records


def _members(values: Sequence[Any]) -> int:
    return sum(len(values) + _members(field) for field in values.fields.values()) if isinstance(values, Grid) else 0
