"""Logs and command output: both ends, errors with their traces, what is usual and what is rare."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import accumulate, chain, islice, takewhile

from mcp_guard.core.amounts import counted
from mcp_guard.views.textual.excerpt import Excerpt, Quote
from mcp_guard.views.textual.measures import peaks
from mcp_guard.views.textual.ordering import in_turns, spread
from mcp_guard.views.textual.shape import Shape, Source, share_of
from mcp_guard.views.textual.templates import Severity, Template, plain_words, without_digits

_STAMP = r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d |[IWEF]\d{4} )?\d\d:\d\d:\d\d[\d.,:+Z-]{0,16}\]? "
# After a time, a space or a padded number only lines up the next column, and is no indentation.
_TRACE = re.compile(
    rf"\s|{_STAMP}(?:\t|  ++\D)"
    rf"|(?:{_STAMP})?(?: ?at |Caused by|E  |goroutine |[\w.]{{0,80}}(?:Error|Exception)\b|\d* +\|)"
)
_STEP = re.compile(rf"(?:{_STAMP})?(?:\$ |\+ |> \w|##\[group|(?:---|~~~|\+\+\+|==>) \w|.{{0,12}}(?:Step|STEP) \d)")
_LOCATION = re.compile(r"([^\s:(]{1,200}[./][^\s:(]{1,80})[:(]\d+[:,)]")
_POINTER = re.compile(r" *--> ")
_ADDRESS = re.compile(r"(?:[lL]istening|[sS]erving|[rR]unning|[sS]tarted|[rR]eady)\b.{0,40}(?:\bport \d|\S:\d{2,5}\b)")
_REPORTED = {"errors": Severity.ERROR, "warnings": Severity.WARNING}
_END_LINES, _TRACE_LINES, _LONGEST_TRACE = 5, 4, 200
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
        counts = {noun: sum(map(_size, self._of(level))) for noun, level in _REPORTED.items()}
        # Only a line's opening words are looked at, so there may be more.
        remarks = [f"{count:,}+ mention {noun}" for noun, count in counts.items() if count]
        return f"output ({', '.join(remarks)})" if remarks else "output"

    def fill(self, excerpt: Excerpt) -> None:
        def take(indexes: Iterable[int], share: float, width: int = _WIDTH) -> None:
            excerpt.take(indexes, share, quote=lambda index: self._source.decisive.quote(index, width))

        errors, warnings = self._of(Severity.ERROR), self._of(Severity.WARNING)
        worded = [template for template in self._templates if template.words]
        failures = self._telling(errors)
        take([len(self._lines) - 1, 0], 0.4)
        if self._located:
            excerpt.say([self._files()], 0.15)
        take(failures, 0.3, _ERROR_WIDTH)
        take(self._source.decisive.verdicts(), 0.15)
        take(self._ends(), 0.2)
        take(chain.from_iterable(map(self._trace, failures[:_MOST_SCANNED])), 0.25)
        take(self._telling(warnings), 0.2)
        take(_firsts(usual := _commonest(worded, _USUAL)), 0.15)
        take(in_turns(peaks(self._lines, template.indexes) for template in usual), 0.1)
        take(self._addresses(worded), 0.08)
        take(self._with_pointers(in_turns([self._rarest(self._of(Severity.SUSPECT)), self._rarest(worded)])), 0.2)
        take(chain(failures, in_turns(map(self._variants, errors))), 0.2, _ERROR_WIDTH)
        take(in_turns(map(self._variants, warnings)), 0.1)
        take(spread([index for index in _firsts(self._templates) if _STEP.match(self._lines[index])]), 0.15)
        take(self._with_pointers(self._rarest(worded)), 0.8 - excerpt.used)
        take(in_turns(map(self._variants, self._templates)), 0.5 - excerpt.used)

    def nearby(self, index: int) -> Iterable[int]:
        return *self._trace(index), index + 1, index - 1

    def above(self, index: int) -> list[int]:
        return self._source.headings.above(index)

    def heading(self, index: int) -> Quote:
        return self._source.decisive.quote(index)

    def _of(self, severity: Severity) -> list[Template]:
        return [template for template in self._templates if template.severity is severity]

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

    def _addresses(self, found: list[Template]) -> Iterator[int]:
        """Where a server says that it can be reached."""
        return (index for index in _firsts(found[:_MOST_SCANNED]) if _ADDRESS.search(self._lines[index], 0, _WIDTH))

    def _with_pointers(self, indexes: Iterable[int]) -> Iterator[int]:
        """Each line, and the next where that names the place in the source that it is about."""
        for index in indexes:
            yield index
            if index + 1 < len(self._lines) and _POINTER.match(self._lines[index + 1]):
                yield index + 1

    def _trace(self, index: int) -> list[int]:
        """Both ends of the indented lines that follow, and the end of those that lead up to it."""

        def run(indexes: range) -> list[int]:
            trace = takewhile(lambda at: _TRACE.match(self._lines[at]), indexes[:_LONGEST_TRACE])
            return [at for at in trace if self._lines[at].strip(" E?^~|+-")]  # not the marks under a line

        below, above = run(range(index + 1, len(self._lines))), run(range(index - 1, -1, -1))
        leads_up = above[:2] if not below or self._lines[index].startswith("E ") else []
        return [*below[:_TRACE_LINES], *reversed(below[-_TRACE_LINES:]), *leads_up]

    def _variants(self, template: Template) -> Iterator[int]:
        """A template's lines that do not repeat one another, the rarest first."""
        forms: dict[Hashable, list[int]] = defaultdict(list)
        for index in template.indexes:
            forms[_form(self._lines[index])].append(index)
        return (indexes[0] for indexes in sorted(islice(spread(list(forms.values())), _MOST_SCANNED), key=len))

    def _files(self) -> str:
        """Where a compiler's or a search's lines point."""
        files = Counter(found[1] for found in map(_LOCATION.match, self._lines) if found)
        most = [f"{name} {count}" for name, count in files.most_common(_MOST_FILES)]
        most = [each for each, end in zip(most, accumulate(map(len, most)), strict=True) if end <= _ERROR_WIDTH]
        return f"Lines point to {counted(len(files), 'file')}: {', '.join(most + ['…'] * (len(files) > len(most)))}"


def is_stamped(source: Source) -> bool:
    """Whether lines begin with the time of day, which makes a log of whatever else they look like."""
    return share_of(re.compile(_STAMP), source.sample) > 0.2


def _form(line: str) -> Hashable:
    """What lines share that repeat one another. Another name is worth a short line, but not a long one."""
    return without_digits(line) if len(line) <= _WIDTH else plain_words(line[:_ERROR_WIDTH])


def _firsts(found: Iterable[Template]) -> Iterator[int]:
    return (template.indexes[0] for template in found)


def _size(template: Template) -> int:
    return len(template.indexes)


def _commonest(found: list[Template], count: int) -> list[Template]:
    return sorted((template for template in found if _size(template) > 2), key=_size, reverse=True)[:count]
