r"""Text as it reads once its JSON escapes are undone: to a model, `\u0041` is as good as `A`."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from mcp_guard.core.patterns import to_bytes

ESCAPED_WORD = r"\\u00(?i:2[0bdef]|3[0-9a]|[46][0-9a-f]|5[0-9acf]|7[0-9a])"
"""An escape for a character that a key or a phrase is made of. Few encoders write one, so few texts need unescaping."""

DISGUISES = re.compile(
    rb"(\\(?<!\\\\)\\*+u(?i:[02]0[0-9a-f]{2}|fe[0f][0-9a-f]|db40\\++ud[cd][0-9a-f]{2}|d83c\\++udff4))"
)
r"""The escapes of plain or invisible characters, at any depth. The built-in patterns read `\n` and the like as is."""

ALL_ESCAPES = re.compile(rb'(\\(?:["\\/bfnrt]|u(?i:d[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|[0-9a-f]{4})))')

_LEVELS = 3
_DEEP_ESCAPE = re.compile(rb"\\++u")


class Reading:
    """A text as it is written."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def source_offset(self, offset: int) -> int:
        return offset


class _Unescaped(Reading):
    """A text without one level of escapes, and the way back from a place in it to that place in the source."""

    def __init__(self, escaped: Reading, escapes: re.Pattern[bytes]) -> None:
        super().__init__(b"".join(_meanings(escapes.split(escaped.data))))
        self._escaped = escaped
        self._escapes = escapes

    def source_offset(self, offset: int) -> int:
        here, there = self._part_starts
        part = bisect_right(here, offset) - 1
        within_escape = part % 2
        return self._escaped.source_offset(there[part] + (0 if within_escape else offset - here[part]))

    @cached_property
    def _part_starts(self) -> tuple[list[int], list[int]]:
        parts = self._escapes.split(self._escaped.data)
        here, there = ([0, *accumulate(map(len, each[:-1]))] for each in (_meanings(parts), parts))
        return here, there


def readings(data: bytes, escapes: re.Pattern[bytes]) -> Iterator[Reading]:
    """The text as written, then with one more level of escapes undone each time: JSON is often held in JSON."""
    reading = Reading(data)
    yield reading
    for _ in range(_LEVELS):
        if not escapes.search(reading.data):
            return
        reading = _Unescaped(reading, escapes)
        yield reading


def _meanings(parts: list[bytes]) -> list[bytes]:
    """Plain text and escapes alternate in `parts`."""
    meanings = {each: to_bytes(json.loads(b'"%s"' % _DEEP_ESCAPE.sub(rb"\\u", each))) for each in set(parts[1::2])}
    unescaped = parts.copy()
    unescaped[1::2] = map(meanings.__getitem__, parts[1::2])
    return unescaped
