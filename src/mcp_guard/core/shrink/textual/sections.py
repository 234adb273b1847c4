"""Reports of `key: value` lines in indented sections, and drawn trees: every section gets its turn."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import chain

from mcp_guard.core.amounts import counted
from mcp_guard.core.shrink.textual.excerpt import Excerpt, Passages, Quote, shorten
from mcp_guard.core.shrink.textual.log import is_stamped
from mcp_guard.core.shrink.textual.ordering import in_turns, spread
from mcp_guard.core.shrink.textual.shape import Shape, Source, share_of
from mcp_guard.core.shrink.textual.templates import Severity, templates, without_digits

_INDENT = " \t\xa0│├└─┬"
_LABEL = re.compile(r"[^\W\d][\w ./()-]{0,60}:(?:\s|$)|[\[\]{}]")
_BRANCH = re.compile(r"[ \xa0│|]*(?:[├└]─|[|`+\\]-- )")
_ASCII_BRANCH = re.compile(r"[ |]*[|`+\\]-- ")
_PADDING = re.compile(r"(?<=\S) {3,}")
_TOP, _WIDTH, _MOST_DEPTH = -1, 220, 8


class Sections(Shape):
    name = "report"

    def __init__(self, passages: Passages) -> None:
        self.passages = passages
        self._parents: list[int] = []
        self._children: dict[int, list[int]] = {}
        unclosed = [(-1, _TOP)]
        for index, depth in enumerate(map(_depth, passages.texts)):
            while unclosed[-1][0] >= depth:
                unclosed.pop()
            self._parents.append(unclosed[-1][1])
            self._children.setdefault(unclosed[-1][1], []).append(index)
            unclosed.append((depth, index))

    def describe(self) -> str:
        return f"a report with {counted(len(self._children[_TOP]), 'top-level item')}"

    def fill(self, excerpt: Excerpt) -> None:
        top = self._children[_TOP]
        excerpt.take(chain(top[:20], spread(top)), 0.45, quote=self._quote)
        excerpt.take((at for index in self._failures for at in (*self.context(index), index)), 0.2, quote=self._quote)
        excerpt.take(in_turns(self._below(index, 1) for index in top if excerpt.has(index)), quote=self._quote)

    def context(self, index: int) -> Iterable[int]:
        """The sections that hold the line, and a table's header where the line is a row."""
        parents: list[int] = []
        parent = self._parents[index]
        header = self._children[parent][:1] if parent != _TOP and not _LABEL.match(self._bare(index)) else []
        while parent != _TOP and len(parents) < _MOST_DEPTH:
            parents.append(parent)
            parent = self._parents[parent]
        return [*reversed(parents), *header]

    def nearby(self, index: int) -> Iterable[int]:
        return self._below(index, 1) if index in self._children else ()

    @cached_property
    def _failures(self) -> list[int]:
        found = [template for template in templates(self.passages.texts) if template.severity is not Severity.NONE]
        return [template.indexes[0] for template in sorted(found, key=lambda template: -template.severity)]

    def _below(self, parent: int, depth: int) -> Iterable[int]:
        """A section's lines, its children before theirs."""
        children = self._children.get(parent, [])
        yield from children
        if depth < _MOST_DEPTH:
            yield from in_turns(self._below(child, depth + 1) for child in children if child in self._children)

    def _bare(self, index: int) -> str:
        return self.passages.texts[index].lstrip(_INDENT)

    def _quote(self, index: int) -> Quote:
        """A padded row is measured without its padding, which costs next to nothing."""
        line = self.passages.texts[index]
        padding = sum(map(len, _PADDING.findall(line, 0, _WIDTH * 2)))
        return Quote(index, shorten(line, _WIDTH + padding))


def parse(source: Source) -> Sections | None:
    sample = source.sample
    top = [line for line in sample if not _depth(line)]
    labels = [without_digits(label[0]) for label in map(_LABEL.match, top) if label]
    sectioned = len(labels) > len(top) * 0.7 and len(set(labels)) > len(labels) / 3
    nested = len(top) < len(sample) * 0.05
    drawn = share_of(_BRANCH, sample) > 0.6
    return Sections(source.filled) if (sectioned or nested or drawn) and not is_stamped(source) else None


def _depth(line: str) -> int:
    branch = _ASCII_BRANCH.match(line) if "-- " in line else None
    return branch.end() if branch else len(line) - len(line.lstrip(_INDENT))
