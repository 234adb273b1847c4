"""A report on a list of records: what is usual, what stands out, and a sample."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat

from mcp_guard.core.model import Json
from mcp_guard.core.relevance import rank
from mcp_guard.core.shapes.data import Data
from mcp_guard.core.shapes.records import Records, spaced, without
from mcp_guard.core.shrink import outline
from mcp_guard.core.shrink.choice import essential, fitting, ranked
from mcp_guard.core.shrink.fields import Field, fields_of
from mcp_guard.core.shrink.note import listing
from mcp_guard.core.shrink.overview import overview
from mcp_guard.core.shrink.prune import Pruning
from mcp_guard.core.shrink.roles import WORDED, Role
from mcp_guard.core.shrink.rows import Row, RowWriter
from mcp_guard.core.shrink.standouts import standouts
from mcp_guard.core.shrink.table import header
from mcp_guard.core.shrink.values import shorten, text_of
from mcp_guard.core.shrink.view import Brief, View
from mcp_guard.core.tokens import estimate

_MIN_RECORDS = 3
_MIN_WIDTH = 24
"""The tokens of the narrowest row that still says enough. If every record can have one, every record is listed."""
_WIDTH = 46
_HEAD_ROWS = 3
_SAMPLE_ROWS = 10
_MIN_COVERAGE = 0.3
"""A sample that cannot show this share of the records is kept short: one more row would seldom spare a search."""
_MATCH_TOKENS = (260, 120, 60)
_NOTABLE_TOKENS = (50, 100)
_MAX_MATCHES = 12
_MAX_STUDIED = 200


def project(data: Data, brief: Brief, pruning: Pruning) -> View | None:
    records = data.records
    if records is None or len(records.rows) < _MIN_RECORDS:
        return None
    above = tuple(step for step in records.steps if isinstance(step, str))
    fields, unstudied = fields_of(records.rows, above, pruning)
    varying = [field for field in fields if not field.is_constant] or fields
    if not (telling := ranked(varying)):
        return None
    total = len(records.rows)
    envelope = outline.lines(without(data.value, records.steps), replace(brief, tokens=brief.tokens // 8), pruning)
    constant = [field for field in fields if field not in varying]
    most = min(total, brief.settings.max_items or total)
    matches = rank(_searchable(varying), brief.focus)[:_MAX_MATCHES] if brief.focus else []
    narrowest = max(_MIN_WIDTH, sum(field.cost for field in essential(telling)))
    lists_all = not matches and most == total and total * (narrowest + 2) <= brief.tokens * 0.8
    usual = overview(
        constant, telling, brief.tokens // (8 if matches else 4), tallies=total > _SAMPLE_ROWS or not lists_all
    )
    room = brief.tokens - estimate("\n".join([*envelope, *usual.lines]))

    sheet = _Sheet(_writer(varying, telling, room, lists_all=lists_all), room, most)
    _fill(sheet, matches, brief.focus, lists_all=lists_all)
    shown = {
        *chain.from_iterable(row.value for _, row in sheet.rows.values()),
        *usual.same,
        *usual.counts,
        *usual.ranges,
    }
    hidden = [field.name for field in (*telling, *fields) if field.name not in shown]
    lines = [*envelope, *usual.lines, *sheet.lines(markdown=brief.settings.format == "markdown-table")]
    left_out = list(dict.fromkeys(hidden))
    summary = _summary(data, records, len(sheet.rows), left_out, unstudied)
    if brief.focus.strip() and not matches:
        summary += "; nothing matches the focus" + " in the records" * bool(envelope)
    value = ({"outside": envelope} if envelope else {}) | usual.value | sheet.value()
    return View("\n".join(lines), "records", summary, _reads(records, telling), value)


class _Sheet:
    """The rows chosen so far, under their titles, and the tokens left for more."""

    def __init__(self, writer: RowWriter, room: int, most: int) -> None:
        self.writer = writer
        self._names = [field.name for field in writer.columns if not field.is_sparse]
        self.room = room - estimate("|".join(self._names)) - 10
        self._most = most
        self.rows: dict[int, tuple[str, Row]] = {}

    def add(self, title: str, rows: Iterable[Row], *, leave: float = 0) -> None:
        """Take rows until one would leave less than `leave` tokens."""
        for row in rows:
            cost = estimate(row.text(self._names)) + 1
            if self.room - cost < leave or len(self.rows) >= self._most:
                return
            self.rows[row.index] = title, row
            self.room -= cost

    def plain(self, indexes: Iterable[int]) -> Iterator[Row]:
        return (self.writer.plain(index) for index in indexes if index not in self.rows)

    def names(self) -> list[str]:
        return [name for name in self._names if any(name in row.cells for _, row in self.rows.values())]

    def lines(self, *, markdown: bool) -> list[str]:
        names = ["#", *(shorten(name, 120) for name in self.names())]
        groups = self._groups()
        lines = [] if markdown or not groups else [header(names)]
        for title, rows in groups.items():
            lines += [f"{title}:"] if len(groups) > 1 else []
            lines += ["", header([*names, "more"], markdown=True)] if markdown else []
            lines += [row.text(self.names(), markdown=markdown) for row in rows] + [""] * markdown
        return lines

    def value(self) -> Json:
        return {title.lower(): [row.value for row in rows] for title, rows in self._groups().items()}

    def _groups(self) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = {"Matches": [], "Notable": [], "Rows": []}
        for title, row in self.rows.values():
            groups[title].append(row)
        groups["Rows"].sort(key=lambda row: row.index)
        return {title: rows for title, rows in groups.items() if rows}


def _writer(varying: Sequence[Field], telling: Sequence[Field], room: int, *, lists_all: bool) -> RowWriter:
    total = varying[0].total
    width = 0.85 * room / total - 3 if lists_all else min(_WIDTH, room / 5)
    chosen = fitting(telling, width, total if lists_all else _SAMPLE_ROWS)
    texts = sum(field.cost for field in chosen if field.role in WORDED)
    spare = max(0, width - sum(field.cost + len(field.name) / 4 / total for field in chosen)) if lists_all else 0
    columns = [field for field in varying if field in chosen]
    return RowWriter(columns, telling, varying, 1 + min(8, spare / (texts + 1)))


def _fill(sheet: _Sheet, matches: Sequence[int], focus: str, *, lists_all: bool) -> None:
    writer, room = sheet.writer, sheet.room
    total = writer.varying[0].total
    row_cost = 3 + sum(field.cost for field in writer.columns)
    allowances = zip(matches, chain(_MATCH_TOKENS, repeat(0)), strict=False)
    sheet.add(
        "Matches", (writer.matching(row, focus, min(tokens, room // 3)) for row, tokens in allowances), leave=room // 4
    )
    if not matches:
        # Lists tend to start with the newest or the best, and one full record shows what the others hold.
        sheet.add("Rows", [writer.detailed(0, room // 16)])
    notable = [each for each in standouts(writer.varying, writer.kind_of) if each.failing or not lists_all]
    tokens = int(max(_NOTABLE_TOKENS[0], min(sheet.room * 0.7 / (len(notable) or 1) - row_cost, _NOTABLE_TOKENS[1])))
    rows = (
        writer.notable(each, tokens)
        for each in notable[: _HEAD_ROWS if matches else None]
        if each.row not in sheet.rows
    )
    sheet.add("Notable", rows, leave=sheet.room / 2 if lists_all else min(sheet.room / 4, _HEAD_ROWS * row_cost))
    sheet.add("Rows", sheet.plain(range(1 if matches else _HEAD_ROWS)))
    if matches:
        return
    novel = _novel(writer, total)
    if not lists_all and (room < _MIN_COVERAGE * len(novel) * row_cost or len(novel) > _MAX_STUDIED / 2):
        novel = novel[:_SAMPLE_ROWS]
    sheet.add("Rows", sheet.plain(chain([total - 1], novel, range(total) if lists_all else ())))


def _searchable(fields: Sequence[Field]) -> list[str]:
    """Each record's values. The name of a field that few records have is something to find them by, too."""
    texts: list[list[str]] = [[] for _ in range(fields[0].total)]
    for field in fields:
        if field.role is not Role.URL or field.variety > 0.5:
            label = f"{field.name} " if field.presence < 0.7 else ""
            for row, value in zip(field.column.rows, field.column.values, strict=True):
                texts[row].append(label + (value if type(value) is str else text_of(value)))
    return list(map(" | ".join, texts))


def _novel(writer: RowWriter, total: int) -> Sequence[int]:
    """The first row of each kind. Of a long list only a sample is studied."""
    studied = range(total) if total <= _MAX_STUDIED else [*range(_SAMPLE_ROWS), *spaced(range(_SAMPLE_ROWS, total), 30)]
    rows = sorted({writer.kind_of(row): row for row in reversed(studied)}.values())
    return range(total) if 4 * len(rows) > 3 * len(studied) else rows


def _summary(data: Data, records: Records, rows: int, hidden: Sequence[str], unstudied: int) -> str:
    total = len(records.rows)
    count = f"All {total:,}" if rows == total else f"{rows} of {total:,}"
    place = f" at {shorten(records.path, 100)}" if len(records.steps) > 1 else ""
    more = f"; not shown: {listing(hidden, more=unstudied)}" if hidden else ""
    return f"{count} {data.syntax} records{place}{more}"


def _reads(records: Records, telling: Sequence[Field]) -> tuple[Json, ...]:
    names = [field.name for field in telling if "[]" not in field.name and len(field.name) < 30]
    sql = {"sql": f"select {', '.join(map(_quoted, names[:2])) or '*'} from rows"}
    path = records.locate(0)
    return (sql, {"path": path}) if len(path) < 100 else (sql,)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
