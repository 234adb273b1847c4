"""Logs and command output: both ends, errors with their traces, what is usual and what is rare."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice, takewhile

from mcp_guard.core.shrink.textual.excerpt import Excerpt, Quote, shorten
from mcp_guard.core.shrink.textual.ordering import in_turns, spread
from mcp_guard.core.shrink.textual.shape import Shape, Source, counted, share_of
from mcp_guard.core.shrink.textual.templates import Severity, Template, templates, without_digits

STAMP = r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d[\d.,:+Z-]{0,16}\]? "
_TRACE = re.compile(rf"(?:{STAMP})?(?:\s|at |Caused by|E  |goroutine |[\w.]{{0,80}}(?:Error|Exception)\b|\d* +\|)")
_STEP = re.compile(rf"(?:{STAMP})?(?:\$ |\+ |> \w|##\[group|(?:---|~~~|\+\+\+|==>) \w|.{{0,12}}(?:Step|STEP) \d)")
_LOCATION = re.compile(r"([^\s:(]{1,200}[./][^\s:(]{1,80})[:(]\d+[:,)]")
_END_LINES, _TRACE_LINES, _LONGEST_TRACE = 5, 4, 200
_USUAL, _MOST_FILES, _MOST_SCANNED = 5, 12, 5000
_WIDTH, _ERROR_WIDTH = 200, 400


class Log(Shape):
    name = "log"

    def __init__(self, source: Source) -> None:
        self.passages = source.filled
        self._lines = source.filled.texts
        self._located = share_of(_LOCATION, source.sample) > 0.3

    def describe(self) -> str:
        bad = [
            f"{sum(len(template.indexes) for template in found):,} with {noun}"
            for found, noun in ((self._of(Severity.ERROR), "errors"), (self._of(Severity.WARNING), "warnings"))
            if found
        ]
        return f"output ({', '.join([*bad, '×n: similar lines'])})"

    def fill(self, excerpt: Excerpt) -> None:
        def take(indexes: Iterable[int], share: float, width: int = _WIDTH) -> None:
            excerpt.take(indexes, share, quote=lambda index: self._quote(index, width))

        errors, warnings = self._of(Severity.ERROR), self._of(Severity.WARNING)
        failures = self._telling(errors)
        take([len(self._lines) - 1, 0], 0.4)
        if self._located:
            excerpt.say([self._files()], 0.15)
        take(failures, 0.3, _ERROR_WIDTH)
        take(self._ends(), 0.2)
        take(chain.from_iterable(map(self._trace, failures[:_MOST_SCANNED])), 0.25)
        take(self._telling(warnings), 0.2)
        take(_firsts(_commonest(self._templates, _USUAL)), 0.15)
        take(_rarest(self._templates), 0.15)
        take(chain(failures, in_turns(map(self._variants, errors))), 0.2, _ERROR_WIDTH)
        take(in_turns(map(self._variants, warnings)), 0.1)
        take(spread([index for index in _firsts(self._templates) if _STEP.match(self._lines[index])]), 0.15)
        take(_rarest(self._templates), 0.85 - excerpt.used)
        take(in_turns(map(self._variants, self._templates)), 0.5 - excerpt.used)

    def nearby(self, index: int) -> Iterable[int]:
        return *self._trace(index), index + 1, index - 1

    @cached_property
    def _templates(self) -> list[Template]:
        return templates(self._lines)

    @cached_property
    def _counts(self) -> dict[int, int]:
        return {template.indexes[0]: len(template.indexes) for template in self._templates}

    def _of(self, severity: Severity) -> list[Template]:
        return [template for template in self._templates if template.severity is severity]

    def _quote(self, index: int, width: int) -> Quote:
        count = self._counts.get(index, 1)
        return Quote(index, shorten(self._lines[index], width) + (f" [×{count}]" if count > 1 else ""))

    def _ends(self) -> list[int]:
        """The first and last lines, but not those that repeat one another with other numbers."""
        every = range(len(self._lines))
        ends = in_turns([every[:_END_LINES], every[::-1][:_END_LINES]])
        forms: dict[bytes, int] = {}
        for index in ends:
            forms.setdefault(without_digits(self._lines[index][:_WIDTH]), index)
        return list(forms.values())

    def _telling(self, found: list[Template]) -> list[int]:
        """The first is often the cause and the last the verdict. Then the commonest, then the rest."""
        return list(dict.fromkeys(chain(_firsts(found[:1] + found[-1:] + _commonest(found, 3)), _rarest(found))))

    def _trace(self, index: int) -> list[int]:
        """Both ends of the indented lines that follow, and the end of those that lead up to it."""

        def run(indexes: range) -> list[int]:
            return list(takewhile(lambda at: _TRACE.match(self._lines[at]), indexes[:_LONGEST_TRACE]))

        below, above = run(range(index + 1, len(self._lines))), run(range(index - 1, -1, -1))
        leads_up = above[:2] if not below or self._lines[index].startswith("E ") else []
        return [*below[:_TRACE_LINES], *reversed(below[-_TRACE_LINES:]), *leads_up]

    def _variants(self, template: Template) -> Iterator[int]:
        """A template's lines that differ in more than their numbers, the rarest first."""
        forms: dict[bytes, list[int]] = defaultdict(list)
        for index in template.indexes:
            forms[without_digits(self._lines[index][:_WIDTH])].append(index)
        return (indexes[0] for indexes in sorted(islice(spread(list(forms.values())), _MOST_SCANNED), key=len))

    def _files(self) -> str:
        """Where a compiler's or a search's lines point."""
        files = Counter(found[1] for found in map(_LOCATION.match, self._lines) if found)
        most = shorten(", ".join(f"{name} {count}" for name, count in files.most_common(_MOST_FILES)), _ERROR_WIDTH)
        return f"Lines point to {counted(len(files), 'file')}: {most}{', …' * (len(files) > _MOST_FILES)}"


def _firsts(found: Iterable[Template]) -> Iterator[int]:
    return (template.indexes[0] for template in found)


def _commonest(found: list[Template], count: int) -> list[Template]:
    repeated = [template for template in found if len(template.indexes) > 2]
    return sorted(repeated, key=lambda template: -len(template.indexes))[:count]


def _rarest(found: list[Template]) -> Iterator[int]:
    """Templates that open with the same words take turns with the others, so that no one family fills the view."""
    families: dict[tuple[bytes, ...], list[Template]] = defaultdict(list)
    for template in found:
        families[template.words[:2]].append(template)
    by_size = sorted(
        islice(spread(list(families.values())), _MOST_SCANNED),
        key=lambda family: sum(len(template.indexes) for template in family),
    )
    return _firsts(in_turns(sorted(family, key=lambda template: len(template.indexes)) for family in by_size))
