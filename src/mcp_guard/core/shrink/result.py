"""Delivery: whether a result goes out untouched, rewritten without loss, or as a view."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from mcp_guard.core import jsontext
from mcp_guard.core.model import META_KEY, Json, as_list, as_object, block_text, text_block, texts_of
from mcp_guard.core.settings.shaping import Budget, Shaping
from mcp_guard.core.shapes.evidence import Evidence
from mcp_guard.core.shapes.screen import uncoloured
from mcp_guard.core.shrink import data as data_shapes
from mcp_guard.core.shrink import text as text_shapes
from mcp_guard.core.shrink.cost import result_tokens
from mcp_guard.core.shrink.formats import JSON_FORMATS, Rewrite, rewrite
from mcp_guard.core.shrink.note import listing, noted
from mcp_guard.core.shrink.prune import Pruning
from mcp_guard.core.shrink.view import Brief, Origin, View
from mcp_guard.core.tokens import ceiling, estimate, fits, floor

# A rewrite must save more than the estimate can be wrong by.
_WORTHWHILE = 0.9
_NOTE_TOKENS = 80
_MAX_TRIES = 5
_MAX_CHARACTERS_A_TOKEN = 16


@dataclass(frozen=True)
class Shrunk:
    result: Json
    cut: bool
    """Whether something was left out. If so the result names a ref, and the original must be stored under it."""
    steps: tuple[str, ...]


def shrink(
    result: Json, settings: Shaping, *, ref: str, origin: Origin, focus: str = "", keep_structured: bool = False
) -> Shrunk | None:
    """The result as it should go out, or None if that is untouched.

    `keep_structured` is for a host that was shown an outputSchema, and would reject a reply without structuredContent.
    """
    if keep_structured and "structuredContent" in result:
        shrunk = shrink(_without_structured(result), settings, ref=ref, origin=origin, focus=focus)
        return shrunk and replace(shrunk, result=shrunk.result | {"structuredContent": result["structuredContent"]})
    evidence = Evidence(result)
    text, budget = evidence.text, settings.budget
    too_heavy = budget.bytes is not None and _reply_size(result) > budget.bytes
    if not too_heavy and _stays_untouched(evidence, budget, origin):
        return None
    pretty = settings.pretty_above is not None and _size(text) > settings.pretty_above and evidence.data is not None
    if pretty:
        settings = settings.model_copy(update={"format": "json-pretty"})
    if not (evidence.data and Pruning(settings).is_asked_of(evidence.data.value)):
        may_cut = _may_cut(result, evidence, settings, origin)
        whole = _rewritten(result, evidence, settings, at_any_cost=pretty, at_any_size=pretty and not may_cut)
        if whole or not may_cut:
            return whole
        if _fits(text, budget):
            return _without_repeat(result, evidence)

    def project(tokens: int) -> View:
        brief = Brief(tokens, focus, settings, origin)
        if data := evidence.data:
            return jsontext.with_deep_stack(lambda: data_shapes.project(data, brief))
        return text_shapes.project(text, brief)

    if too_heavy or len(text) > _MAX_CHARACTERS_A_TOKEN * budget.tokens:
        return _fitted(result, project, settings, ref)
    # Near the budget, a view with its note can cost more than the text.
    below = _WORTHWHILE * floor(text)
    if _fits(text, budget):
        pruned = _fitted(result, project, settings, ref)
        return pruned if result_tokens(pruned.result) < below else None
    shrunk = _fitted(result, project, settings, ref, below)
    return shrunk if result_tokens(shrunk.result) < estimate(text) else None


def deliver_view(result: Json, view: View, settings: Shaping, ref: str) -> Shrunk:
    """The result with a view and its note in place of its texts. Every other block and member stays."""
    resources = [as_object(block.get("resource")) for block in _textual(result)]
    if uris := [str(resource["uri"]) for resource in resources if "uri" in resource]:
        view = replace(view, summary=f"{view.summary}, from {listing(uris)}")
    delivered = _with_text(result, text_block(noted(view, ref, settings.format)))
    delivered["_meta"] = as_object(result.get("_meta")) | {META_KEY: {"result_ref": ref}}
    return Shrunk(delivered, cut=True, steps=(view.shape,))


def _stays_untouched(evidence: Evidence, budget: Budget, origin: Origin) -> bool:
    text = evidence.text
    if _is_within(text, budget.small) and (budget.small < budget.tokens / 4 or _fits(text, budget)):
        return True
    if len(text) > _MAX_CHARACTERS_A_TOKEN * budget.verbatim:
        return False
    return (evidence.embeds_a_file or text_shapes.is_verbatim(text, origin)) and _is_within(text, budget.verbatim)


def _may_cut(result: Json, evidence: Evidence, settings: Shaping, origin: Origin) -> bool:
    if settings.profile != "conservative":
        return True
    plain = all(as_object(block).get("type") == "text" for block in as_list(result.get("content")))
    if not plain or result.get("isError") or result.get("structuredContent") is not None:
        return False
    if text_shapes.is_verbatim(evidence.text, origin):
        return False
    return evidence.data is None or data_shapes.is_uniform_list(evidence.data)


def _rewritten(
    result: Json, evidence: Evidence, settings: Shaping, *, at_any_cost: bool, at_any_size: bool
) -> Shrunk | None:
    """The result in a form that loses nothing, if there is one that fits and is cheaper."""
    blocks = _textual(result)
    if any(block["type"] != "text" for block in blocks) or any(len(block) > 2 for block in blocks[1:]):
        return None  # one text could not stand for these blocks
    if len(blocks) > 1 and evidence.data is None:
        return None
    if evidence.adds_structure and _fits(evidence.text, settings.budget):
        return None
    form = _lossless_form(evidence, settings, at_any_size=at_any_size)
    if form is None or not (at_any_size or _fits(form.text, settings.budget)):
        return None
    if not at_any_cost and estimate(form.text) > _WORTHWHILE * estimate(evidence.text):
        return None
    block = (blocks[0] if blocks else {}) | text_block(form.text)
    steps = ("structuredContent",) * (result.get("structuredContent") is not None) + (form.format,)
    return Shrunk(_with_text(result, block), cut=False, steps=steps)


def _lossless_form(evidence: Evidence, settings: Shaping, *, at_any_size: bool) -> Rewrite | None:
    data, tokens = evidence.data, settings.budget.tokens
    if data is None:
        plain = settings.format not in JSON_FORMATS and len(evidence.text) <= _MAX_CHARACTERS_A_TOKEN * tokens
        return Rewrite(uncoloured(evidence.text), "uncoloured") if plain else None
    if not data.is_exact:
        return None
    if not at_any_size and not data_shapes.may_fit(data, tokens):
        return None
    return rewrite(data, settings.format, within=tokens)


def _without_repeat(result: Json, evidence: Evidence) -> Shrunk | None:
    if result.get("structuredContent") is None or evidence.adds_structure:
        return None
    return Shrunk(_without_structured(result), cut=False, steps=("structuredContent",))


def _fitted(
    result: Json, project: Callable[[int], View], settings: Shaping, ref: str, below: float = math.inf
) -> Shrunk:
    """A view that, with its note, is within the budget and costs less than `below`. If no view is, the note alone."""
    budget = settings.budget
    tokens = min(budget.view, budget.tokens * 5 // 6, (budget.bytes or 3 * budget.view) // 3) - _NOTE_TOKENS
    for _ in range(_MAX_TRIES):
        view = project(max(tokens, _NOTE_TOKENS // 4))
        shrunk = deliver_view(result, view, settings, ref)
        text = "\n".join(texts_of(shrunk.result))
        excess = max(ceiling(text) / budget.tokens, _size(text) / budget.bytes if budget.bytes else 0)
        if below < budget.tokens:
            excess = max(excess, estimate(text) / max(below, 1))
        if settings.format in JSON_FORMATS and view.shape != data_shapes.PRUNED:
            excess = max(excess, estimate(text) / (budget.view + _NOTE_TOKENS))
        if excess <= 1:
            return shrunk
        tokens = int(min(tokens, estimate(view.text)) * 0.9 / excess)
    return deliver_view({**result, "content": _kept_blocks(result)}, View("", "note", ""), settings, ref)


def _is_within(text: str, tokens: int) -> bool:
    if len(text) <= tokens and text.isascii():
        return True
    return len(text) <= _MAX_CHARACTERS_A_TOKEN * tokens and estimate(text) <= tokens


def _fits(text: str, budget: Budget) -> bool:
    return fits(text, budget.tokens) and (budget.bytes is None or _size(text) <= budget.bytes)


def _reply_size(result: Json) -> int:
    structured = result.get("structuredContent")
    return _size("\n".join(texts_of(result))) + (0 if structured is None else _size(jsontext.dumps(structured)))


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="backslashreplace"))


def _textual(result: Json) -> list[Json]:
    return [block for block in as_list(result.get("content")) if block_text(block) is not None]


def _kept_blocks(result: Json) -> list[Json]:
    return [block for block in as_list(result.get("content")) if block_text(block) is None]


def _without_structured(result: Json) -> Json:
    return {name: member for name, member in result.items() if name != "structuredContent"}


def _with_text(result: Json, block: Json) -> Json:
    """The result with one text block where its first text stood, in place of all texts and of structuredContent."""
    blocks = as_list(result.get("content"))
    first = next((at for at, each in enumerate(blocks) if block_text(each) is not None), 0)
    kept = _kept_blocks(result)
    return _without_structured(result) | {"content": [*kept[:first], block, *kept[first:]]}
