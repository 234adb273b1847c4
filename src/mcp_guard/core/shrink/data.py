"""Views of data: all of it pruned if that fits, else a report on its records, else an outline."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mcp_guard.core.settings.shaping import Shaping
from mcp_guard.core.shapes.columns import columns
from mcp_guard.core.shapes.data import Data
from mcp_guard.core.shapes.records import spaced
from mcp_guard.core.shrink import outline, records
from mcp_guard.core.shrink import text as text_shapes
from mcp_guard.core.shrink.formats import rewrite
from mcp_guard.core.shrink.note import listing
from mcp_guard.core.shrink.prune import Pruning
from mcp_guard.core.shrink.table import is_constant
from mcp_guard.core.shrink.view import Brief, View
from mcp_guard.core.tokens import estimate

PRUNED = "pruned"

# Indentation, repeated keys and bookkeeping seldom take more characters than this for each token that remains.
_MAX_SHRINKAGE = 40
_PROSE_SHARE = 4


def project(data: Data, brief: Brief) -> View:
    if view := _pruned(data, brief):
        return view
    lead, trail = (_prose(text, brief) for text in (data.lead, data.trail))
    inner = replace(brief, tokens=brief.tokens - estimate(lead) - estimate(trail))
    pruning = Pruning(brief.settings)
    view = records.project(data, inner, pruning) or outline.project(data, inner, pruning)
    prose = {name: text for name, text in (("lead", lead), ("trail", trail)) if text}
    return replace(
        view,
        text="\n".join(filter(None, (lead, view.text, trail))),
        summary=view.summary + _dropped(pruning),
        value=view.value and prose | view.value,
    )


def is_uniform_list(data: Data) -> bool:
    if data.records is None:
        return False
    return data.syntax in ("JSON Lines", "JSON log") or len({frozenset(row) for row in data.records.rows}) == 1


def is_trimmed_by(settings: Shaping, data: Data) -> bool:
    """Whether the settings ask outright for a part of this data to be left out, whatever the budget."""
    if not settings.fields.drop and settings.max_items is None:
        return False
    pruning = Pruning(settings.model_copy(update={"profile": "conservative"}))
    pruning.apply(_glimpse(data.value, settings.budget.tokens))
    return bool(pruning.dropped or pruning.items_cut)


def may_fit(data: Data, length: int, tokens: int) -> bool:
    """Whether it is worth writing the data out to see if it fits. This spares the time on what plainly cannot."""
    if length > _MAX_SHRINKAGE * tokens:
        return False
    if data.records is None:
        return True
    sample = spaced(data.records.rows, 8)
    cells = sum(len(each.values) for each in columns(sample) if not is_constant(each, len(sample)))
    return cells * len(data.records.rows) <= tokens * len(sample)


def _pruned(data: Data, brief: Brief) -> View | None:
    settings = brief.settings
    trimmed = is_trimmed_by(settings, data)
    # What the user asked to have dropped leaves a result that is whole for their purpose, so it gets the full budget.
    tokens = brief.tokens * settings.budget.tokens // settings.budget.view if trimmed else brief.tokens
    tokens = max(brief.tokens, min(tokens, settings.budget.tokens * 3 // 4))
    if data.length > _MAX_SHRINKAGE * tokens and settings.max_items is None:
        return None
    if settings.max_items is None and not may_fit(data, 0, 3 * tokens):
        return None
    pruning = Pruning(settings)
    kept = replace(data, value=pruning.apply(data.value))
    text = rewrite(kept, settings.format, within=tokens).text
    if estimate(text) > tokens:
        return None
    cut = f"; {pruning.items_cut:,} items cut from lists longer than {settings.max_items}" if pruning.items_cut else ""
    prose = {name: text for name, text in (("lead", data.lead), ("trail", data.trail)) if text}
    summary = f"{data.syntax} without empty values{cut}{_dropped(pruning)}"
    return View(text, PRUNED, summary, (outline.example_read(data.value),), prose | {"data": kept.value})


def _glimpse(value: Any, items: int) -> Any:
    return value[: items + 1] if type(value) is list else value


def _prose(text: str, brief: Brief) -> str:
    tokens = brief.tokens // _PROSE_SHARE
    return text if estimate(text) <= tokens else text_shapes.project(text, replace(brief, tokens=tokens)).text


def _dropped(pruning: Pruning) -> str:
    return f"; dropped {listing(list(pruning.dropped), length=200)}" if pruning.dropped else ""
