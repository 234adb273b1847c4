"""`lines`: ranges of lines, exactly as they are."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from mcp_guard.core.amounts import counted
from mcp_guard.core.model import GuardError
from mcp_guard.parsers.detect import parse_data
from mcp_guard.parsers.records import json_path
from mcp_guard.query.answer import Answer, Passage
from mcp_guard.query.tree import Path, is_leaf, members

_NOISE = re.compile(r"lines?|[l#\s\[\]()]")
_RANGE = re.compile(r"([0-9]{0,12})(?:(-|–|—|:|\.\.\.?|to)([0-9]{0,12})(?:end|\$)?)?")
_RUN = 20
"""The lines in one entry of a JSON reply."""
_PAIR = re.compile(r"([0-9]{1,12}),([0-9]{1,12})")


@dataclass(frozen=True)
class _Lines(Answer):
    """Each run of lines has a label. A number on every line would add a quarter to the cost, and spoil a copy."""

    runs: tuple[tuple[int, int], ...] = ()
    """Where in the body each run of lines starts, and the number of its first line."""
    whole: str = ""

    def part(self, start: int, end: int) -> str:
        parts = []
        for (at, number), (stop, _) in pairwise([*self.runs, (len(self.body), 0)]):
            if at < end and start < stop:
                begin, finish = max(at, start), min(stop, end)
                text = self.body[begin:finish].removesuffix("\n")
                first = number + self.body.count("\n", at, begin)
                cuts = ", the first from its middle" * (begin > at and self.body[begin - 1] != "\n")
                cuts += ", the last in part" * (self.body[finish - 1] != "\n")
                span = _span(first, first + text.count("\n"))
                parts.append(f"[Lines {span} of {self.whole}{cuts}, exact]\n{text}")
        return "\n".join(parts)


def read_lines(text: str, query: str, as_json: bool) -> Answer:
    text, where = _lined_text(text)
    lines = text.removesuffix("\n").split("\n")
    spans = _merged(sorted(span for span in _spans(query, len(lines)) if span[0] <= len(lines)))
    if not spans:
        return Answer(f"No such line. The result has {counted(len(lines), 'line')}{where}.")
    whole = f"{len(lines)}{where}"
    if as_json:
        names = ", ".join(_span(*span) for span in spans[:8]) + ", …" * (len(spans) > 8)
        parts = ((at, min(at + _RUN - 1, last)) for first, last in spans for at in range(first, last + 1, _RUN))
        entries = (Passage(first, last, "\n".join(lines[first - 1 : last])).write(as_json) for first, last in parts)
        return Answer(f"Lines {names} of {whole}", "\n".join(entries))
    runs = ["\n".join(lines[first - 1 : last]) + "\n" for first, last in spans]
    starts = zip(accumulate(map(len, runs), initial=0), (first for first, _ in spans), strict=False)
    return _Lines("", "".join(runs), runs=tuple(starts), whole=whole)


def _lined_text(text: str) -> tuple[str, str]:
    """A view of data that is mostly one text, such as a command's `stdout`, numbers the lines of that text."""
    if text.count("\\n") > text.count("\n") and (data := parse_data(text)):
        path, longest = max(_strings(data.value, ()), key=lambda found: len(found[1]), default=((), ""))
        if 2 * len(longest) > len(text) - text.count("\\") and longest.count("\n") > text.count("\n"):
            return longest, f" in the text at {json_path(path)}"
    return text, ""


def _strings(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    if type(value) is str:
        yield path, value
    elif not is_leaf(value):
        for key, member in members(value):
            yield from _strings(member, (*path, key))


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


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
