r"""Text as it reads once its JSON escapes are undone: to a model, `\u0041` is as good as `A`."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from mcp_guard.core.guard.patterns import to_bytes

ESCAPED_WORD = r"\\u00(?i:2[0bdef]|3[0-9a]|[46][0-9a-f]|5[0-9af]|7[0-9a])"
"""An escape for a character that a key or a phrase is made of. Few encoders write one, so few texts need unescaping."""

_LEVELS = 3
_ESCAPE = re.compile(rb'(\\(?:["\\/bfnrt]|u(?i:d[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|[0-9a-f]{4})))')


class Reading:
    """One way to read a text, and the way back from a place in it to the same place in the text as written."""

    def __init__(self, data: bytes, escaped: Reading | None = None) -> None:
        self.data = data
        self._escaped = escaped

    def source_offset(self, offset: int) -> int:
        if self._escaped is None:
            return offset
        here, there = self._part_starts
        part = bisect_right(here, offset) - 1
        within_escape = part % 2
        return self._escaped.source_offset(there[part] + (0 if within_escape else offset - here[part]))

    @cached_property
    def _part_starts(self) -> tuple[list[int], list[int]]:
        assert self._escaped is not None
        parts = _ESCAPE.split(self._escaped.data)
        here, there = ([0, *accumulate(map(len, each[:-1]))] for each in (_unescaped(parts), parts))
        return here, there


def readings(data: bytes) -> Iterator[Reading]:
    """The text as written, then with one more level of escapes undone each time: JSON is often held in JSON."""
    reading = Reading(data)
    yield reading
    for _ in range(_LEVELS):
        parts = _ESCAPE.split(reading.data)
        if len(parts) == 1:
            return
        reading = Reading(b"".join(_unescaped(parts)), reading)
        yield reading


def _unescaped(parts: list[bytes]) -> list[bytes]:
    """Plain text and escapes alternate in `parts`."""
    meanings = {escape: to_bytes(json.loads(b'"%s"' % escape)) for escape in set(parts[1::2])}
    unescaped = parts.copy()
    unescaped[1::2] = map(meanings.__getitem__, parts[1::2])
    return unescaped
