"""Diffs: an exact head, then each file with its line range and what became of it, then the hunks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mcp_guard.core.amounts import counted
from mcp_guard.views.textual.code import Listing
from mcp_guard.views.textual.excerpt import Quote
from mcp_guard.views.textual.shape import Source

_START = re.compile(r"^(?:diff --(?:git|cc) |@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@)", re.MULTILINE)
_HUNK_HEADER = re.compile(r"(@{2,9}) ((?:[-+]\d{1,9}(?:,\d{1,9})? )+)\1")
_COMMIT = re.compile(r"(?:commit|Commit:|From) [0-9a-f]{7}")
_REMARKS = {
    "new file mode": "new",
    "deleted file mode": "deleted",
    "new mode": "mode {}",
    "rename from": "renamed from {}",
    "copy from": "copied from {}",
    "Binary files": "binary",
    "GIT binary patch": "binary",
}
_REMARK = re.compile(f"({'|'.join(_REMARKS)}) ?(.*)")
_BODY = ("+", "-", " ", "@@", "diff ", "index ", "similarity ", "rename ", "copy ", "old mode", "Only in ", *_REMARKS)
_COMMIT_LEVEL, _FILE, _HUNK = 1, 2, 3
_OPENING = 40_000


@dataclass
class _Change:
    """What a diff does to one file."""

    path: str
    remarks: list[str] = field(default_factory=list)
    hunks: int = 0
    added: int = 0
    removed: int = 0
    is_counted: bool = True
    """False if a hunk is not as long as its header says: it was cut short, or marks words instead of lines."""

    def describe(self) -> str:
        size = [f"+{self.added} -{self.removed}"] * (self.hunks > 0 and self.is_counted)
        return f"{self.path} ({', '.join(self.remarks + size)})" if self.remarks or size else self.path


class Diff(Listing):
    name = "diff"

    def __init__(self, source: Source) -> None:
        levels, changes = _read(source.lines)
        super().__init__(source, {source.index_of(at + 1): level for at, level in levels.items()})
        self._changes = {source.index_of(at + 1): change for at, change in changes.items()}

    def describe(self) -> str:
        changes = self._changes.values()
        if not changes:
            return "a diff"
        size = f", +{sum(each.added for each in changes)} -{sum(each.removed for each in changes)}"
        files = counted(len({change.path for change in changes}), "file")
        return f"a diff of {files}{size * all(change.is_counted for change in changes)}"

    def heading(self, index: int) -> Quote:
        quote = super().heading(index)
        return Quote(index, self._changes[index].describe(), quote.through) if index in self._changes else quote

    def context(self, index: int) -> Iterable[int]:
        return self.above(index)


def is_diff(text: str) -> bool:
    """A hunk that begins early and whose kind of line goes on. A test's report may quote one in passing."""
    opening = text[:_OPENING]
    if not (start := _START.search(opening)):
        return False
    lines = [line for line in opening[start.start() :].split("\n") if line]
    return start.start() < len(opening) * 0.7 and sum(line.startswith(_BODY) for line in lines) > len(lines) * 0.7


def parse(source: Source) -> Diff | None:
    return Diff(source) if is_diff(source.text) else None


def _read(lines: Sequence[str]) -> tuple[dict[int, int], dict[int, _Change]]:
    """By line, the level of each heading, and the change to each file."""
    levels: dict[int, int] = {}
    changes: dict[int, _Change] = {}
    change, in_header, at = _Change(""), False, 0
    while at < len(lines):
        line = lines[at]
        if header := _HUNK_HEADER.match(line):
            levels[at], in_header = _HUNK, False
            at = _read_hunk(lines, at + 1, header[2], change)
            continue
        names_files = line.startswith("--- ") and "".join(lines[at + 1 : at + 2]).startswith("+++ ")
        # Plain diff reports a binary file or one that has no counterpart in a single line.
        alone = line.startswith("Only in ") or (line.startswith("Binary files ") and not in_header)
        if alone or line.startswith("diff -") or (names_files and not in_header):
            levels[at], in_header = _FILE, not alone
            change = changes[at] = _Change(line if alone else _path_in(line))
        elif _COMMIT.match(line):
            levels[at], in_header = _COMMIT_LEVEL, False
        elif in_header and line.startswith(("rename to ", "copy to ")):
            change.path = line.partition(" to ")[2]
        elif in_header and (remark := _REMARK.match(line)):
            change.remarks.append(_REMARKS[remark[1]].format(remark[2]))
        if names_files and not lines[next(reversed(changes), 0)].startswith("diff --"):
            old, new = (each[4:].partition("\t")[0] for each in lines[at : at + 2])
            change.path = (old.removeprefix("a/") if new == "/dev/null" else new.removeprefix("b/")).rstrip()
        at += 1
    return levels, changes


def _read_hunk(lines: Sequence[str], at: int, ranges: str, change: _Change) -> int:
    """Count a hunk's lines, and return where it ends. Only its header tells a removed `-- a` from a file's `--- a`."""
    *old, new = (int(each.partition(",")[2] or 1) for each in ranges.split())
    change.hunks += 1
    while at < len(lines) and (new > 0 or max(old, default=0) > 0):
        signs = lines[at][: len(old)].ljust(len(old))  # a merge has a column of signs for each parent
        if not lines[at].startswith("\\"):
            if signs.strip("+- "):
                break
            gone = "-" in signs
            change.removed += gone
            change.added += "+" in signs
            old = [left - (sign == ("-" if gone else " ")) for left, sign in zip(old, signs, strict=True)]
            new -= not gone
        at += 1
    change.is_counted &= not new and not any(old)
    return at


def _path_in(line: str) -> str:
    """Git names a file twice, so the second half of its line is the path, whatever spaces that has."""
    if not line.startswith("diff --git "):
        return line.split(" ", 2)[-1]
    names = line.removeprefix("diff --git ")
    old, new = names[: len(names) // 2], names[len(names) // 2 + 1 :]
    if new.endswith('"'):
        return re.sub(r'^"\w/', '"', new) if old != new else new
    return new if old == new else new[2:] if old[2:] == new[2:] else names.rpartition(" b/")[2]
