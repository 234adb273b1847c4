"""Reports of `key: value` lines in indented sections, and drawn trees: every section gets its turn."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import chain

from mcp_guard.views.textual.excerpt import Excerpt, Quote
from mcp_guard.views.textual.headings import INDENT, TOP, depth
from mcp_guard.views.textual.ordering import in_turns, spread
from mcp_guard.views.textual.severity import Severity
from mcp_guard.views.textual.shape import Shape, Source, share_of
from mcp_guard.views.textual.templates import without_digits

_LABEL = re.compile(r"[^\W\d][\w ./()-]{0,60}:(?:\s|$)|[\[\]{}]")
_BRANCH = re.compile(r"[ \xa0│|]*(?:[├└]─|[|`+\\]-- )")
_PADDING = re.compile(r"(?<=\S) {3,}")
_WIDTH, _MOST_DEPTH = 220, 8


class Sections(Shape):
    name = "report"

    def __init__(self, source: Source) -> None:
        self.passages, self._source = source.filled, source
        self._children: dict[int, list[int]] = {}
        for index, parent in enumerate(source.headings.parents):
            self._children.setdefault(parent, []).append(index)

    def describe(self) -> str:
        return "a report"

    def fill(self, excerpt: Excerpt) -> None:
        top, decisive = self._children[TOP], self._source.decisive
        failures = [template for template in decisive.templates if template.severity > Severity.NONE]
        failures.sort(key=lambda template: -template.severity)
        excerpt.take(decisive.lines(), 0.25, quote=decisive.quote)
        self.take_oddities(excerpt)
        excerpt.take(chain(top[:20], spread(top)), 0.45, quote=self.heading)
        troubles = (at for each in failures for at in (*self.context(each.indexes[0]), each.indexes[0]))
        excerpt.take(troubles, 0.2, quote=self.heading)
        excerpt.take(in_turns(self._below(index, 1) for index in top if excerpt.has(index)), quote=self.heading)

    def above(self, index: int) -> list[int]:
        return self._source.headings.above(index)

    def context(self, index: int) -> Iterable[int]:
        """The sections that hold the line, and a table's header where the line is a row."""
        parent = self._source.headings.parents[index]
        header = self._children[parent][:1] if parent != TOP and not _LABEL.match(self._bare(index)) else []
        return [*self.above(index), *header]

    def nearby(self, index: int) -> Iterable[int]:
        return self._below(index, 1) if index in self._children else ()

    def _below(self, parent: int, level: int) -> Iterable[int]:
        """A section's lines, its children before theirs."""
        children = self._children.get(parent, [])
        yield from children
        if level < _MOST_DEPTH:
            yield from in_turns(self._below(child, level + 1) for child in children if child in self._children)

    def _bare(self, index: int) -> str:
        return self.passages.texts[index].lstrip(INDENT)

    def heading(self, index: int) -> Quote:
        """A padded row is measured without its padding, which costs next to nothing."""
        line = self.passages.texts[index]
        padding = sum(map(len, _PADDING.findall(line, 0, _WIDTH * 2)))
        return self._source.decisive.quote(index, _WIDTH + padding)


def parse(source: Source) -> Sections | None:
    sample = source.sample
    top = [line for line in sample if not depth(line)]
    labels = [without_digits(label[0]) for label in map(_LABEL.match, top) if label]
    sectioned = len(labels) > len(top) * 0.7 and len(set(labels)) > len(labels) / 3
    nested = len(top) < len(sample) * 0.05
    drawn = share_of(_BRANCH, sample) > 0.6
    return Sections(source) if (sectioned or nested or drawn) and not source.is_stamped else None
