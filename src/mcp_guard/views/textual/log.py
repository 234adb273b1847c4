"""Logs and command output: why a run failed, or else both ends, what is usual and what is rare."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate, chain, islice

from mcp_guard.core.amounts import counted
from mcp_guard.views.textual.cutting import shorten
from mcp_guard.views.textual.excerpt import Excerpt, Quote
from mcp_guard.views.textual.failures import Failures
from mcp_guard.views.textual.oddities import oddities
from mcp_guard.views.textual.ordering import in_turns, spread
from mcp_guard.views.textual.severity import Severity, is_pass, severity
from mcp_guard.views.textual.shape import Shape, Source, share_of
from mcp_guard.views.textual.templates import Template, plain_words, without_digits

_LOCATION = re.compile(r"([^\s:(]{1,200}[./][^\s:(]{1,80})[:(]\d+[:,)]")
_POINTER = re.compile(r" *--> ")
_VERDICT = re.compile(r"(?:\W*+|Tests:? +)(?:FAIL(?:ED|URE)?(?: |$)|[1-9]\d* fail(?:ed|ing)\b)")
_INTRODUCES = re.compile(r"\s*+\S++\s*+$|.*[:{(\[]\s*+$")
_END_LINES, _VERDICT_LINES, _OFTEN = 5, 12, 5
_USUAL, _MOST_FILES, _MOST_SCANNED = 5, 12, 5000
_WIDTH, _ERROR_WIDTH = 200, 400


class Log(Shape):
    name = "log"

    def __init__(self, source: Source) -> None:
        self.passages = source.filled
        self._source, self._lines = source, source.filled.texts
        self._templates = source.decisive.templates
        self._located = share_of(_LOCATION, source.sample) > 0.3

    def describe(self) -> str:
        counts = {"errors": self._of(Severity.ERROR, Severity.FAILURE), "warnings": self._of(Severity.WARNING)}
        # Only a line's opening words are looked at, so there may be more.
        remarks = [f"{sum(map(_size, found)):,}+ mention {noun}" for noun, found in counts.items() if found]
        return f"output ({', '.join(remarks)})" if remarks else "output"

    def fill(self, excerpt: Excerpt) -> None:
        def take(indexes: Iterable[int], share: float, width: int = _WIDTH) -> None:
            excerpt.take(indexes, share, quote=lambda index: self._source.decisive.quote(index, width))

        errors, warnings = self._of(Severity.ERROR, Severity.FAILURE), self._of(Severity.WARNING)
        worded = [template for template in self._templates if template.words]
        take([len(self._lines) - 1, 0], 0.4)
        if self._located:
            excerpt.say([self._files()], 0.15)
        if self._failures.is_failed_run:
            excerpt.take(self._failures.ranked(), 0.85, quote=self._in_failure)
            take(self._source.decisive.verdicts(), 0.8 - excerpt.used)
            if excerpt.used > 0.5:
                return
        excerpt.take(self._failures.ranked(), 0.55, quote=self._in_failure)
        take(self._source.decisive.verdicts(), 0.15)
        take((at for at in oddities(self._lines) if severity(self._lines[at]) < Severity.WARNING), 0.3)
        take(self._telling(warnings), 0.2)
        take(_firsts(_commonest(worded, _USUAL)), 0.15)
        take(self._ends(), 0.15)
        take(self._with_pointers(in_turns([self._rarest(self._of(Severity.SUSPECT)), self._rarest(worded)])), 0.2)
        take(in_turns(map(self._variants, errors + warnings)), 0.8 - excerpt.used, _ERROR_WIDTH)
        take(self._with_pointers(self._rarest(worded)), 0.8 - excerpt.used)
        take(in_turns(map(self._variants, self._templates)), 0.5 - excerpt.used)

    def nearby(self, index: int) -> Iterable[int]:
        is_trouble = severity(self._lines[index]) > Severity.NONE
        return *(self._failures.block(index) if is_trouble else ()), index + 1, index - 1

    def above(self, index: int) -> list[int]:
        """Programs indent for many reasons, so a less indented line heads others only if it reads as if it did."""
        headings = self._source.headings
        return [
            at
            for at in headings.above(index)
            if at in headings.titles or _INTRODUCES.match(self._lines[at], 0, _ERROR_WIDTH) or self._is_failure(at)
        ]

    def heading(self, index: int) -> Quote:
        return self._source.decisive.quote(index)

    @cached_property
    def _failures(self) -> Failures:
        return Failures(self._lines, self._templates)

    def _is_failure(self, index: int) -> bool:
        return severity(self._lines[index]) is Severity.FAILURE

    def _in_failure(self, index: int) -> Quote:
        """That a report comes often is news, but not that a line of its trace does."""
        if severity(self._lines[index]) > Severity.NONE:
            return self._source.decisive.quote(index, _ERROR_WIDTH, least=_OFTEN)
        return Quote(index, shorten(self._lines[index], _WIDTH))

    def _of(self, *levels: Severity) -> list[Template]:
        return [template for template in self._templates if template.severity in levels]

    def _ends(self) -> list[int]:
        """The first and last lines, but not those that repeat one another."""
        every = range(len(self._lines))
        ends = in_turns([every[:_END_LINES], every[::-1][:_END_LINES]])
        forms: dict[Hashable, int] = {}
        for index in ends:
            forms.setdefault(_form(self._lines[index]), index)
        return list(forms.values())

    def _telling(self, found: list[Template]) -> list[int]:
        """The first is often the cause and the last the verdict. Then the commonest, then the rest."""
        return list(dict.fromkeys(chain(_firsts(found[:1] + found[-1:] + _commonest(found, 3)), self._rarest(found))))

    def _rarest(self, found: list[Template]) -> Iterator[int]:
        """Templates of one family take turns with the others, so that none fills the view. Indented detail waits."""
        families: dict[object, list[Template]] = defaultdict(list)
        for template in found:
            file = _LOCATION.match(self._lines[template.indexes[0]]) if self._located else None
            families[file[1] if file else template.words[:2]].append(template)
        ordered = sorted(
            islice(spread(list(families.values())), _MOST_SCANNED),
            key=lambda family: (self._lines[family[0].indexes[0]][0].isspace(), sum(map(_size, family))),
        )
        return _firsts(in_turns(sorted(family, key=_size) for family in ordered))

    def _with_pointers(self, indexes: Iterable[int]) -> Iterator[int]:
        """Each line, and the next where that names the place in the source that it is about."""
        for index in indexes:
            yield index
            if index + 1 < len(self._lines) and _POINTER.match(self._lines[index + 1]):
                yield index + 1

    def _variants(self, template: Template) -> Iterator[int]:
        """A template's lines that do not repeat one another, the rarest first."""
        forms: dict[Hashable, list[int]] = defaultdict(list)
        for index in template.indexes[:: _size(template) // _MOST_SCANNED + 1]:
            forms[_form(self._lines[index])].append(index)
        return (indexes[0] for indexes in sorted(islice(spread(list(forms.values())), _MOST_SCANNED), key=len))

    def _files(self) -> str:
        """Where a compiler's or a search's lines point."""
        files = Counter(found[1] for found in map(_LOCATION.match, self._lines) if found)
        most = [f"{name} {count}" for name, count in files.most_common(_MOST_FILES)]
        most = [each for each, end in zip(most, accumulate(map(len, most)), strict=True) if end <= _ERROR_WIDTH]
        return f"Lines point to {counted(len(files), 'file')}: {', '.join(most + ['…'] * (len(files) > len(most)))}"


def parse(source: Source) -> Log | None:
    """A run of tests, or one that ends in a failure, is a log however much code or how many entries it quotes."""
    is_failed = any(map(_VERDICT.match, source.filled.texts[-_VERDICT_LINES:]))
    return Log(source) if is_failed or sum(map(is_pass, source.sample)) > len(source.sample) * 0.1 else None


def _form(line: str) -> Hashable:
    """What lines share that repeat one another. Another name is worth a short line, but not a long one."""
    return without_digits(line) if len(line) <= _WIDTH else plain_words(line[:_ERROR_WIDTH])


def _firsts(found: Iterable[Template]) -> Iterator[int]:
    return (template.indexes[0] for template in found)


def _size(template: Template) -> int:
    return len(template.indexes)


def _commonest(found: list[Template], count: int) -> list[Template]:
    return sorted((template for template in found if _size(template) > 2), key=_size, reverse=True)[:count]
