"""A read of several files: every file's name with its lines, then of each its opening and its outline."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from mcp_guard.core.amounts import counted
from mcp_guard.views.textual.code import is_definition
from mcp_guard.views.textual.document import Outlined
from mcp_guard.views.textual.excerpt import Excerpt
from mcp_guard.views.textual.ordering import in_turns, spread
from mcp_guard.views.textual.shape import Source

_OPENING_LINES, _WIDTH = 3, 160


class Files(Outlined):
    name = "files"

    def __init__(self, source: Source) -> None:
        super().__init__(source.filled, dict.fromkeys(map(source.index_of, source.files), 1))
        self._source = source

    def describe(self) -> str:
        return counted(len(self.headings), "file")

    def fill(self, excerpt: Excerpt) -> None:
        excerpt.take(spread(self.headings), quote=self.heading)
        excerpt.take(self._source.decisive.lines(), 0.2, quote=self._source.decisive.quote)
        excerpt.take(in_turns(self._telling(at) for at in self.headings if excerpt.has(at)), width=_WIDTH)

    def above(self, index: int) -> list[int]:
        return list(dict.fromkeys([*super().above(index), *self._source.headings.above(index)]))

    def _telling(self, title: int) -> Iterator[int]:
        lines, titles = range(title + 1, self.ends[title] + 1), self._source.headings.titles
        outline = [at for at in lines if at in titles or is_definition(self.passages.texts[at])]
        return chain(lines[:_OPENING_LINES], spread(outline), lines)


def parse(source: Source) -> Files | None:
    return Files(source) if source.files else None
