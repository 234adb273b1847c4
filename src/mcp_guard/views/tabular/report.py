"""A report on a list of records: what is usual, what stands out, and a sample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from mcp_guard.core.model import Json
from mcp_guard.core.tokens import estimate
from mcp_guard.parsers.data import Data
from mcp_guard.parsers.records import Records, Steps, weight, without
from mcp_guard.views import outline
from mcp_guard.views.cursors import is_page
from mcp_guard.views.note import listing
from mcp_guard.views.prune import Pruning, is_empty
from mcp_guard.views.tabular.choice import essential, fitting, naming, ranked, steady, taken_by_tools
from mcp_guard.views.tabular.fields import Field, fields_of
from mcp_guard.views.tabular.filling import SAMPLE_ROWS, fill, fill_with_matches, lead_with_matches
from mcp_guard.views.tabular.focus import asked_by, is_nowhere
from mcp_guard.views.tabular.overview import overview
from mcp_guard.views.tabular.rows import RowWriter
from mcp_guard.views.tabular.sheet import Sheet
from mcp_guard.views.values import name_of, shorten, shown
from mcp_guard.views.view import View, ViewRequest

MIN_RECORDS = 3
_MIN_WIDTH = 24
"""The tokens of the narrowest row that still says enough. If every record can have one, every record is listed."""
_WIDTH = 46
_NARROW_STRETCH = 0.7
_MIN_COLUMN_WORTH = 1.8
_OUTSIDE_SHARES = (0.125, 0.45)
_MIN_REPORT_TOKENS = 250
_TITLE_TOKENS = 50
_MAX_PATH = 200
_MAX_APART, _MAX_APART_CELLS = 3, 12
_FEW_SIBLINGS = 3


def project(data: Data, brief: ViewRequest, pruning: Pruning, elsewhere: Collection[Steps]) -> View | None:
    """None if the data has no list worth a report. `elsewhere` are the parts that the view shows in other lines."""
    return _report(data, data, brief, pruning, elsewhere)


def _report(whole: Data, data: Data, brief: ViewRequest, pruning: Pruning, elsewhere: Collection[Steps]) -> View | None:
    """`data` is the `whole`, less the lists that have had their reports."""
    records = data.records
    if records is None or len(records.rows) < MIN_RECORDS:
        return None
    above = tuple(step for step in records.steps if isinstance(step, str))
    fields, unstudied = fields_of(records.table, above, pruning)
    tool = brief.origin.tool
    taken = taken_by_tools(fields, brief.origin.parameters, " ".join([tool.name if tool else "", *above[-1:]]))
    asked = asked_by(brief.focus, [field for field in fields if not field.is_constant] or fields)
    fields = [replace(field, kept=True) if field is asked.field or field in taken else field for field in fields]
    fixed = steady(fields) if is_page(brief.origin, elsewhere) else []
    varying = [field for field in fields if not field.is_constant or field in fixed] or fields
    constant = [field for field in fields if field.is_constant] if len(varying) < len(fields) or fixed else []
    if not (telling := ranked(varying)):
        return None

    total = len(records.rows)
    most = min(total, brief.settings.max_items or total)
    names = naming(telling, varying)
    needed = list(dict.fromkeys([*fixed, *essential(telling), *names]))
    narrowest = max(_MIN_WIDTH, sum(field.cost for field in needed))
    lists_all = not asked.is_selective and most == total and total * (narrowest + 2) <= brief.tokens * 0.8
    envelope, second_list = _outside(whole, data, records, brief, pruning, elsewhere)
    envelope += _apart(records)
    tallies = total > SAMPLE_ROWS or not lists_all
    usual = overview(constant, telling, brief.tokens // (8 if asked.is_selective else 4), tallies=tallies)
    room = brief.tokens - estimate("\n".join([*envelope, *usual.lines, *second_list]))

    writer = _writer(varying, telling, needed, fixed, room, lists_all=lists_all)
    names = [field for field in varying if field in names]
    sheet = Sheet(writer, RowWriter(names, names, telling, varying, _NARROW_STRETCH), room, most)
    if asked.is_selective:
        fill_with_matches(sheet, asked, brief.focus)
    else:
        lead_with_matches(sheet, asked.matches, brief.focus)
        fill(sheet, lists_all=lists_all)
    if not (sheet.rows or usual.lines):
        return None

    # A field that one row shows as a detail is still a gap in the others.
    stated = {field.name for field in fields if sheet.shows(field)}
    stated.update(usual.same, usual.counts, usual.ranges)
    hidden = _names([field for field in dict.fromkeys((*telling, *fields)) if field.name not in stated])
    summary = _summary(data, records, len(sheet.rows), [*hidden, *records.left_behind], unstudied)
    if any(row not in sheet.rows for row in asked.matches[: asked.close]):
        summary += "; more records fit the focus"
    elif brief.focus.strip() and not (asked.matches or asked.field) and is_nowhere(brief.focus, records.items):
        summary += "; no record matches the focus"
    rows = sheet.lines(markdown=brief.settings.format == "markdown-table")
    lines = [*envelope, *usual.lines, *rows, *second_list]
    value = usual.value | sheet.value() | ({"outside": envelope + second_list} if envelope or second_list else {})
    return View("\n".join(lines), "records", summary, _reads(records, telling), value)


def _outside(
    whole: Data, data: Data, records: Records, brief: ViewRequest, pruning: Pruning, elsewhere: Collection[Steps]
) -> tuple[list[str], list[str]]:
    """What stands around the list, in room that goes by its size: an outline, or else a report on a second list."""
    rest = replace(data, parsed=without(data.parsed, records.steps))
    share = min(max(weight(rest.parsed) / weight(data.parsed), _OUTSIDE_SHARES[0]), _OUTSIDE_SHARES[1])
    brief = replace(brief, tokens=int(brief.tokens * share))
    elsewhere = {*elsewhere, records.steps[: records.steps.index(None)]}
    if brief.tokens > _MIN_REPORT_TOKENS and rest.records and len(rest.records.rows) > SAMPLE_ROWS:
        inner = replace(brief, tokens=brief.tokens - _TITLE_TOKENS)
        if view := _report(whole, rest, inner, pruning, elsewhere):
            return [], [f"\nAlso {view.summary}:", *view.text.split("\n")]
    return outline.lines(whole.parsed, brief, pruning, elsewhere), []


def _apart(records: Records) -> list[str]:
    """The last totals, and a row of units."""
    rows = records.table.apart
    chosen = rows if len(rows) <= _MAX_APART else [rows[0], *rows[1 - _MAX_APART :]]
    lines = []
    for row in chosen:
        cells = [f"{name_of(name)}={shown(shorten(value, 60))}" for name, value in row.items() if not is_empty(value)]
        lines.append("No record: " + "; ".join(cells[:_MAX_APART_CELLS] + ["…"] * (len(cells) > _MAX_APART_CELLS)))
    return lines + [f"No record: …{len(rows) - len(chosen)} more"] * (len(rows) > len(chosen))


def _names(fields: Sequence[Field]) -> list[str]:
    """The keys of an object that has other ones in each record, as a package's dependencies do, go as one name."""
    parents = {
        field: ".".join(field.column.keys[:-1]) for field in fields if field.is_sparse and "[]" not in field.name
    }
    sizes = Counter(filter(None, parents.values()))
    names = (f"{parents[each]}.*" if sizes[parents.get(each, "")] > _FEW_SIBLINGS else each.name for each in fields)
    return list(dict.fromkeys(names))


def _writer(
    varying: Sequence[Field],
    telling: Sequence[Field],
    needed: Sequence[Field],
    fixed: Sequence[Field],
    room: int,
    *,
    lists_all: bool,
) -> RowWriter:
    """`fixed` is the header of a page. A page has further fields only if all its records are listed with room left."""
    total = varying[0].total
    width = 0.7 * room / total - 3 if lists_all else 0 if fixed else min(_WIDTH, room / 5)
    worthy = telling if lists_all else [field for field in telling if field.worth >= _MIN_COLUMN_WORTH] or telling
    chosen = fitting(needed, worthy, width, 1 if fixed else total if lists_all else SAMPLE_ROWS)
    texts = sum(field.cost for field in chosen if field.is_clipped)
    spare = max(0, width - sum(field.cost + len(field.name) / 4 / total for field in chosen)) if lists_all else 0
    columns = [field for field in varying if field in chosen]
    header = [field for field in columns if (field in fixed if fixed else not field.is_sparse)]
    return RowWriter(columns, header, telling, varying, 1 + min(8, spare / (texts + 1)))


def _summary(data: Data, records: Records, rows: int, hidden: Sequence[str], unstudied: int) -> str:
    total = len(records.rows)
    count = f"All {total:,}" if rows == total else f"{rows} of {total:,}"
    place = f" at {records.path}" if len(records.steps) > 1 and len(records.path) <= _MAX_PATH else ""
    more = f"; not shown: {listing(hidden, more=unstudied)}" if hidden else ""
    return f"{count} {data.syntax} records{place}{more}"


def _reads(records: Records, telling: Sequence[Field]) -> tuple[Json, ...]:
    names = [field.name for field in telling if "[]" not in field.name and len(field.name) < 30]
    names = [name for name in names if name.isprintable() and "`" not in name]
    sql = {"sql": f"select {', '.join(map(_quoted, names[:2])) or '*'} from rows"}
    path = records.locate(0)
    return (sql, {"path": path}) if len(path) < 100 else (sql,)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
