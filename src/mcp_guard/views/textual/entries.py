"""Entries of several lines each, such as commits or search hits: what they share, one in full, and their headlines."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, pairwise

from mcp_guard.views.textual.cutting import shorten
from mcp_guard.views.textual.excerpt import Excerpt
from mcp_guard.views.textual.ordering import in_turns, spread
from mcp_guard.views.textual.severity import Severity
from mcp_guard.views.textual.shape import Shape, Source
from mcp_guard.views.textual.templates import templates, without_digits

_FIELD = re.compile(r"[\s*-]{0,8}([^\W\d][\w -]{0,28})\**:\**(?:\s+|$)")
_OPENER = re.compile(r"[*#\[ -]{0,4}(?:[^\W\d][\w -]{0,28}:|[^\W\d]{2,20} |\d{1,6}[.)\]] )|[-=*_]{3,}$")
_RULE = re.compile(r"[-=*_]{3,}$")
_NUMBER = re.compile(r"[*#\[ -]{0,4}(\d{1,6})[.)\]] ")
_TITLE = re.compile("title|name|subject|message|summary", re.IGNORECASE)
_LEVEL = re.compile(r"info|debug|warn|warning|note|help|trace|caused by|.*(?:error|exception)", re.IGNORECASE)
_FEWEST_ENTRIES, _OPENING_LINES, _LOOKED_AT, _MOST_LINES = 5, 12, 1500, 14
_LONGEST_ENTRY, _FEW_ENTRIES = 60, 30
_FEW_VALUES, _WIDTH, _MOST_SCANNED = 6, 160, 5000


class Entries(Shape):
    name = "entries"

    def __init__(self, source: Source, starts: list[int]) -> None:
        self.passages, self._source = source.filled, source
        self._starts = starts
        self._spans = [range(start, end) for start, end in pairwise([*starts, len(self.passages)])]
        self._values: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        """For each label, the lines that give each of its values."""
        self._doubled: set[str] = set()
        """The labels that stand more than once in an entry, at one depth. A tally of them would be short."""
        self._read_fields()

    def describe(self) -> str:
        """If every label but the first stands twice in some entry, two were taken for one."""
        are_apart = not self._fields[1:] or not self._doubled.issuperset(self._fields[1:])
        return f"{len(self._spans):,} entries" if are_apart else "entries"

    def fill(self, excerpt: Excerpt) -> None:
        texts, spans = self.passages.texts, self._spans
        excerpt.say(filter(None, map(self._tally, self._fields)), 0.2)
        if self._source.is_repetitive:
            excerpt.take(self._source.decisive.verdicts(), 0.15, quote=self._source.decisive.quote)
        excerpt.take(chain(spans[0][:_MOST_LINES], range(self._starts[0])), 0.3)
        excerpt.take(chain([len(texts) - 1], spans[-1][:_MOST_LINES]), 0.15, _WIDTH)
        excerpt.take((at for index in self._odd() for at in (self._headline(self._span(index)), index)), 0.2, _WIDTH)
        self.take_oddities(excerpt)
        headlines = map(self._headline, chain(spans[:12], spread(spans)))
        excerpt.take(headlines, 0.7 - excerpt.used, _WIDTH)
        if len(spans) <= _FEW_ENTRIES:
            excerpt.take(in_turns(map(self._particular, spans)), width=max(_WIDTH, excerpt.tokens * 2 // len(spans)))

    def above(self, index: int) -> list[int]:
        span = self._span(index)
        return [span.start] if self._starts[0] <= span.start < index else []

    def context(self, index: int) -> Iterable[int]:
        return self._span(index)[: len(self._fields) + 2]

    def nearby(self, index: int) -> Iterable[int]:
        return self._span(index)[:_MOST_LINES]

    def _particular(self, span: range) -> Iterator[int]:
        """An entry's lines without those that most entries have."""
        return (index for index, form in self._forms(span) if self._repeats[form] <= len(self._spans) / 2)

    def _forms(self, span: range) -> Iterator[tuple[int, str]]:
        """Each line without the entry's own name, so that one that only repeats the name counts as shared."""
        headline = self.passages.texts[self._headline(span)]
        name = headline[field.end() :].strip() if (field := _FIELD.match(headline)) else headline
        return ((index, self.passages.texts[index].replace(name, "")) for index in span[:_LONGEST_ENTRY])

    @cached_property
    def _repeats(self) -> Counter[str]:
        return Counter(form for span in self._spans for _, form in self._forms(span))

    def _span(self, index: int) -> range:
        at = bisect_right(self._starts, index)
        return self._spans[at - 1] if at else range(self._starts[0])

    def _read_fields(self) -> None:
        starts = set(self._starts)
        seen: dict[str, int] = {}
        for index, field in enumerate(map(_FIELD.match, self.passages.texts)):
            if index in starts:
                seen = {}
            if not field or index < self._starts[0]:
                continue
            # The label may come again in the entry's text, or for a part of the entry.
            if (label := field[1]) not in seen:
                seen[label] = field.start(1)
                self._values[label][field.string[field.end() :].rstrip()].append(index)
            elif seen[label] == field.start(1):
                self._doubled.add(label)

    @cached_property
    def _fields(self) -> list[str]:
        """The labels that most entries have."""
        most = len(self._spans) / 2
        return [label for label, values in self._values.items() if sum(map(len, values.values())) > most][:_MOST_LINES]

    def _tally(self, label: str) -> str:
        values = self._values[label]
        if len(values) > len(self._spans) / 2 or "" in values or label in self._doubled:
            return ""
        commonest = sorted(values, key=lambda value: -len(values[value]))[:_FEW_VALUES]
        counts = ", ".join(f"{shorten(value, 60)} ×{len(values[value])}" for value in commonest)
        return f"{label}: {counts}" + (f", and {len(values) - _FEW_VALUES} more" if len(values) > _FEW_VALUES else "")

    def _odd(self) -> Iterator[int]:
        """Short fields that report a failure, then rare values of fields that have few."""
        texts = self.passages.texts
        short = [lines[0] for values in self._values.values() for value, lines in values.items() if len(value) < 80]
        fields = [index for index in short[:_MOST_SCANNED] if not texts[index].startswith(f"{self._title}:")]
        failures = (
            found for found in templates([texts[index] for index in fields]) if found.severity >= Severity.ERROR
        )
        yield from islice((fields[found.indexes[0]] for found in failures), 4)
        for label in self._fields:
            if len(values := self._values[label]) <= _FEW_VALUES:
                yield from (lines[0] for lines in values.values() if len(lines) <= len(self._spans) / 20)

    def _headline(self, span: range) -> int:
        """The entry's title field, or else its first line of words that is no field."""
        for index in span[:_MOST_LINES]:
            line = self.passages.texts[index]
            label = field[1] if (field := _FIELD.match(line)) and field[1] in self._fields else ""
            if label == self._title and (label or _is_wordy(line)):
                return index
        return span.start

    @cached_property
    def _title(self) -> str:
        """The field that names an entry: one that is called so, or one whose values are words and all but unique."""
        varied = [label for label in self._fields if len(self._values[label]) > len(self._spans) / 3]
        unique = (label for label in varied if len(self._values[label]) > len(self._spans) * 0.9)
        wordy = (label for label in unique if all(map(_is_wordy, islice(self._values[label], 3))))
        return next(chain(filter(_TITLE.search, varied), wordy), "")


def parse(source: Source) -> Entries | None:
    """An opener is a way to begin a line that recurs from near the top on, with the same label after it each time."""
    lines = source.filled.texts
    opening = lines[:_LOOKED_AT]
    keys = list(map(_key, opening))
    openers = filter(None, dict.fromkeys(keys[:_OPENING_LINES]))
    for key in sorted(openers, key=lambda key: not _RULE.match(key.decode())):
        starts = [index for index, other in enumerate(keys) if other == key]
        if len(starts) >= _FEWEST_ENTRIES and _are_entries(opening, starts) and not source.is_stamped:
            starts = [index for index, line in enumerate(lines) if _key(line) == key]
            if _RULE.match(lines[starts[0]]):
                starts = _after_rules(lines, starts)
            return Entries(source, starts) if starts and starts[-1] > len(lines) * 0.7 else None
    return None


def _after_rules(lines: Sequence[str], rules: list[int]) -> list[int]:
    """Rules stand between entries, so the first entry may have none above it, and the last rule no entry below."""
    after = [rule + 1 for rule in rules if rule + 1 < len(lines) and not _RULE.match(lines[rule + 1])]
    usual = Counter(_key(lines[index]) for index in after).most_common(1)
    if not usual or not usual[0][0]:
        return after
    first = [index for index in range(rules[0]) if _key(lines[index]) == usual[0][0]][:1]
    return first + after[:-1] + [index for index in after[-1:] if _key(lines[index]) == usual[0][0]]


def _key(line: str) -> bytes:
    opener = _OPENER.match(line)
    return without_digits(opener[0]) if opener else b""


def _are_entries(lines: Sequence[str], starts: list[int]) -> bool:
    """They are short, go on to near the end, and are numbered or share a label that is not a log's."""
    spans = list(pairwise(starts))
    labels: Counter[str] = Counter()
    for start, end in spans:
        labels.update({field[1] for field in map(_FIELD.match, lines[start + 1 : end]) if field})
    labelled = any(count >= len(spans) * 0.8 and not _LEVEL.fullmatch(label) for label, count in labels.items())
    numbers = [int(number[1]) for start in starts if (number := _NUMBER.match(lines[start]))]
    numbered = len(numbers) == len(starts) and all(after == before + 1 for before, after in pairwise(numbers))
    usual_size = sorted(end - start for start, end in spans)[len(spans) // 2]
    return (labelled or numbered) and 1 < usual_size <= _LONGEST_ENTRY and starts[-1] > len(lines) * 0.7


def _is_wordy(text: str) -> bool:
    """Unlike an id, a date or an address."""
    text = text[:_WIDTH].strip()
    return "://" not in text[:12] and sum(map(str.isalpha, text)) > len(text) * 0.6
