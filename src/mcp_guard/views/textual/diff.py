"""Diffs: an exact head, then each file with its line range and what became of it, then the hunks."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice

from mcp_guard.core.amounts import counted
from mcp_guard.views.textual.code import HEAD_SHARE, Listing
from mcp_guard.views.textual.excerpt import Excerpt, Quote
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
_WORD = re.compile(r"\b[^\W\d]++\b")
_RARE, _MOST_HUNKS, _LONGEST_HUNK, _WIDTH = 2, 1000, 40, 200


@dataclass
class _Change:
    """What a diff does to one file."""

    path: str
    remarks: list[str] = field(default_factory=list)
    hunks: int = 0
    added: int = 0
    removed: int = 0
    missing: int = 0
    """The lines that its hunks' headers announce in vain: it was cut short, or marks words instead of lines."""

    def describe(self) -> str:
        size = [f"+{self.added} -{self.removed}"] * (self.hunks > 0 and not self.missing)
        return f"{self.path} ({', '.join(self.remarks + size)})" if self.remarks or size else self.path


class _Hunk:
    """Counts a hunk's lines. Only its header tells a removed `-- a` from a file's `--- a`."""

    def __init__(self, ranges: str, change: _Change) -> None:
        sizes = [int(each.partition(",")[2] or 1) for each in ranges.split()]
        self._parents, self._change = len(sizes) - 1, change  # a merge has a column of signs for each parent
        self._left = sum(sizes)
        change.hunks += 1
        change.missing += self._left

    def takes(self, line: str) -> bool:
        if self._left <= 0 or (counts := _counts(line[: self._parents], self._parents)) is None:
            return False
        added, removed, sides = counts
        self._left -= sides
        self._change.added += added
        self._change.removed += removed
        self._change.missing -= sides if self._left >= 0 else 0
        return True


@lru_cache(256)
def _counts(signs: str, parents: int) -> tuple[bool, bool, int] | None:
    """Whether a line with these signs is added or removed, and in how many versions it stands. None ends a hunk."""
    if signs.startswith("\\"):
        return False, False, 0
    if signs.strip("+- "):
        return None
    return "+" in signs, "-" in signs, signs.count("-") or signs.ljust(parents).count(" ") + 1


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
        return f"a diff of {files}{size * all(not change.missing for change in changes)}"

    def fill(self, excerpt: Excerpt) -> None:
        """What happens to few files, and the edits that are made only once, come before the list of all files."""
        self.open(excerpt, HEAD_SHARE)
        fates = {at: change.remarks[0].split()[0] for at, change in self._changes.items() if change.remarks}
        counts = Counter(fates.values())
        excerpt.take(sorted(fates, key=lambda at: counts[fates[at]]), 0.15, quote=self.heading)
        excerpt.take(self._odd_edits(), 0.25)
        self.outline(excerpt, 1.0)

    def _odd_edits(self) -> list[int]:
        """The lines that add or remove a word as few others do, if most do the same as many others."""
        hunks = islice((at for at, level in self.levels.items() if level == _HUNK), _MOST_HUNKS)
        edits = dict(chain.from_iterable(map(self._edits, hunks)))
        counts = Counter(chain.from_iterable(edits.values()))
        rarest = {at: min(map(counts.__getitem__, words)) for at, words in edits.items() if words}
        odd = [at for at, count in rarest.items() if count <= _RARE]
        return sorted(odd, key=rarest.__getitem__) if len(odd) < len(rarest) / 3 else []

    def _edits(self, hunk: int) -> Iterator[tuple[int, set[str]]]:
        """Each changed line of a hunk, with its words that the other side lacks."""
        body = dict(enumerate(self.passages.texts[hunk + 1 : min(self.ends[hunk], hunk + _LONGEST_HUNK) + 1], hunk + 1))
        for sign, other in "+-", "-+":
            known = {word for line in body.values() if line[0] == other for word in _WORD.findall(line, 1, _WIDTH)}
            for at, line in body.items():
                if line[0] == sign:
                    yield at, {sign + word for word in _WORD.findall(line, 1, _WIDTH) if word not in known}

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
    change, in_header = _Change(""), False
    hunk: _Hunk | None = None
    for at, line in enumerate(lines):
        if hunk and hunk.takes(line):
            continue
        if header := _HUNK_HEADER.match(line):
            levels[at], in_header, hunk = _HUNK, False, _Hunk(header[2], change)
            continue
        hunk = None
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
    return levels, changes


def _path_in(line: str) -> str:
    """Git names a file twice, so the second half of its line is the path, whatever spaces that has."""
    if not line.startswith("diff --git "):
        return line.split(" ", 2)[-1]
    names = line.removeprefix("diff --git ")
    old, new = names[: len(names) // 2], names[len(names) // 2 + 1 :]
    if new.endswith('"'):
        return re.sub(r'^"\w/', '"', new) if old != new else new
    return new if old == new else new[2:] if old[2:] == new[2:] else names.rpartition(" b/")[2]
