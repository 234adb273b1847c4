"""Entries of several lines each, such as commits or search hits: what they share, one in full, and their headlines."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, pairwise

from mcp_guard.core.relevance import rank
from mcp_guard.core.shrink.textual.excerpt import Excerpt, Passages, shorten
from mcp_guard.core.shrink.textual.ordering import spread
from mcp_guard.core.shrink.textual.shape import Shape, Source
from mcp_guard.core.shrink.textual.templates import Severity, templates, without_digits

_FIELD = re.compile(r"[\s*-]{0,8}([^\W\d][\w -]{0,28})\**:\**(?:\s+|$)")
_OPENER = re.compile(r"[*#\[ -]{0,4}(?:[^\W\d][\w -]{0,28}:|[^\W\d]{2,20} |\d{1,6}[.)\]] )|[-=*_]{3,}$")
_LEVEL = re.compile(r"info|debug|warn|warning|error|note|trace", re.IGNORECASE)
_FEWEST_ENTRIES, _OPENING_LINES, _LOOKED_AT, _MOST_LINES = 5, 12, 1500, 14
_FEW_VALUES, _WIDTH = 6, 160


class Entries(Shape):
    name = "entries"

    def __init__(self, passages: Passages, starts: list[int]) -> None:
        self.passages = passages
        self._starts = starts
        self._spans = [range(start, end) for start, end in pairwise([*starts, len(passages)])]

    def describe(self) -> str:
        return f"{len(self._spans):,} entries"

    def fill(self, excerpt: Excerpt) -> None:
        texts, spans = self.passages.texts, self._spans
        excerpt.say(filter(None, map(self._tally, self._fields)), 0.2)
        excerpt.take(chain(spans[0][:_MOST_LINES], range(self._starts[0])), 0.3)
        excerpt.take(chain(spans[-1][:_MOST_LINES], [len(texts) - 1]), 0.15, _WIDTH)
        excerpt.take((at for index in self._odd() for at in (self._headline(self._span(index)), index)), 0.2, _WIDTH)
        headlines = map(self._headline, chain(spans[:12], spread(spans)))
        excerpt.take(headlines, 0.8 - excerpt.used, _WIDTH)

    def find(self, words: str) -> list[int]:
        """Entries are ranked whole, as the words may stand on different lines. Each answers with its best line."""
        texts = self.passages.texts
        spans = [span for span in (range(self._starts[0]), *self._spans) if span]
        found = [spans[at] for at in rank(["\n".join(texts[span.start : span.stop]) for span in spans], words)]
        best = [span[next(iter(rank(texts[span.start : span.stop], words)), 0)] for span in found[:_LOOKED_AT]]
        return best + [span.start for span in found[_LOOKED_AT:]]

    def context(self, index: int) -> Iterable[int]:
        return self._span(index)[: len(self._fields) + 2]

    def nearby(self, index: int) -> Iterable[int]:
        return self._span(index)[:_MOST_LINES]

    def _span(self, index: int) -> range:
        at = bisect_right(self._starts, index)
        return self._spans[at - 1] if at else range(self._starts[0])

    @cached_property
    def _values(self) -> dict[str, dict[str, list[int]]]:
        """For each label, the lines that give each of its values."""
        values: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, line in enumerate(self.passages.texts):
            if field := _FIELD.match(line):
                values[field[1]][line[field.end() :].rstrip()].append(index)
        return values

    @cached_property
    def _fields(self) -> list[str]:
        """The labels that most entries have."""
        most = len(self._spans) / 2
        return [label for label, values in self._values.items() if sum(map(len, values.values())) > most][:_MOST_LINES]

    def _tally(self, label: str) -> str:
        values = self._values[label]
        if len(values) > len(self._spans) / 2 or "" in values:
            return ""
        commonest = sorted(values, key=lambda value: -len(values[value]))[:_FEW_VALUES]
        counts = ", ".join(f"{shorten(value, 60)} ×{len(values[value])}" for value in commonest)
        return f"{label}: {counts}" + (f", and {len(values) - _FEW_VALUES} more" if len(values) > _FEW_VALUES else "")

    def _odd(self) -> Iterator[int]:
        """Lines with a rare value in a field of few values, then lines that report a failure."""
        for label in self._fields:
            if len(values := self._values[label]) <= max(_FEW_VALUES, len(self._spans) / 20):
                yield from (lines[0] for lines in values.values() if len(lines) <= len(self._spans) / 20)
        failures = (found for found in templates(self.passages.texts) if found.severity is Severity.ERROR)
        yield from islice((found.indexes[0] for found in failures), 4)

    def _headline(self, span: range) -> int:
        """The entry's first line that has words of its own, unlike an id, a date or a name that recurs."""
        texts = self.passages.texts
        telling = (at for at in span[:_MOST_LINES] if self._wordy(texts[at]))
        return next(telling, span.start)

    def _wordy(self, line: str) -> bool:
        field = _FIELD.match(line)
        if field and field[1] in self._fields:
            return field[1] == self._title
        return not self._title and _letters(line) > 8

    @cached_property
    def _title(self) -> str:
        """The first field whose values are words, and seldom the same."""
        for label in self._fields:
            values = list(islice(self._values[label], _LOOKED_AT))
            forms = {without_digits(value) for value in values if _letters(value) > len(value[:_WIDTH]) / 2}
            if len(forms) > min(len(self._spans), _LOOKED_AT) / 2:
                return label
        return ""


def parse(source: Source) -> Entries | None:
    """An opener is a way to begin a line that recurs from near the top on, with the same label after it each time."""
    lines = source.filled.texts
    opening = lines[:_LOOKED_AT]
    keys = list(map(_key, opening))
    for key in filter(None, dict.fromkeys(keys[:_OPENING_LINES])):
        starts = [index for index, other in enumerate(keys) if other == key]
        if len(starts) >= _FEWEST_ENTRIES and starts[-1] > len(opening) * 0.7 and _share_a_label(opening, starts):
            starts = [index for index, line in enumerate(lines) if _key(line) == key]
            return Entries(source.filled, starts) if starts[-1] > len(lines) * 0.7 else None
    return None


def _key(line: str) -> bytes:
    opener = _OPENER.match(line)
    return without_digits(opener[0]) if opener else b""


def _share_a_label(lines: Sequence[str], starts: list[int]) -> bool:
    labels: Counter[str] = Counter()
    for start, end in pairwise(starts):
        labels.update({field[1] for field in map(_FIELD.match, lines[start + 1 : end]) if field})
    return any(count >= (len(starts) - 1) * 0.8 and not _LEVEL.fullmatch(label) for label, count in labels.items())


def _letters(text: str) -> int:
    """How many characters stand in plain words."""
    return sum(len(word) for word in text[:_WIDTH].split() if word.strip(".,:;!?()").isalpha())
