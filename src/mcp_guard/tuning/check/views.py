"""Finds what a view says and its original does not."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from typing import Any

from mcp_guard.tuning.check.forms import cell_value, cells
from mcp_guard.tuning.check.records import Records
from mcp_guard.tuning.check.source import Source, is_excerpt, phrases
from mcp_guard.tuning.check.values import Document, bare, leaves

_OF_LINES = re.compile(r"\[?[\d,]+ of [\d,]+ lines? of")
_NUMBERED = re.compile(r"(\d{1,12})(?:-\d+)?: (.*)")
_ALSO = re.compile(r"Also at line \d+: (?:\[next\])?(.*)")
_ROW = re.compile(r"\|?\d{1,12}\|")
_STATED = re.compile(r"=((?:(?!; ).)*+)")
_COUNTED = re.compile(r"[:,] ((?:(?![:,] ).)*?) ×\d")
_TALLY = re.compile(r"(?:\A|(?<=\d); )(.+?): (.+? ×\d+)(?=; |\Z)")
_TALLY_ITEM = re.compile(r"(.+?) ×(\d+)(?:, |\Z)")
_RANGE = re.compile(r" (-?\d\S*) to (-?\d\S*?)(?:; |\Z)")
_FIGURES = re.compile(
    r"×\d+\b(?!\.\d)|\{\d+\}|\[\d+\]|\(of \d+\)|\((?:\d+ others|none)\)|(?:(?<=…)|and )\d+ (?:more|keys)"
)


class View:
    """The claims of a view of one original. Each method gives those that are untrue."""

    def __init__(self, text: str, data: Document | None, note: str) -> None:
        self._source = Source(text)
        self._data = data
        self._note = note
        self._records = Records(self._source, data, note)

    def in_text(self, text: str) -> Iterator[str]:
        lines = text.split("\n")
        head = self._head(lines)
        for number, (shown, actual) in enumerate(head, 1):
            if not is_excerpt(shown, actual):
                yield f"line {number} does not say: {shown}"
        names: list[str] = []
        for line in lines[len(head) :]:
            markdown = line.startswith("|")
            if line.removeprefix("|").startswith("#|"):
                names = [bare(cell_value(name)) for name in cells(line, markdown=markdown)]
                del names[len(names) - (markdown and names[-1] == "more") :]
            elif names and _ROW.match(line):
                row = cells(line, markdown=markdown)
                yield from self._in_row(
                    {name: cell_value(cell) for name, cell in zip(names, row, strict=False) if cell}
                )
                yield from self._in_line("|".join(row[len(names) :]))
            else:
                yield from self._in_line(line)

    def in_value(self, view: dict[str, Any]) -> Iterator[str]:
        """A view in JSON or TOON."""
        for name, part in view.items():
            if name == "counts":
                for field, tally in part.items():
                    yield from self._unsaid(tally)
                    yield from self._miscounted(field, ((label, bare(count)) for label, count in tally.items()))
            elif isinstance(part, dict):
                yield from self.in_leaves(leaves(part))
            elif name not in ("note", "result_ref"):
                for item in part if isinstance(part, list) else [part]:
                    yield from self._in_row(item) if isinstance(item, dict) else self.in_text(bare(item))

    def in_leaves(self, shown: Iterable[tuple[str, Any]]) -> Iterator[str]:
        return self._unsaid(leaf for _, leaf in shown)

    def _head(self, lines: list[str]) -> list[tuple[str, str]]:
        """A view of code starts with an exact copy, unnumbered. Its lines, each with the original's."""
        unnumbered = takewhile(lambda line: not (line.startswith("…") or _NUMBERED.match(line)), lines)
        pairs = list(zip(unnumbered, self._source.lines, strict=False))
        is_copy = 2 * sum(ours.strip() == theirs.strip() for ours, theirs in pairs) > len(pairs)
        return pairs if is_copy and _OF_LINES.match(self._note) else []

    def _in_line(self, line: str) -> Iterator[str]:
        if numbered := _NUMBERED.fullmatch(line):
            if not any(source.says_at(int(numbered[1]), numbered[2]) for source in self._numbered_texts):
                yield f"line {numbered[1]} does not say: {numbered[2]}"
            return
        if also := _ALSO.fullmatch(line):
            yield from self._unsaid(_words(also[1]))
            return
        title, _, rest = line.partition(": ")
        if title == "Ranges":
            yield from self._unsaid(end for ends in _RANGE.findall(rest) for end in ends)
        for name, tally in _TALLY.findall(rest) if title == "Counts" else ():
            yield from self._miscounted(name, _TALLY_ITEM.findall(tally))
        # Values may hold the marks that part them, so they are sought word by word.
        for value in (*_STATED.findall(line), *_COUNTED.findall(line)):
            yield from self._unsaid(_words(value))
        # Elsewhere the view's words mingle with the original's. But it has no ids, versions or decimals of its own.
        yield from self._unsaid(word for word in _words(line) if re.search(r"\d", word) and not word.isdigit())

    def _in_row(self, row: dict[str, Any]) -> Iterator[str]:
        index = int(bare(row.pop("#")))
        for name, shown in row.items():
            yield from self._records.misquoted(index, name, shown)

    def _miscounted(self, name: str, tally: Iterable[tuple[str, str]]) -> Iterator[str]:
        counts: dict[str, int] = {}
        for written, count in tally:
            label = bare(cell_value(written))  # 1 and "1" are counted together
            counts[label] = counts.get(label, 0) + int(count)
        return self._records.miscounted(name, counts)

    def _unsaid(self, values: Iterable[Any]) -> Iterator[str]:
        return (f"the original does not say: {item}" for item in self._source.lacks(values))

    @cached_property
    def _numbered_texts(self) -> list[Source]:
        """What line numbers may refer to: the original, or a long text within it."""
        if self._data is None:
            return [self._source]
        inner = max((bare(leaf) for _, leaf in leaves(self._data.value)), key=len)
        return [self._source, Source(inner)]


def _words(text: str) -> Iterator[str]:
    """Without the view's own figures."""
    return (word for run in phrases(_FIGURES.sub(" ", text)) for word in run)
