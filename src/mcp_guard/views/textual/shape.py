"""What every shape of text has: passages that know their lines, and a way to choose among them."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from heapq import nlargest

from mcp_guard.parsers.screen import visible
from mcp_guard.views.relevance import Query, best_first, total
from mcp_guard.views.textual.cutting import shorten
from mcp_guard.views.textual.decisive import Decisive
from mcp_guard.views.textual.excerpt import Excerpt, Passages, Quote
from mcp_guard.views.textual.headings import Headings, file_titles
from mcp_guard.views.textual.lines import split
from mcp_guard.views.textual.margins import is_stamped
from mcp_guard.views.textual.oddities import oddities

_SAMPLE_RUNS, _RUN_LINES, _SAMPLE_WIDTH = 8, 40, 300
_MOST_CONSIDERED, _CONTEXT_WORTH = 2000, 0.7
_HEADING_WIDTH = 200


class Source:
    """A text with its lines, each worked out once for all the shapes that look at it."""

    def __init__(self, original: str) -> None:
        self.original = original
        self.text = visible(original)
        self.lines, texts, numbers = split(self.text)
        self.filled = Passages(texts, numbers, numbers)
        """The lines that are not blank, one passage each."""

    @cached_property
    def sample(self) -> list[str]:
        """A few runs of lines from all over the text: enough to tell its shape, in a time that does not grow."""
        lines = self.filled.texts
        step = max(len(lines) // _SAMPLE_RUNS, _RUN_LINES)
        return [line[:_SAMPLE_WIDTH] for at in range(0, len(lines), step) for line in lines[at : at + _RUN_LINES]]

    @cached_property
    def files(self) -> list[int]:
        return file_titles(self.text)

    @cached_property
    def headings(self) -> Headings:
        return Headings(self.filled.texts, self.filled.firsts, self.files)

    @cached_property
    def decisive(self) -> Decisive:
        return Decisive(self.filled.texts)

    @cached_property
    def is_repetitive(self) -> bool:
        """Whether it is a program's output, whatever else it looks like."""
        return Decisive(self.sample).is_repetitive

    @cached_property
    def is_stamped(self) -> bool:
        return is_stamped(self.sample)

    def index_of(self, number: int) -> int:
        """A line's place among those that are not blank."""
        return bisect_right(self.filled.firsts, number) - 1


class Shape(ABC):
    name: str
    passages: Passages

    @abstractmethod
    def describe(self) -> str:
        """What the whole is, in a few words."""

    @abstractmethod
    def fill(self, excerpt: Excerpt) -> None:
        """Choose what a reader with no particular question should see, the most telling first."""

    def find(self, words: str) -> dict[int, float]:
        """The passages that match, each with its score, best first. A word that only the context has counts too."""
        scores = Query(words).scores(self.passages.texts)
        totals = total(scores)
        for index in nlargest(_MOST_CONSIDERED, totals, key=totals.__getitem__):
            context = list(self.context(index))
            for term in scores:
                if context and index not in term:
                    totals[index] += _CONTEXT_WORTH * max(term.get(at, 0) for at in context)
        return {index: totals[index] for index in best_first(totals)}

    def context(self, index: int) -> Iterable[int]:
        """The passages without which a match cannot be understood."""
        return self.above(index)

    def caveats(self, index: int) -> Iterable[int]:
        """The warnings and exceptions that govern a passage, the surest first."""
        return []

    def above(self, index: int) -> list[int]:
        """The headings that a passage stands under, the outermost first. It is never shown without them."""
        return []

    def heading(self, index: int) -> Quote:
        return Quote(index, shorten(self.passages.texts[index], _HEADING_WIDTH))

    def excerpt(self, tokens: int, shown: Collection[int] = ()) -> Excerpt:
        return Excerpt(self.passages, tokens, lambda index: map(self.heading, self.above(index)), shown)

    def take_oddities(self, excerpt: Excerpt, share: float = 0.2) -> None:
        excerpt.take(oddities(self.passages.texts), share)

    def nearby(self, index: int) -> Iterable[int]:
        """What else to show beside one of the best matches, as room allows."""
        return index + 1, index - 1


def share_of(pattern: re.Pattern[str], lines: Sequence[str]) -> float:
    """The share of the lines that begin with the pattern."""
    return sum(map(bool, map(pattern.match, lines))) / max(len(lines), 1)
