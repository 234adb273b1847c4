"""Views of data: all of it pruned if that fits, else a tree, a report on its records, or an outline."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from mcp_guard.core.tokens import estimate
from mcp_guard.parsers.columns import columns
from mcp_guard.parsers.data import Data
from mcp_guard.parsers.records import Steps, json_path
from mcp_guard.parsers.sampling import spaced
from mcp_guard.views import hierarchy, outline
from mcp_guard.views import text as text_shapes
from mcp_guard.views.cursors import cursor_lines, cursors_in, is_page
from mcp_guard.views.formats import JSON_FORMATS, named_prose, rewrite, with_prose
from mcp_guard.views.note import listing
from mcp_guard.views.prune import Pruning
from mcp_guard.views.table import cell, is_constant, line
from mcp_guard.views.tabular import report
from mcp_guard.views.values import name_of, shorten, shown
from mcp_guard.views.view import View, ViewRequest

PRUNED = "pruned"

# Indentation, repeated keys and bookkeeping seldom take more characters than this for each token that remains.
_MAX_SHRINKAGE = 40
_PROSE_SHARE = 4
_CURSORS_SHARE, _NOTE_TOKENS = 0.75, 60
# Only a cell's start is counted, so that one long value among the sampled records cannot speak for all.
_CELL_CHARACTERS = 12
_SAMPLE_SLACK = 1.5


def project(data: Data, brief: ViewRequest) -> View:
    pruning = Pruning(brief.settings)
    cursors = {path: value for path, value in cursors_in(data.parsed).items() if not pruning.is_told_to_drop(path)}
    if view := _pruned(data, brief, cursors):
        return view
    lead, trail = _prose(data.lead, brief, is_lead=True), _prose(data.trail, brief, is_lead=False)
    onward = _within_budget(cursors, brief)
    lines = [f"{json_path(path[:-1])}: {name_of(str(path[-1]))}={shown(value)}" for path, value in onward.items()]
    named = {"next": {json_path(path): value for path, value in onward.items()}} if onward else {}
    inner = replace(brief, tokens=brief.tokens - estimate("\n".join([lead, *lines, trail])))
    view = (
        hierarchy.project(data, inner, pruning)
        or report.project(data, inner, pruning, cursors)
        or outline.project(data, inner, pruning, cursors)
    )
    return replace(
        view,
        text="\n".join(filter(None, (lead, *lines, view.text, trail))),
        summary=view.summary + _dropped(data, pruning),
        value=view.value and named_prose(lead, trail) | named | view.value,
    )


def is_uniform_list(data: Data) -> bool:
    if data.records is None:
        return False
    return data.syntax in ("JSON Lines", "JSON log") or len({frozenset(row) for row in data.records.rows}) == 1


def may_fit(data: Data, tokens: int, pruning: Pruning | None = None) -> bool:
    """Whether it is worth writing the data out to see if it fits. This spares the time on what plainly cannot."""
    if data.length > _MAX_SHRINKAGE * tokens:
        return False
    if data.records is None:
        return True
    sample = list(spaced(data.records.rows, 8))
    if pruning:
        sample = pruning.apply(sample)
    varying = (each for each in columns(sample) if not is_constant(each, len(sample)))
    cells = line(cell(value)[:_CELL_CHARACTERS] for each in varying for value in each.values)
    return estimate(cells) * len(data.records.rows) <= _SAMPLE_SLACK * tokens * len(sample)


def _pruned(data: Data, brief: ViewRequest, cursors: Collection[Steps]) -> View | None:
    settings, tokens = brief.settings, brief.tokens
    pruning = Pruning(settings)
    if settings.max_items and any(type(step) is int and step >= settings.max_items for at in cursors for step in at):
        return None  # the cursor would go with the end of its list
    if pruning.is_asked_of(data.parsed):
        # What is left after the user's own rules is whole for their purpose, so it gets the budget of a whole result.
        tokens = max(tokens, tokens * settings.budget.tokens * 4 // (5 * settings.budget.view))
        if data.records and min(len(data.records.rows), settings.max_items or tokens + 1) > tokens:
            return None
    elif not may_fit(data, tokens, Pruning(settings)):
        return None
    elif is_page(brief.origin, cursors) and data.records and len(data.records.rows) >= report.MIN_RECORDS:
        return None  # a short page gets the same report as a full one
    kept = replace(data, parsed=pruning.apply(data.value, keep=cursors))
    text = rewrite(kept, settings.format, within=tokens).text
    if estimate(text) > tokens:
        return None
    cut = f"; {pruning.items_cut:,} items cut from lists longer than {settings.max_items}" if pruning.items_cut else ""
    summary = f"{data.syntax} without empty values{cut}{_dropped(data, pruning)}"
    return View(text, PRUNED, summary, (outline.example_read(data.value),), with_prose(kept))


def _within_budget(cursors: Mapping[Steps, Any], brief: ViewRequest) -> dict[Steps, Any]:
    """A cursor may take more than a view should. One that no reply could hold is left for `path` to read."""
    budget = brief.settings.budget
    tokens = min(budget.tokens, budget.view) if brief.settings.format in JSON_FORMATS else budget.tokens
    room = min(tokens, (budget.bytes or 3 * tokens) // 3) * _CURSORS_SHARE - _NOTE_TOKENS
    kept = {}
    for steps, value in cursors.items():
        path = json_path(steps)
        kept[steps] = value if estimate(f"{path}: {shown(value)}") <= room else "…"
        room -= estimate(f"{path}: {shown(kept[steps])}")
    return kept


def _prose(text: str, brief: ViewRequest, *, is_lead: bool) -> str:
    """A view of text numbers lines from 1, which is true only of what stands before the data."""
    tokens = brief.tokens // _PROSE_SHARE
    if estimate(text) <= tokens:
        return text
    if is_lead:
        short = text_shapes.project(text, replace(brief, tokens=tokens)).text or "…"
    else:
        short = shorten(text, len(text) * tokens // estimate(text), around=len(text))
    affordable = (line for line in cursor_lines(text) if estimate(line) <= brief.settings.budget.view // _PROSE_SHARE)
    return "\n".join([short, *(line for line in affordable if line not in short)])


def _dropped(data: Data, pruning: Pruning) -> str:
    names = [*filter(None, [data.omits]), *pruning.dropped]
    return f"; dropped {listing(names, length=200)}" if names else ""
