"""Putting `[REDACTED:kind]` in the place of secrets, so that JSON stays JSON."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mcp_guard.core import jsontext

_JSON_START = re.compile(rb'\s*+[\[{"]')
_JSON_SCALAR = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[^\s\[\]{},:"]++')
_KEY_END = re.compile(rb"\s*+:")
_BOM = "\ufeff".encode()


class Span(NamedTuple):
    start: int
    end: int
    kind: str


_Edit = tuple[int, int, bytes]


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap joined under the kind of the first."""
    joined: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        if joined and span.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(joined[-1].end, span.end))
        else:
            joined.append(span)
    return joined


def blank(data: bytes, spans: Sequence[Span]) -> bytes:
    edits = _json_edits(data, spans) if is_json(data) else ((span.start, span.end, _marker(span)) for span in spans)
    pieces, done = [], 0
    for start, end, replacement in edits:
        pieces += [data[done:start], replacement]
        done = end
    return b"".join([*pieces, data[done:]])


def is_json(data: bytes) -> bool:
    """One JSON value, or one on each line."""
    data = data.removeprefix(_BOM)
    if not _JSON_START.match(data):
        return False
    return _parses(data) or all(_parses(line) for line in data.splitlines() if line.strip())


def _parses(data: bytes) -> bool:
    try:
        jsontext.loads(data)
    except ValueError:
        return False
    return True


def _json_edits(data: bytes, spans: Sequence[Span]) -> Iterator[_Edit]:
    """Only the insides of strings change, and numbers as a whole: the punctuation within a span stays."""
    first = 0
    keys: dict[bytes, int] = {}
    for scalar in _JSON_SCALAR.finditer(data):
        start, end = scalar.span()
        if end <= spans[first].start:
            continue
        while spans[first].end <= start:
            first += 1
            if first == len(spans):
                return
        if not data.startswith(b'"', start):
            if spans[first].start < end:
                yield start, end, b'"%s"' % _marker(spans[first])
            continue
        edits = list(_string_edits(start + 1, end - 1, spans, first))
        yield from edits
        # Two keys that differ only in their secrets must not become one.
        if edits and _KEY_END.match(data, end) and (number := keys.setdefault(scalar[0], len(keys))):
            yield end - 1, end - 1, b"#%d" % (number + 1)


def _string_edits(start: int, end: int, spans: Sequence[Span], first: int) -> Iterator[_Edit]:
    for index in range(first, len(spans)):
        span = spans[index]
        if span.start >= end:
            return
        if max(start, span.start) < min(end, span.end):
            yield max(start, span.start), min(end, span.end), _marker(span)


def _marker(span: Span) -> bytes:
    return f"[REDACTED:{span.kind}]".encode()
