"""`lines`: ranges of lines, exactly as they are."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mcp_guard.core.amounts import counted
from mcp_guard.core.model import GuardError
from mcp_guard.core.query.answer import Answer, Passage
from mcp_guard.core.shapes.screen import split_lines

_NOISE = re.compile(r"lines?|[l#\s\[\]()]")
_RANGE = re.compile(r"([0-9]{0,12})(?:(-|–|—|:|\.\.\.?|to)([0-9]{0,12})(?:end|\$)?)?")
_PAIR = re.compile(r"([0-9]{1,12}),([0-9]{1,12})")


def read_lines(text: str, query: str, as_json: bool) -> Answer:
    lines = split_lines(text)
    spans = _merged(sorted(span for span in _spans(query, len(lines)) if span[0] <= len(lines)))
    if not spans:
        return Answer(f"No such line. The result has {counted(len(lines), 'line')}.")
    names = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in spans[:8])
    entries = (Passage(n, n, lines[n - 1]).write(as_json) for first, last in spans for n in range(first, last + 1))
    return Answer(f"Lines {names}{', …' * (len(spans) > 8)} of {len(lines)}", "\n".join(entries))


def _spans(query: str, count: int) -> Iterator[tuple[int, int]]:
    # Two bare numbers are a range to sed. Read so, they also show the two lines.
    bare = _NOISE.sub("", re.sub(r"(?<=[0-9])\s+(?=[0-9])", ",", query.lower()))
    for part in ("-".join(pair.groups()) if (pair := _PAIR.fullmatch(bare)) else bare).strip(",").split(","):
        if not (match := _RANGE.fullmatch(part)) or not (match[1] or match[3]):
            raise GuardError("`lines` takes a range such as 120-180, 120- (to the end) or -50 (the last 50).")
        start, dash, end = match.groups()
        if start:
            first, last = sorted((int(start), int(end or max(count, int(start)) if dash else start)))
        else:
            first, last = (count - int(end) + 1, count) if dash == "-" else (1, int(end))
        yield max(first, 1), min(max(last, 1), count)


def _merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged = spans[:1]
    for first, last in spans[1:]:
        if first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged
