"""Why a run failed: the lines that report trouble, the nearer to its verdict the better, each with its block."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from mcp_guard.views.textual.margins import unstamped
from mcp_guard.views.textual.severity import Severity, severity
from mcp_guard.views.textual.templates import Template, Words, plain_words, without_digits

_MARKED = "##[error]"
"""How GitHub Actions and Azure Pipelines mark the failure of a step."""
_STEP = ("##[group]Run ", "##[section]Starting")
_EXIT = re.compile(r"exit(?:ed with)? (?:code|status)\W{1,3}[1-9]")
_PLACE = re.compile(r"""\w\.[A-Za-z]\w{0,5}(?:[:(]|"?,? line )\d""")
_LIBRARY = re.compile(
    r"node_modules|(?:site|dist)-packages|node:|/rustc/|/usr/|/lib/python|java\.base|org\.junit|<frozen"
)
_VALUE = re.compile(r"^\s*+[-+>](?![-+>])|\b(?:expect|actual|received|got|want|left|right|assert)", re.IGNORECASE)
_WORD = re.compile(r"\w++(?!%)|^\s*+[-+](?= )")

_WORTH = {Severity.FAILURE: 1.0, Severity.ERROR: 0.6, Severity.SUSPECT: 0.3, Severity.WARNING: 0.2}
_ELSEWHERE = 0.25
"""What a line keeps of its worth if it comes after the verdict, or in another step."""
_HALF_WAY = 30
"""A line's worth halves when this many kinds of error or warning stand between it and the verdict."""
_BELOW, _ABOVE = 0.9, 0.8
"""What each line of a block keeps of the worth of the one before."""
_LEAST = 0.12
_ROUTINE, _LONG_LINE, _LAST_LINES = 20, 200, 40
_READ_CLOSELY, _MOST_BLOCKS, _LONGEST_BLOCK, _WIDTH = 3000, 150, 80, 400


class Failures:
    def __init__(self, lines: Sequence[str], templates: Sequence[Template]) -> None:
        """The lines before the verdict are all read. Of the others, the first and the last of each template."""
        self._lines = lines
        self._routine = {each.words for each in templates if len(each.indexes) > max(len(lines) / 20, _ROUTINE)}
        self._line = cache(lambda index: unstamped(lines[index][:_WIDTH]))
        self._severity = cache(lambda index: severity(self._line(index)))
        known = sorted({each.indexes[at] for each in templates if each.severity > Severity.NONE for at in (0, -1)})
        errors = [index for index in known if self._severity(index) >= Severity.ERROR]
        marked = [index for index in errors if self._line(index).startswith(_MARKED)]
        # A later step may fail too, for want of the first one's files. Only a command has an exit code.
        exits = [index for index in marked if _EXIT.search(self._line(index))]
        self._end = max(exits or marked or errors, default=0)
        self.is_failed_run = bool(marked) or any(map(self._is_verdict, range(len(lines))[-_LAST_LINES:]))
        close = range(self._end + 1)[-_READ_CLOSELY:] if errors else range(0)
        steps = (index for index in range(self._end, -1, -1) if lines[index].startswith(_STEP))
        self._start = next(steps, 0) if marked else 0
        self._troubled = [index for index in sorted({*known, *close}) if self._severity(index) > Severity.NONE]

    def ranked(self) -> Iterator[int]:
        """The most telling first. A line is left out if one before it has all its words."""
        reports = self._reports()
        worth = {self._start: 0.6} if self._start else {}
        for index in sorted(reports, key=reports.__getitem__, reverse=True)[:_MOST_BLOCKS]:
            for at, share in self._block(index):
                worth[at] = max(worth.get(at, 0), share * reports[index])
        told: list[set[object]] = []
        for index in sorted(worth, key=worth.__getitem__, reverse=True):
            line = self._line(index)
            # Another id is worth a short line, or a failure, but not a long message again.
            is_brief = len(line) <= _LONG_LINE or self._severity(index) is Severity.FAILURE
            words = set(_WORD.findall(line) if is_brief else plain_words(line))
            if worth[index] >= _LEAST and not any(map(words.issubset, told)):
                told.append(words)
                yield index

    def block(self, index: int) -> list[int]:
        """The lines that explain this one, the most telling first."""
        return [at for at, share in sorted(self._block(index), key=lambda each: -each[1]) if share >= _LEAST]

    def _is_verdict(self, index: int) -> bool:
        return self._severity(index) is Severity.FAILURE or bool(_EXIT.search(self._line(index)))

    def _reports(self) -> dict[int, float]:
        """What each line of trouble is worth. The tenth of one kind tells less than the first of another."""
        kinds = {index: self._kind(index) for index in self._troubled}
        firsts = {kind: index for index, kind in reversed(kinds.items()) if index >= self._start}
        split = bisect_left(self._troubled, self._end + 1)
        seen: Counter[object] = Counter()
        repeats: Counter[bytes] = Counter()
        worth = {}
        for index in [*reversed(self._troubled[:split]), *self._troubled[split:]]:
            level, _ = kind = kinds[index]
            # The first of a kind is often the cause of the others.
            earlier = 0 if firsts.get(kind) == index else seen[kind] + 0.5
            nearness = _HALF_WAY / (_HALF_WAY + len(seen)) * (1 if self._start <= index <= self._end else _ELSEWHERE)
            worth[index] = _WORTH[level] * nearness / (1 + earlier * (0.15 if level is Severity.FAILURE else 0.5))
            form = without_digits(self._line(index))
            worth[index] /= max(repeats[form] - 1, 1) if earlier else 1
            seen[kind] += 1
            repeats[form] += 1
        return worth

    def _kind(self, index: int) -> tuple[Severity, Words]:
        level = self._severity(index)
        return level, plain_words(self._line(index))[: 2 if level is Severity.FAILURE else 1]

    def _block(self, index: int) -> Iterator[tuple[int, float]]:
        """The line and those around it, as far as the next that passed, each with its share of the line's worth."""
        yield index, 1.0
        below = range(index + 1, self._end + 1 if index == self._end and self._start else len(self._lines))
        for side, kept in (below, _BELOW), (range(index - 1, -1, -1), _ABOVE):
            share = 1.0
            for at in side[:_LONGEST_BLOCK]:
                if self._severity(at) is Severity.PASSED or share < _LEAST or self._line(at).startswith("##["):
                    break
                detail = self._detail(at)
                yield at, share * kept * detail
                share *= kept ** (2 if detail == 1 and _PLACE.search(self._line(at)) else detail**2)

    def _detail(self, index: int) -> float:
        """A failure is told by its message, its values and its place in the project's own code."""
        line = self._line(index)
        if self._severity(index) >= Severity.ERROR:
            return 1
        if not _WORD.search(line) or (not line.startswith(("\t", "  ")) and plain_words(line) in self._routine):
            return 0
        if _LIBRARY.search(line):
            return 0.15
        return 1 if _PLACE.search(line) or _VALUE.search(line) else 0.5
