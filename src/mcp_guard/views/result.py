"""Delivery: whether a result goes out untouched, rewritten without loss, or as a view."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from mcp_guard.config.shaping import Budget, Shaping
from mcp_guard.core import jsontext
from mcp_guard.core.model import META_KEY, Json, as_list, as_object, block_text, text_block, texts_of
from mcp_guard.core.tokens import ceiling, estimate, fits, floor
from mcp_guard.parsers.data import Data
from mcp_guard.parsers.evidence import Evidence
from mcp_guard.parsers.screen import uncoloured
from mcp_guard.views import data as data_shapes
from mcp_guard.views import text as text_shapes
from mcp_guard.views.cost import result_tokens
from mcp_guard.views.cursors import cursors_in, is_page
from mcp_guard.views.formats import JSON_FORMATS, Rewrite, rewrite
from mcp_guard.views.note import apart, listing, noted, table_note, whole_note
from mcp_guard.views.prune import Pruning
from mcp_guard.views.view import Origin, View, ViewRequest

# A rewrite takes the exact text from the agent, so it has to save both so many tokens and such a share.
_LEAST_SAVING, _LEAST_SHARE_SAVED = 300, 0.25
# A view must save more than the estimate can be wrong by.
_WORTHWHILE = 0.9
_LONG_TABLE = 50
_NOTE_TOKENS = 80
_MAX_TRIES = 5
_MAX_CHARACTERS_A_TOKEN = 16


@dataclass(frozen=True)
class Shrunk:
    """A result that names a ref. The original must be stored under it before this goes out."""

    result: Json
    cut: bool
    """Whether something was left out."""
    steps: tuple[str, ...]


def shrink(
    result: Json, settings: Shaping, *, ref: str, origin: Origin, focus: str = "", keep_structured: bool = False
) -> Shrunk | None:
    """The result as it should go out, or None if that is untouched and needs no snapshot.

    `keep_structured` is for a host that was shown an outputSchema, and would reject a reply without structuredContent.
    """
    if keep_structured and "structuredContent" in result:
        shrunk = shrink(_without_structured(result), settings, ref=ref, origin=origin, focus=focus)
        return shrunk and replace(shrunk, result=shrunk.result | {"structuredContent": result["structuredContent"]})
    evidence = Evidence(result)
    changed = _changed(result, evidence, settings, ref, origin, focus)
    return changed or _with_reference(result, evidence, settings, ref, origin)


def deliver_view(result: Json, view: View, settings: Shaping, ref: str) -> Shrunk:
    """The result with a view and its note in place of its texts. Every other block and member stays."""
    view = replace(view, summary=view.summary + _sources(result, settings.budget))
    delivered = _with_text(result, text_block(noted(view, ref, settings.format)))
    return Shrunk(_naming(ref, delivered), cut=True, steps=(view.shape,))


def _changed(
    result: Json, evidence: Evidence, settings: Shaping, ref: str, origin: Origin, focus: str
) -> Shrunk | None:
    text, budget = evidence.text, settings.budget
    too_heavy = _is_too_heavy(result, budget)
    if not too_heavy and _stays_untouched(evidence, budget, origin):
        return None
    # Several files in one text may well parse, but they are not one piece of data.
    data = None if text_shapes.holds_files(text) else evidence.data
    pretty = settings.pretty_above is not None and _size(text) > settings.pretty_above and data is not None
    if pretty:
        settings = settings.model_copy(update={"format": "json-pretty"})
    if not (data and Pruning(settings).is_asked_of(data.parsed)):
        may_cut = _may_cut(result, evidence, settings, origin)
        any_size = pretty and not may_cut
        whole = _rewritten(result, evidence, data, settings, ref, origin, at_any_size=any_size)
        fitting = not too_heavy and _fits(text, budget) and _copy_fits(result, budget)
        if whole and (pretty or not fitting or _saves_enough(result, whole.result)):
            return whole
        if not may_cut:
            return None
        if bare := _without_repeat(result, evidence, settings, ref):
            return bare if not fitting or _saves_enough(result, bare.result) else None
        if fitting:
            return None

    def project(tokens: int) -> View:
        brief = ViewRequest(tokens, focus, settings, origin)
        if data:
            return jsontext.with_deep_stack(lambda: data_shapes.project(data, brief))
        return text_shapes.project(text, brief)

    if too_heavy or len(text) > _MAX_CHARACTERS_A_TOKEN * budget.tokens:
        return _fitted(result, project, settings, ref)
    # Near the budget, a view with its note can cost more than the text.
    below = _WORTHWHILE * floor(text)
    if _fits(text, budget):
        pruned = _fitted(result, project, settings, ref)
        return pruned if result_tokens(pruned.result) < below or not _copy_fits(result, budget) else None
    shrunk = _fitted(result, project, settings, ref, below)
    return shrunk if result_tokens(shrunk.result) < estimate(text) else None


def _with_reference(result: Json, evidence: Evidence, settings: Shaping, ref: str, origin: Origin) -> Shrunk | None:
    """An untouched table that is too long to count or add up by eye, with the way to query it."""
    text = evidence.text
    if sum(map(text.count, "\n\r,<")) < _LONG_TABLE or not (data := evidence.data) or not data.records:
        return None
    is_table = data.syntax in ("CSV", "TSV", "table") or not _is_verbatim(evidence, origin)
    rows = data.records.rows
    if not is_table or len(rows) < _LONG_TABLE or (data.is_exact and max(map(len, rows)) < 2):
        return None
    block = text_block(apart(table_note(ref), ref, settings.format))
    delivered = result | {"content": [*as_list(result.get("content")), block]}
    if _is_too_heavy(delivered, settings.budget) and not _is_too_heavy(result, settings.budget):
        return None
    return Shrunk(_naming(ref, delivered), cut=False, steps=())


def _stays_untouched(evidence: Evidence, budget: Budget, origin: Origin) -> bool:
    text = evidence.text
    if _is_within(text, budget.small) and (budget.small < budget.tokens / 4 or _fits(text, budget)):
        return True
    if len(text) > _MAX_CHARACTERS_A_TOKEN * budget.verbatim:
        return False
    return _is_verbatim(evidence, origin) and _is_within(text, budget.verbatim)


def _is_verbatim(evidence: Evidence, origin: Origin) -> bool:
    return evidence.embeds_a_file or text_shapes.is_verbatim(evidence.text, origin)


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
    result: Json,
    evidence: Evidence,
    data: Data | None,
    settings: Shaping,
    ref: str,
    origin: Origin,
    *,
    at_any_size: bool,
) -> Shrunk | None:
    """The result in another form that loses nothing, if there is one that fits."""
    blocks = _textual(result)
    if any(block["type"] != "text" for block in blocks) or any(len(block) > 2 for block in blocks[1:]):
        return None  # one text could not stand for these blocks
    if len(blocks) > 1 and data is None:
        return None
    if evidence.adds_structure and _fits(evidence.text, settings.budget):
        return None
    form = _lossless_form(evidence.text, data, settings, origin, at_any_size=at_any_size)
    if form is None:
        return None
    note = whole_note(ref, "without colour codes" if data is None else "reformatted")
    # A format that the user asked for may be parsed by a program, so its block holds nothing else.
    asked_for = form.format == settings.format
    block = (blocks[0] if blocks else {}) | text_block(form.text if asked_for else f"[{note}]\n{form.text}")
    delivered = _with_text(result, block)
    if asked_for:
        delivered["content"].append(text_block(apart(note, ref, settings.format)))
    if not (at_any_size or _fits("\n".join(texts_of(delivered)), settings.budget)):
        return None
    steps = ("structuredContent",) * (result.get("structuredContent") is not None) + (form.format,)
    return Shrunk(_naming(ref, delivered), cut=False, steps=steps)


def _lossless_form(
    text: str, data: Data | None, settings: Shaping, origin: Origin, *, at_any_size: bool
) -> Rewrite | None:
    tokens = settings.budget.tokens
    if data is None:
        may_fit = settings.format not in JSON_FORMATS and len(text) <= _MAX_CHARACTERS_A_TOKEN * tokens
        return Rewrite(plain, "uncoloured") if may_fit and (plain := uncoloured(text)) != text else None
    if not data.is_exact:
        return None
    if not at_any_size and not data_shapes.may_fit(data, tokens):
        return None
    return rewrite(data, settings.format, within=tokens, is_page=is_page(origin, cursors_in(data.value)))


def _without_repeat(result: Json, evidence: Evidence, settings: Shaping, ref: str) -> Shrunk | None:
    """The result without a structuredContent that says nothing new, if the rest fits."""
    if result.get("structuredContent") is None or evidence.adds_structure or not _fits(evidence.text, settings.budget):
        return None
    note = text_block(apart(whole_note(ref, "without its structuredContent copy"), ref, settings.format))
    blocks = as_list(result.get("content"))
    # The note leads, as Gemini CLI takes a first text that is a bare JSON list only beside a structuredContent.
    content = [*blocks, note] if settings.format in JSON_FORMATS else [note, *blocks]
    delivered = _without_structured(result) | {"content": content}
    if _is_too_heavy(delivered, settings.budget):
        return None
    return Shrunk(_naming(ref, delivered), cut=False, steps=("structuredContent",))


def _saves_enough(result: Json, rewritten: Json) -> bool:
    before = result_tokens(result)
    return before - result_tokens(rewritten) >= max(_LEAST_SAVING, _LEAST_SHARE_SAVED * before)


def _fitted(
    result: Json, project: Callable[[int], View], settings: Shaping, ref: str, below: float = math.inf
) -> Shrunk:
    """A view that, with its note, is within the budget and costs less than `below`. If no view is, the note alone."""
    budget = settings.budget
    tokens = min(budget.view, budget.tokens * 5 // 6, (budget.bytes or 3 * budget.view) // 3) - _NOTE_TOKENS
    tokens -= estimate(_sources(result, budget))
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


def _copy_fits(result: Json, budget: Budget) -> bool:
    """Some hosts show the model the structuredContent in place of the text."""
    return result.get("structuredContent") is None or fits(jsontext.dumps(result["structuredContent"]), budget.tokens)


def _is_too_heavy(result: Json, budget: Budget) -> bool:
    if budget.bytes is None:
        return False
    structured = result.get("structuredContent")
    copy = "" if structured is None else jsontext.dumps(structured)
    return _size("\n".join(texts_of(result))) + _size(copy) > budget.bytes


def _sources(result: Json, budget: Budget) -> str:
    """Where the embedded texts come from and, of several, which lines each has."""
    blocks, names, first = _textual(result), [], 1
    for block, text in zip(blocks, texts_of(result), strict=True):
        last = first + text.count("\n")
        if uri := as_object(block.get("resource")).get("uri"):
            names.append(f"{uri} (lines {first}-{last})" if len(blocks) > 1 else str(uri))
        first = last + 1
    room = min(budget.view, budget.tokens, (budget.bytes or 4 * budget.view) // 4)
    return f", from {listing(names, length=room, noun='resource')}" if names else ""


def _naming(ref: str, result: Json) -> Json:
    return result | {"_meta": as_object(result.get("_meta")) | {META_KEY: {"result_ref": ref}}}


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
