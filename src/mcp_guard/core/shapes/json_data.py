"""JSON: one document, one amid a little prose, or one record after another."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.shapes.data import Data

_OPENING = re.compile(r"""(?:^|:[ \t]|>)[ \t]*(\{\s*["']|\[\s*[\[{("'\d])""", re.MULTILINE)
_STARTED = re.compile(r"""^[ \t]*(?:\{\s*["']|\[\s*(?:[\[{("']|$))""", re.MULTILINE)
_BETWEEN_RECORDS = re.compile(r"\}[ \t\r]*\n\s*(?=\{)")
_MAX_PROSE = 2000
_MAX_TRIES = 3
_GLANCE = 20_000
_MIN_LOG_LINES = 5


def parse_json(text: str) -> Data | None:
    for start, end in spans(text):
        body = text[start:end]
        if (value := _exact(body)) is not None:
            return Data(value, "JSON", *prose_around(text, start, end))
        # A line break cannot stand inside a string, so this touches nothing but the gaps between records.
        joined, gaps = _BETWEEN_RECORDS.subn("},", body)
        if gaps and body[0] == "{" and (value := _exact(f"[{joined}]")) is not None and len(value) == gaps + 1:
            return Data(value, "JSON Lines", *prose_around(text, start, end))
    return _parse_log(text)


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where bracketed data may start and end. It must be most of the text, or else its whole last line."""
    first = len(text[:_MAX_PROSE]) - len(text[:_MAX_PROSE].lstrip())
    starts = [first] if text.startswith(("{", "["), first) else []
    starts += [match.start(1) for match in _OPENING.finditer(text, 0, _MAX_PROSE) if match.start(1) != first]
    for start in starts[:_MAX_TRIES]:
        if _STARTED.search(text, 0, start):
            break  # what comes before is data too, and did not parse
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
    try:
        return jsontext.loads_exact(body)
    except ValueError:
        return None
