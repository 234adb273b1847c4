"""Passages chosen within a budget, shown in their own order with line numbers and marked gaps."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise

from mcp_guard.core.tokens import estimate
from mcp_guard.views.textual.cutting import shorten

WIDTH = 320
"""The characters of a passage that are shown, unless a shape says otherwise."""
_PATIENCE = 6
"""How many passages may fail to fit before the search for a shorter one ends."""
_LARGEST_PART, _SHORT_LINE_TOKENS = 0.7, 40


@dataclass(frozen=True)
class Passages:
    """A text's parts in order, each with its first and last line in the original. Columns, as there may be millions."""

    texts: Sequence[str]
    firsts: Sequence[int]
    lasts: Sequence[int]
    handles: Mapping[int, str] = field(default_factory=dict)
    """By index, a part that stays however much its passage is shortened."""

    @classmethod
    def of(cls, rows: Iterable[tuple[str, int, int]]) -> Passages:
        texts, firsts, lasts = tuple(zip(*rows, strict=True)) or ((), (), ())
        return cls(texts, firsts, lasts)

    def __len__(self) -> int:
        return len(self.texts)


@dataclass(frozen=True)
class Quote:
    """A passage as it is to be shown."""

    index: int
    text: str
    through: int = 0
    """For a heading, the last line of its section. The range tells where the gap after it begins."""
    below: int = 0
    """How many of the passage's lines come before this part of it."""


class Excerpt:
    def __init__(
        self, passages: Passages, tokens: int, headings: Callable[[int], Iterable[Quote]], shown: Collection[int] = ()
    ) -> None:
        """No passage is shown without its `headings`. `shown` are passages that the reader has had already."""
        self._headings = headings
        self.tokens = tokens
        self.spent = 0
        self.quotes: dict[int, Quote] = {}
        self._passages = passages
        self._shown = shown
        self._order: list[int] = []
        self._preface: list[str] = []
        self._head = 0

    @property
    def lines(self) -> set[int]:
        """The original's lines that are shown, whole or in part."""
        spans = (range(self._first(quote), self._last(quote) + 1) for quote in self.quotes.values())
        return set(chain(range(1, self._head + 1), *spans))

    def say(self, lines: Iterable[str], share: float = 1.0) -> int:
        """Put lines above the passages, until one does not fit in a share of the budget. Returns how many did."""
        limit, before = self._limit(share), len(self._preface)
        for line in lines:
            if self.spent + (cost := estimate(line) + 1) > limit:
                break
            self._preface.append(line)
            self.spent += cost
        return len(self._preface) - before

    def open_with(self, lines: Sequence[str], share: float) -> None:
        """Begin with the text's own first lines, exact and unnumbered."""
        self._head = self.say(lines, share)

    def take(
        self,
        indexes: Iterable[int],
        share: float = 1.0,
        width: int = WIDTH,
        quote: Callable[[int], Quote] | None = None,
    ) -> None:
        """Add passages in the order given, while they fit in a share of the budget."""
        limit, misses = self._limit(share), 0
        # No one passage should crowd out all others, whatever a character costs in its script.
        most = max(int(self.tokens * share * _LARGEST_PART), min(_SHORT_LINE_TOKENS, self.tokens // 3))
        for index in indexes:
            if not 0 <= index < len(self._passages) or self.has(index):
                continue
            chosen = quote(index) if quote else Quote(index, shorten(self._passages.texts[index], width))
            if (cost := estimate(chosen.text)) > most:
                chosen = replace(chosen, text=shorten(chosen.text, len(chosen.text) * most // cost))
            misses += not self._add_with_headings(chosen, limit)
            if misses == _PATIENCE:
                return

    @property
    def used(self) -> float:
        """The share of the budget that is spent."""
        return self.spent / max(self.tokens, 1)

    def has(self, index: int) -> bool:
        return index in self.quotes or index in self._shown or self._passages.firsts[index] <= self._head

    def render(self) -> str:
        """Lines were priced one by one. Should the whole cost more, the last chosen go."""
        while estimate(text := "\n".join([*self._preface, *self._body()])) > self.tokens:
            if self.quotes:
                self._order.remove(self.quotes.popitem()[0])
            else:
                self._preface.pop()
                self._head = min(self._head, len(self._preface))
        return text

    def widest_gap(self) -> tuple[int, int] | None:
        """The first and last line of the longest stretch left out."""
        edges = sorted(
            {bisect_right(self._passages.firsts, self._head) - 1, *self._order, *self._shown, len(self._passages)}
        )
        before, after = max(pairwise(edges), key=lambda pair: pair[1] - pair[0])
        return (self._passages.firsts[before + 1], self._passages.lasts[after - 1]) if after - before > 1 else None

    def _limit(self, share: float) -> float:
        return min(self.spent + self.tokens * share, self.tokens)

    def _add_with_headings(self, quote: Quote, limit: float) -> bool:
        spent, count = self.spent, len(self.quotes)
        for each in (*self._headings(quote.index), quote):
            if each.index not in self.quotes and self._passages.firsts[each.index] > self._head:
                self._add(each)
        if self.spent <= limit:
            return True
        while len(self.quotes) > count:
            self._order.remove(self.quotes.popitem()[0])
        self.spent = spent
        return False

    def _add(self, quote: Quote) -> None:
        at = bisect_left(self._order, quote.index)
        before = self.quotes[self._order[at - 1]] if at else None
        after = self.quotes[self._order[at]] if at < len(self._order) else None
        added = [self._gap(before, quote), self._line(quote), self._gap(quote, after)]
        self.spent += sum(map(_cost, added)) - _cost(self._gap(before, after))
        self.quotes[quote.index] = quote
        self._order.insert(at, quote.index)

    def _body(self) -> list[str]:
        lines: list[str] = []
        before = None
        for index in self._order:
            lines += self._gap(before, self.quotes[index]), self._line(self.quotes[index])
            before = self.quotes[index]
        return list(filter(None, [*lines, self._gap(before, None)])) if lines or self._preface else []

    def _line(self, quote: Quote) -> str:
        first = self._first(quote)
        handle = self._passages.handles.get(quote.index, "")
        place = f"{first}-{quote.through}" if quote.through > first else first
        return f"{place}: {quote.text}" + ("" if handle in quote.text else handle)

    def _first(self, quote: Quote) -> int:
        return min(self._passages.firsts[quote.index] + quote.below, self._passages.lasts[quote.index])

    def _last(self, quote: Quote) -> int:
        """A passage that is shown whole may have been put together from more lines than it has."""
        last = self._passages.lasts[quote.index]
        is_whole = quote.text == self._passages.texts[quote.index].rstrip()
        return last if is_whole else min(self._first(quote) + quote.text.count("\n"), last)

    def _gap(self, before: Quote | None, after: Quote | None) -> str:
        """The mark between two quotes. None stands for the head and for the end."""
        firsts, lasts = self._passages.firsts, self._passages.lasts
        start = self._last(before) if before else self._head
        end = self._first(after) - 1 if after else lasts[-1]
        following = before.index + 1 if before else bisect_right(firsts, self._head)
        if following == (after.index if after else len(firsts)) and not (after and after.below):
            return ""
        # A heading's range already tells where the gap begins. The last gap is always counted.
        if end <= start or (after and before and before.through > firsts[before.index]):
            return "…"
        return f"… {end - start} line{'s' * (end - start > 1)}"


def _cost(line: str) -> int:
    return estimate(line + "\n") if line else 0
