"""Which records get a row: the matches, those that stand out, and a sample."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, repeat

from mcp_guard.parsers.sampling import spaced
from mcp_guard.views.roles import Role
from mcp_guard.views.tabular.focus import Asked
from mcp_guard.views.tabular.rows import RowWriter
from mcp_guard.views.tabular.sheet import Sheet
from mcp_guard.views.tabular.standouts import Standout, standouts

_HEAD_ROWS, _TOP_ROWS = 3, 5
SAMPLE_ROWS = 10
_MIN_COVERAGE = 0.3
"""A sample that cannot show this share of the records is kept short: one more row would seldom spare a search."""
_MATCH_TOKENS = (260, 140, 70)
_NOTABLE_TOKENS = (50, 100)
_MAX_MATCHES = 12
_MAX_STUDIED = 200
_MAX_MEASURES = 3


def fill(sheet: Sheet, *, lists_all: bool) -> None:
    writer, room = sheet.writer, sheet.room
    total = writer.varying[0].total
    # Lists tend to start with the newest or the best, and one fuller record shows what the others hold.
    sheet.add("Rows", [] if sheet.rows else [writer.detailed(0, room // 16)])
    notable = [each for each in standouts(writer.varying, writer.kind_of) if each.failing or not lists_all]
    _add_notable(
        sheet, notable, leave=sheet.room / 2 if lists_all else min(sheet.room / 4, 2 * _HEAD_ROWS * writer.cost)
    )
    novel = _novel(writer, total)
    if not lists_all and (room < _MIN_COVERAGE * len(novel) * writer.cost or len(novel) > _MAX_STUDIED / 2):
        novel = novel[:SAMPLE_ROWS]
    sample = chain(
        range(_HEAD_ROWS), [total - 1], novel[:_TOP_ROWS], _extremes(writer), novel, range(total) if lists_all else ()
    )
    sheet.add("Rows", sheet.plain(sample))


def lead_with_matches(sheet: Sheet, matches: Sequence[int], focus: str) -> None:
    """Only the best few, for a focus that singles out no record."""
    rows = (sheet.writer.matching(row, focus, _MATCH_TOKENS[-1]) for row in matches[:_HEAD_ROWS])
    sheet.add("Matches", rows, leave=sheet.room * 0.7)


def fill_with_matches(sheet: Sheet, asked: Asked, focus: str) -> None:
    writer, room, matches = sheet.writer, sheet.room, asked.matches
    # Where many records match, the focus is a filter and none of them is the one that was meant.
    allowances = _MATCH_TOKENS if asked.close < _MAX_MATCHES / 2 else _MATCH_TOKENS[1:]
    best = zip(matches[:_MAX_MATCHES], chain(allowances, repeat(allowances[-1])), strict=False)
    sheet.add("Matches", (writer.matching(row, focus, min(tokens, room // 3)) for row, tokens in best), leave=room // 8)
    matching = set(matches)
    notable = [each for each in standouts(writer.varying, writer.kind_of) if each.failing or each.row in matching]
    notable = sorted(
        (each for each in notable if each.row not in sheet.rows), key=lambda each: each.row not in matching
    )
    _add_notable(sheet, notable[:_HEAD_ROWS], leave=writer.cost)
    sheet.add("Rows", sheet.plain([0]))


def _add_notable(sheet: Sheet, notable: Sequence[Standout], *, leave: float) -> None:
    least, most = _NOTABLE_TOKENS
    tokens = int(max(least, min(sheet.room * 0.7 / (len(notable) or 1) - sheet.writer.cost, most)))
    rows = (sheet.writer.notable(each, tokens) for each in notable if each.row not in sheet.rows)
    sheet.add("Notable", rows, leave=leave)


def _novel(writer: RowWriter, total: int) -> Sequence[int]:
    """The first row of each kind. Of a long list only a sample is studied."""
    studied = range(total) if total <= _MAX_STUDIED else [*range(SAMPLE_ROWS), *spaced(range(SAMPLE_ROWS, total), 30)]
    rows = sorted({writer.kind_of(row): row for row in reversed(studied)}.values())
    return range(total) if 4 * len(rows) > 3 * len(studied) else rows


def _extremes(writer: RowWriter) -> Iterator[int]:
    """The records at which the ranges of the most telling measures end."""
    shown = (field for field in writer.telling if field in writer.columns)
    for field in [field for field in shown if field.role is Role.MEASURE and field.is_numeric][:_MAX_MEASURES]:
        for at in reversed(field.ends):
            if field.magnitudes.count(field.magnitudes[at]) <= _HEAD_ROWS:
                yield field.column.rows[at]
