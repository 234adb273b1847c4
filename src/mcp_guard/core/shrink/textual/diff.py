"""Diffs: an exact head, then each file with its line range and the size of its change, then the hunks."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from mcp_guard.core.amounts import counted
from mcp_guard.core.shrink.textual.code import Listing
from mcp_guard.core.shrink.textual.excerpt import Quote
from mcp_guard.core.shrink.textual.shape import Source

_START = re.compile(r"^(?:diff --(?:git|cc) |@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@)", re.MULTILINE)
_BODY = ("+", "-", " ", "@@", "diff ", "index ")
_COMMIT = re.compile(r"(?:commit|Commit:|From) [0-9a-f]{7}")
_COMMIT_LEVEL, _FILE, _HUNK = 1, 2, 3
_OPENING = 40_000


class Diff(Listing):
    name = "diff"

    def describe(self) -> str:
        return f"a diff of {counted(len(self._files), 'file')}, {self._size(0, len(self.passages))}"

    def heading(self, index: int) -> Quote:
        quote = super().heading(index)
        if self.levels[index] != _FILE:
            return quote
        path = self.passages.texts[index][:400].rpartition(" b/")[2]
        return Quote(index, f"{path} ({self._size(index, self.ends[index] + 1)})", quote.through)

    def context(self, index: int) -> Iterable[int]:
        at = bisect_right(self._files, index)
        return *self._files[at - 1 : at], *super().context(index)

    @cached_property
    def _files(self) -> list[int]:
        return [index for index, level in self.levels.items() if level == _FILE]

    def _size(self, start: int, end: int) -> str:
        signs = Counter(line[0] for line in self.passages.texts[start:end] if not line.startswith(("+++ ", "--- ")))
        return f"+{signs['+']} -{signs['-']}"


def is_diff(text: str) -> bool:
    """A hunk that begins early and whose kind of line goes on. A test's report may quote one in passing."""
    opening = text[:_OPENING]
    if not (start := _START.search(opening)):
        return False
    lines = [line for line in opening[start.start() :].split("\n") if line]
    return start.start() < len(opening) * 0.7 and sum(line.startswith(_BODY) for line in lines) > len(lines) * 0.7


def parse(source: Source) -> Diff | None:
    if not is_diff(source.text):
        return None
    opener = "diff " if source.text.startswith("diff ") or "\ndiff " in source.text else "+++ "
    levels = {}
    for index, line in enumerate(source.filled.texts):
        if line.startswith((opener, "@@ ")):
            levels[index] = _HUNK if line[0] == "@" else _FILE
        elif _COMMIT.match(line):
            levels[index] = _COMMIT_LEVEL
    return Diff(source, levels)
