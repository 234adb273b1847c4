"""A report on a list of records: what is usual, what stands out, and a sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mcp_guard.core.model import Json
from mcp_guard.core.shapes.data import Data, is_formatted_number
from mcp_guard.core.shapes.records import Records, weight, without
from mcp_guard.core.shrink import outline
from mcp_guard.core.shrink.note import listing
from mcp_guard.core.shrink.prune import Pruning
from mcp_guard.core.shrink.tabular.choice import essential, fitting, ranked
from mcp_guard.core.shrink.tabular.fields import Field, fields_of
from mcp_guard.core.shrink.tabular.filling import SAMPLE_ROWS, fill, fill_with_matches, lead_with_matches
from mcp_guard.core.shrink.tabular.focus import asked_by
from mcp_guard.core.shrink.tabular.overview import overview
from mcp_guard.core.shrink.tabular.rows import RowWriter
from mcp_guard.core.shrink.tabular.sheet import Sheet
from mcp_guard.core.shrink.values import shorten
from mcp_guard.core.shrink.view import Brief, View
from mcp_guard.core.tokens import estimate

_MIN_RECORDS = 3
_MIN_WIDTH = 24
"""The tokens of the narrowest row that still says enough. If every record can have one, every record is listed."""
_WIDTH = 46
_MIN_COLUMN_WORTH = 1.8
_OUTSIDE_SHARES = (0.125, 0.45)
_MIN_REPORT_TOKENS = 250
_TITLE_TOKENS = 50


def project(data: Data, brief: Brief, pruning: Pruning) -> View | None:
    """None if the data has no list worth a report."""
    records = data.records
    if records is None or len(records.rows) < _MIN_RECORDS:
        return None
    above = tuple(step for step in records.steps if isinstance(step, str))
    fields, unstudied = fields_of(records.rows, above, pruning)
    constant = [field for field in fields if field.is_constant]
    varying = [field for field in fields if not field.is_constant]
    if not varying:
        constant, varying = [], constant
    asked = asked_by(brief.focus, varying)
    varying = [replace(field, kept=True) if field is asked.field else field for field in varying]
    if not (telling := ranked(varying)):
        return None

    total = len(records.rows)
    most = min(total, brief.settings.max_items or total)
    narrowest = max(_MIN_WIDTH, sum(field.cost for field in essential(telling)))
    lists_all = not asked.is_selective and most == total and total * (narrowest + 2) <= brief.tokens * 0.8
    envelope, second_list = _outside(data, records, brief, pruning)
    tallies = total > SAMPLE_ROWS or not lists_all
    usual = overview(constant, telling, brief.tokens // (8 if asked.is_selective else 4), tallies=tallies)
    room = brief.tokens - estimate("\n".join([*envelope, *usual.lines, *second_list]))

    sheet = Sheet(_writer(varying, telling, room, lists_all=lists_all), room, most)
    if asked.is_selective:
        fill_with_matches(sheet, asked, brief.focus)
    else:
        lead_with_matches(sheet, asked.matches, brief.focus)
        fill(sheet, lists_all=lists_all)
    if not (sheet.rows or usual.lines):
        return None

    shown = {*sheet.shown_fields(), *usual.same, *usual.counts, *usual.ranges}
    hidden = list(dict.fromkeys(field.name for field in (*telling, *fields) if field.name not in shown))
    summary = _summary(data, records, len(sheet.rows), hidden, unstudied)
    if formatted := [field.name for field in telling if _holds_formatted_numbers(field)]:
        summary += f"; text to sql, for their commas or units: {listing(formatted)}"
    if asked.matches:
        summary += f"; {len(asked.matches):,} match the focus"
    elif brief.focus.strip() and not asked.field:
        summary += "; no record matches the focus"
    rows = sheet.lines(markdown=brief.settings.format == "markdown-table")
    lines = [*envelope, *usual.lines, *rows, *second_list]
    value = usual.value | sheet.value() | ({"outside": envelope + second_list} if envelope or second_list else {})
    return View("\n".join(lines), "records", summary, _reads(records, telling), value)


def _outside(data: Data, records: Records, brief: Brief, pruning: Pruning) -> tuple[list[str], list[str]]:
    """What stands around the list, in room that goes by its size: an outline, or else a report on a second list."""
    rest = replace(data, value=without(data.value, records.steps))
    share = min(max(weight(rest.value) / weight(data.value), _OUTSIDE_SHARES[0]), _OUTSIDE_SHARES[1])
    brief = replace(brief, tokens=int(brief.tokens * share))
    has_list = brief.tokens > _MIN_REPORT_TOKENS and rest.records and len(rest.records.rows) > SAMPLE_ROWS
    if has_list and (view := project(rest, replace(brief, tokens=brief.tokens - _TITLE_TOKENS), pruning)):
        return [], [f"\nAlso {view.summary}:", *view.text.split("\n")]
    return outline.lines(rest.value, brief, pruning), []


def _writer(varying: Sequence[Field], telling: Sequence[Field], room: int, *, lists_all: bool) -> RowWriter:
    total = varying[0].total
    width = 0.85 * room / total - 3 if lists_all else min(_WIDTH, room / 5)
    worthy = telling if lists_all else [field for field in telling if field.worth >= _MIN_COLUMN_WORTH] or telling
    chosen = fitting(worthy, width, total if lists_all else SAMPLE_ROWS)
    texts = sum(field.cost for field in chosen if field.is_clipped)
    spare = max(0, width - sum(field.cost + len(field.name) / 4 / total for field in chosen)) if lists_all else 0
    columns = [field for field in varying if field in chosen]
    return RowWriter(columns, telling, varying, 1 + min(8, spare / (texts + 1)))


def _summary(data: Data, records: Records, rows: int, hidden: Sequence[str], unstudied: int) -> str:
    total = len(records.rows)
    count = f"All {total:,}" if rows == total else f"{rows} of {total:,}"
    place = f" at {shorten(records.path, 100)}" if len(records.steps) > 1 else ""
    more = f"; not shown: {listing(hidden, more=unstudied)}" if hidden else ""
    return f"{count} {data.syntax} records{place}{more}"


def _holds_formatted_numbers(field: Field) -> bool:
    return str in field.column.types and 4 * sum(map(is_formatted_number, field.sample)) > len(field.sample)


def _reads(records: Records, telling: Sequence[Field]) -> tuple[Json, ...]:
    names = [field.name for field in telling if "[]" not in field.name and len(field.name) < 30]
    names = [name for name in names if name.isprintable() and "`" not in name]
    sql = {"sql": f"select {', '.join(map(_quoted, names[:2])) or '*'} from rows"}
    path = records.locate(0)
    return (sql, {"path": path}) if len(path) < 100 else (sql,)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
