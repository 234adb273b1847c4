"""The rows of a table that are no records: totals, a row of units and footnotes.

A label alone is not enough, as Total is also a company. Only the ends of a table are looked at, unless one is a total.
"""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

from mcp_guard.core.jsontext import Number
from mcp_guard.core.model import Json
from mcp_guard.parsers.columns import values_of
from mcp_guard.parsers.sampling import spaced
from mcp_guard.parsers.typed.numbers import COMMA, POINT, pattern_of, read_number
from mcp_guard.parsers.typed.readings import is_missing
from mcp_guard.parsers.typed.times import DAY_FIRST, MONTH_FIRST, read_time

_MIN_ROWS = 3
_MAX_COLUMNS = 200
_MAX_FOOTER = 6
_MAX_SUMMED = 12
_SAMPLE = 12
_SUM = (
    r"(?:grand|sub)?[- ]?tota(?:ls?|le|al|ux)|sum|summe|somme|suma|summa|gesamt\w*+|\w*summe|insgesamt|razem|toplam"
    r"|итого|всего|合計|合计|総計|总计|小計|小计|합계"
)
_MEAN = "average|avg|mean|durchschnitt|mittelwert|moyenne|promedio"
_SUMMARY = rf"{_SUM}|{_MEAN}|all|overall|median|min(?:imum)?|max(?:imum)?|count"
_MENTIONS_SUM = re.compile(rf"\b(?:{_SUM})\b", re.IGNORECASE)
_IS_SUM = re.compile(rf"\W*+(?:{_SUM})(?: ?\(.*\))?\W*+", re.IGNORECASE)
_IS_MEAN = re.compile(rf"\W*+(?:{_MEAN})\W*+", re.IGNORECASE)
_IS_SUMMARY = re.compile(rf"\W*+(?:{_SUMMARY})(?: ?\(.*\))?\W*+", re.IGNORECASE)
_FOOTNOTE = re.compile(
    r"[*#(©†]|(?:sources?|notes?|quelle|generated|exported|printed|created|updated|end of|page \d)\b"
    r"|[\d,.]+ (?:rows?|records?|items?|results?)\b|[^:]{1,30}: ",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[(\[].{1,20}[)\]]|\w{0,4}[/°µ²³%]\S{0,6}|m[23]|(?i:cents?|pcs|units?|count|[ymd]{2,4}\W[ymd\W]+)|[A-Z]|m"
)
_NUMBERS = (int, float, Number)
_MAX_LABEL = 48


def non_records(rows: Sequence[Json]) -> set[int]:
    """Their indexes."""
    if len(rows) < _MIN_ROWS or max(len(rows[0]), len(rows[-1])) > _MAX_COLUMNS:
        return set()
    apart = _Rows(rows).non_records()
    return apart if len(apart) < len(rows) else set()


def is_summary_label(text: str) -> bool:
    return bool(_MENTIONS_SUM.search(text) or _IS_SUMMARY.fullmatch(text))


def _is_blank(cell: Any) -> bool:
    return cell is None or (type(cell) is str and not cell.strip(" -–—*"))


def _filled(row: Json) -> Json:
    return {name: cell for name, cell in row.items() if not _is_blank(cell)}


def _first_cell(row: Json) -> Any:
    return next((cell for cell in row.values() if not _is_blank(cell)), None)


def _is_number(cell: Any) -> bool:
    return type(cell) in _NUMBERS or (type(cell) is str and pattern_of(cell) is not None)


def _is_time(cell: Any) -> bool:
    return type(cell) is str and bool(read_time(cell, DAY_FIRST) or read_time(cell, MONTH_FIRST))


def _is_label(cell: Any, label: re.Pattern[str]) -> bool:
    return type(cell) is str and len(cell) <= _MAX_LABEL and bool(label.fullmatch(cell))


def _mentions_sum(cell: Any) -> bool:
    return type(cell) is str and len(cell) <= _MAX_LABEL and bool(_MENTIONS_SUM.search(cell))


class _Rows:
    """Each test starts with what rules out an ordinary row at a glance."""

    def __init__(self, rows: Sequence[Json]) -> None:
        self._rows = rows
        self._sample = [rows[at] for at in spaced(range(1, len(rows) - 1), _SAMPLE)]
        self._names = list(self._sample[0])[:_MAX_COLUMNS]

    def non_records(self) -> set[int]:
        rows = self._rows
        start = int(self._is_units(rows[0]))
        end = self._run_start(len(rows), self._is_footer)
        apart = {*range(start), *range(end, len(rows))}
        summaries = self._run_start(end, lambda row: _is_label(_first_cell(row), _IS_SUMMARY))
        outer = [rows[start], *rows[min(summaries, end - 1) :]]
        has_sum = any(_mentions_sum(cell) for row in outer for cell in row.values())
        if end - start > 1 and (has_sum or summaries < end or self._lacks_labels(rows[end - 1])):
            found = self._totals(range(start, end), set(range(summaries, end)))
            apart |= found.union(range(summaries, end)) if max(found, default=-1) >= summaries else found
        return apart

    def _run_start(self, end: int, test: Callable[[Json], bool]) -> int:
        """Where the rows before `end` begin that all pass a test."""
        start = end
        while start > max(end - _MAX_FOOTER, _MIN_ROWS - 1) and test(self._rows[start - 1]):
            start -= 1
        return start

    def _mostly(self, name: str, test: Callable[[Any], bool]) -> bool:
        cells = [row.get(name) for row in self._sample]
        filled = [cell for cell in cells if not (cell is None or (type(cell) is str and is_missing(cell)))]
        return 2 * sum(map(test, filled)) > len(filled)

    @cached_property
    def _amounts(self) -> list[str]:
        return [name for name in self._names if self._mostly(name, _is_number)]

    @cached_property
    def _labels(self) -> list[str]:
        """The columns that say what a record is."""
        blanks = {name: sum(_is_blank(row.get(name)) for row in self._sample) for name in self._names}
        return [name for name in self._names if name not in self._amounts and 4 * blanks[name] < len(self._sample)]

    def _lacks_labels(self, row: Json) -> bool:
        starts_blank = any(_is_blank(row.get(name)) for name in self._names[:1])
        return starts_blank and bool(self._labels) and all(_is_blank(row.get(name)) for name in self._labels)

    def _is_units(self, row: Json) -> bool:
        if any(_is_number(cell) or type(cell) in (dict, list) for cell in row.values()):
            return False
        units = [cell for name in self._amounts if type(cell := row.get(name)) is str and not is_missing(cell)]
        is_known = all(_UNIT.fullmatch(unit) or pattern_of(f"9 {unit}") for unit in units)
        return bool(units) and (is_known or self._lacks_labels(row))

    def _is_footer(self, row: Json) -> bool:
        """A footnote, or a labelled figure in a row that lacks what the records have."""
        filled = _filled(row)
        name, label = next(iter(filled.items()), ("", None))
        if type(label) is not str or name not in self._names or (len(filled) > 1 and not _is_label(label, _IS_SUMMARY)):
            return False
        is_word = not (_is_number(label) or _is_time(label) or is_missing(label))
        is_out_of_place = is_word and (name in self._amounts or self._mostly(name, _is_time))
        if len(filled) == 1:
            stands_out = name == self._names[0] and all(len(_filled(each)) > 1 for each in self._sample)
            return stands_out and (is_out_of_place or bool(_FOOTNOTE.match(label) or _is_label(label, _IS_SUMMARY)))
        is_bare = all(_is_number(cell) for other, cell in filled.items() if other != name)
        is_a_category = sum(each.get(name) == label for each in self._sample) > 1
        return is_bare and not is_a_category and (is_out_of_place or any(other != name for other in self._labels))

    def _totals(self, indexes: range, summaries: set[int]) -> set[int]:
        """The labelled rows that the other rows' amounts bear out."""
        rows, mentions = self._rows, set[int]()
        for name in [name for name in self._names if name not in self._amounts[1:]] if self._amounts else ():
            cells = values_of(rows, name)
            if labels := set(filter(_mentions_sum, {cell for cell in cells if type(cell) is str})):
                mentions.update(at for at in indexes if type(cells[at]) is str and cells[at] in labels)
        exact = {at for at in mentions if any(_is_label(cell, _IS_SUM) for cell in rows[at].values())}
        # As in "North Total". In a row that has all that a record has, that is a name.
        loose = {at for at in mentions - exact if len(self._labels) < 2 or self._lacks_a_label(rows[at])}
        bare = {indexes[-1]} if self._lacks_labels(rows[indexes[-1]]) else set()
        labelled = exact | summaries | bare
        found = self._borne_out(indexes, labelled | loose, exact)
        if loose and not labelled <= found:
            found |= self._borne_out(indexes, labelled, exact)
        # Where most rows of a kind are sums, the others are too, and only lack a part.
        return found.union(*(kind for kind in (exact, loose) if 2 * len(found & kind) > len(kind)))

    def _lacks_a_label(self, row: Json) -> bool:
        return any(_is_blank(row.get(name)) for name in self._labels)

    def _borne_out(self, indexes: range, labelled: set[int], exact: set[int]) -> set[int]:
        means = {at for at in labelled if _is_label(_first_cell(self._rows[at]), _IS_MEAN)}
        found: set[int] = set()
        for name in self._amounts[:_MAX_SUMMED]:
            for mark in (POINT,) if all(type(row.get(name)) is int for row in self._sample) else (POINT, COMMA):
                if found != labelled:
                    amounts = _Amounts(values_of(self._rows, name), indexes, mark, labelled)
                    found.update(amounts.sums(exact), filter(amounts.is_mean, means))
        return found


class _Amounts:
    """One column, read with one decimal mark. The labelled rows are what the others may add up to."""

    def __init__(self, cells: Sequence[Any], indexes: range, mark: str, labelled: set[int]) -> None:
        self._cells = cells
        self._mark = mark
        self._labelled = sorted(labelled)
        self._first, self._end = indexes.start, indexes.stop
        self._parts = array("d", (0.0 if at in labelled else _amount(cells[at], mark) for at in indexes))
        self._running = array("d", accumulate(self._parts, initial=0.0))

    def sums(self, exact: set[int]) -> Iterator[int]:
        """The rows that are the sum of those above, of those below or of all. An `exact` label needs less proof."""
        for (before, at), (_, after) in pairwise(pairwise([self._first - 1, *self._labelled, self._end])):
            amount = _amount(self._cells[at], self._mark)
            for start, end in (before + 1, at), (at + 1, after), (self._first, self._end):
                total = self._running[end - self._first] - self._running[start - self._first]
                # Rounded parts need not add up to the last digit.
                slack = min(abs(total) / 200, self._last_digit(at) * (end - start) ** 0.5) if at in exact else 0
                if amount and end - start > 1 and abs(amount - total) <= slack + abs(total) * 1e-9:
                    yield at
            # The total of a longer list, of which this is the start.
            if at in exact and after == self._end > _SAMPLE and amount > self._running[-1] > max(self._parts):
                yield at

    def is_mean(self, at: int) -> bool:
        mean = self._running[-1] / max(len(self._parts) - len(self._labelled), 1)
        return abs(_amount(self._cells[at], self._mark) - mean) <= self._last_digit(at) / 2

    def _last_digit(self, at: int) -> float:
        decimals = re.search(rf"[{self._mark}]([0-9]{{1,20}})", str(self._cells[at]))
        return 0.1 ** len(decimals[1]) if decimals else 1.0


def _amount(cell: Any, mark: str) -> float:
    number = read_number(str(cell), mark) if type(cell) in (str, *_NUMBERS) else None
    return float(number or 0)
