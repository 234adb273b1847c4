"""Text with no lines to speak of, such as minified code or a blob: its ends, how each line starts, and glimpses."""

from __future__ import annotations

from itertools import islice

from mcp_guard.core.amounts import counted
from mcp_guard.views.textual.cutting import marked_pieces, name_around, shorten, stretch
from mcp_guard.views.textual.excerpt import Excerpt, Passages, Quote
from mcp_guard.views.textual.ordering import spread
from mcp_guard.views.textual.shape import Shape, Source

_PIECE, _GLIMPSE, _GLIMPSES = 600, 160, 8
_LONG_LINE, _FEW_LINES = 2000, 20


class Plain(Shape):
    name = "text"

    def __init__(self, source: Source) -> None:
        self._size = len(source.text)
        lines = zip(source.filled.texts, source.filled.firsts, strict=True)
        self.passages = Passages.of((piece, at, at) for line, at in lines for piece in marked_pieces(line, _PIECE))

    def describe(self) -> str:
        return f"text of {counted(self._size, 'character')}"

    def fill(self, excerpt: Excerpt) -> None:
        texts = self.passages.texts
        every = range(len(texts))
        excerpt.take([0], 0.6, _PIECE)
        excerpt.take(every[-1:], quote=lambda index: Quote(index, self._end(min(_PIECE, excerpt.tokens // 4))))
        firsts = self.passages.firsts
        excerpt.take((at for at in every[1:] if firsts[at] != firsts[at - 1]), 0.4)
        excerpt.take(every[1:5], max(0.65 - excerpt.used, 0), _PIECE)
        excerpt.take(islice(spread(every), _GLIMPSES), 0.25, quote=lambda at: Quote(at, shorten(texts[at], _GLIMPSE)))

    def _end(self, width: int) -> str:
        """The last piece may be a few characters only, so it is filled up from the one before."""
        same_line = self.passages.firsts[-2:].count(self.passages.firsts[-1])
        end = "".join(self.passages.texts[-same_line:]).replace("……", "")
        start, stop = name_around(end, max(len(end) - width, 0))
        return stretch(end, stop if stop < len(end) else start, len(end))


def parse(source: Source) -> Plain | None:
    lines = len(source.filled)
    return Plain(source) if len(source.text) / lines > (_PIECE if lines < _FEW_LINES else _LONG_LINE) else None
