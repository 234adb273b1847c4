"""Which results may be summarized, and the reply that a finished draft makes."""

from dataclasses import replace

from mcp_guard.config.shaping import Shaping
from mcp_guard.config.summarize import Summarize
from mcp_guard.core.model import META_KEY, Json
from mcp_guard.core.tokens import estimate, fits
from mcp_guard.guards.names import matches
from mcp_guard.parsers.evidence import Evidence
from mcp_guard.summaries.draft import MIN_RATIO, Draft
from mcp_guard.views.result import Shrunk, deliver_view
from mcp_guard.views.text import is_verbatim
from mcp_guard.views.view import Origin, View

_SHARE_FOR_TEXT = 0.75
"""The rest of the budget goes to the note, the labels and the estimate's margin."""


def plan(result: Json, settings: Summarize, origin: Origin, budget: int | None) -> Draft | None:
    """None if the result is not to be shown to the model, or if no summary of it could fit the budget."""
    tool_ref = origin.tool.ref if origin.tool else ""
    if result.get("isError") or any(matches(glob, tool_ref) for glob in settings.exclude):
        return None
    evidence = Evidence(result)
    limit = None if budget is None else int(budget * _SHARE_FOR_TEXT)
    if limit is not None and estimate(evidence.text) * MIN_RATIO > limit:
        return None
    if evidence.data is not None or is_verbatim(evidence.text, origin) or evidence.embeds_a_file:
        return None
    draft = Draft(evidence.text, settings, limit)
    return draft if draft.prose_tokens >= settings.min_tokens else None


def reply(result: Json, draft: Draft, settings: Summarize, shaping: Shaping, ref: str) -> Shrunk | None:
    """None unless the summary is whole and within the budget: a cut one would be worse than the ordinary view."""
    kept, facts = draft.facts_kept
    if not draft.summaries or kept < settings.min_facts_kept * facts:
        return None
    about = "A passage marked as an excerpt has only the sentences that a local model chose"
    view = View(draft.text, "summary", about, reads=({"lines": draft.lines_of(next(iter(draft.summaries)))},))
    shrunk = deliver_view(result, view, shaping, ref)
    text = Evidence(shrunk.result).text
    max_bytes = shaping.budget.bytes
    if not fits(text, shaping.budget.tokens) or (max_bytes and len(text.encode(errors="replace")) > max_bytes):
        return None
    meta = shrunk.result["_meta"]
    own = meta[META_KEY] | {"summary": {"model": settings.model, "facts": facts, "facts_kept": kept}}
    return replace(shrunk, result=shrunk.result | {"_meta": meta | {META_KEY: own}})
