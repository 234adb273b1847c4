"""Which records get a row: the matches, those that stand out, and a sample."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, repeat

from mcp_guard.parsers.sampling import spaced
from mcp_guard.views.tabular.focus import Asked
from mcp_guard.views.tabular.rows import Row, RowWriter
from mcp_guard.views.tabular.sheet import ALSO, Sheet
from mcp_guard.views.tabular.standouts import Standout, standouts

_HEAD_ROWS, _TOP_ROWS = 3, 5
SAMPLE_ROWS = 10
_MIN_COVERAGE = 0.3
"""A sample that cannot show this share of the records is kept short: one more row would seldom spare a search."""
_MATCH_TOKENS = (260, 140, 70)
_NOTABLE_TOKENS, _REASON_TOKENS = 50, 8
_MAX_MATCHES = 12
_MAX_STUDIED = 200


def fill(sheet: Sheet, *, lists_all: bool) -> None:
    writer, room = sheet.writer, sheet.room
    total = writer.varying[0].total
    notable = [each for each in standouts(writer.varying, writer.kind_of) if each.row not in sheet.rows]
    if lists_all:
        plain = list(sheet.plain(range(total)))
        if sheet.cost(plain) <= room:
            sheet.add("Rows", plain)
            for each in notable:
                tokens = _NOTABLE_TOKENS * (1 + each.failing)
                sheet.add("Notable" if each.failing else "Rows", [writer.notable(each, tokens)])
            return
    novel = _novel(writer, total)
    # Lists tend to start with the newest or the best.
    head = [*range(_HEAD_ROWS), total - 1, *novel[:_TOP_ROWS]]
    # A narrow row costs a fraction of a full one, so many more oddities find room.
    is_narrower = sheet.narrow.cost + _REASON_TOKENS < writer.cost
    full = [each for at, each in enumerate(notable) if each.failing or at < _TOP_ROWS or not is_narrower]
    strange = [each for each in full if not each.reasons[0].is_ordinary]
    _add_notable(sheet, strange, leave=min(room / 4, len(head) * writer.cost))
    sheet.add("Rows", _notable_rows(sheet, writer, [each for each in notable if each.row in head]))
    sheet.add("Rows", sheet.plain(head))
    sheet.add("Rows", _notable_rows(sheet, writer, [each for each in full if each not in strange]))
    if is_narrower:
        sheet.add(ALSO, _notable_rows(sheet, sheet.narrow, notable))
    if room < _MIN_COVERAGE * len(novel) * writer.cost or len(novel) > _MAX_STUDIED / 2:
        novel = novel[:SAMPLE_ROWS]
    sheet.add("Rows", sheet.plain(novel))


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
    sheet.add("Notable", _notable_rows(sheet, sheet.writer, notable), leave=leave)


def _notable_rows(sheet: Sheet, writer: RowWriter, notable: Sequence[Standout]) -> Iterator[Row]:
    """The failures share most of the room for their details."""
    share = sheet.room * 0.7 / (sum(each.failing for each in notable) or 1) - writer.cost
    tokens = {False: _NOTABLE_TOKENS, True: int(max(_NOTABLE_TOKENS, min(share, 2 * _NOTABLE_TOKENS)))}
    return (writer.notable(each, tokens[each.failing]) for each in notable if each.row not in sheet.rows)


def _novel(writer: RowWriter, total: int) -> Sequence[int]:
    """The first row of each kind. Of a long list only a sample is studied."""
    studied = range(total) if total <= _MAX_STUDIED else [*range(SAMPLE_ROWS), *spaced(range(SAMPLE_ROWS, total), 30)]
    rows = sorted({writer.kind_of(row): row for row in reversed(studied)}.values())
    return range(total) if 4 * len(rows) > 3 * len(studied) else rows
