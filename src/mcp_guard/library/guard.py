"""Guards one result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar, Unpack, cast

from mcp_guard.core.model import META_KEY, GuardError, Json, as_object, text_block
from mcp_guard.library.bounded.ladder import bound
from mcp_guard.library.bounded.options import GuardOptions, Rules
from mcp_guard.library.bounded.source import read
from mcp_guard.library.members import as_result, blocks_of, member, text_of, with_members

_Result = TypeVar("_Result")


class BudgetExceededError(GuardError):
    """A result could not be brought within its budget, and `on_budget_exceeded` is "raise"."""

    result: Any
    """The whole result. The tool has run, and need not run again."""
    tombstone: Json


def guard_result(result: _Result, **options: Unpack[GuardOptions]) -> _Result:
    """A copy of a tool's result, of the same type, whose text fits the budget: 3,500 tokens unless one is given.

    The text blocks become one. All else stays, and `_meta["mcp-guard"]` gains an account of whatever was left out.
    """
    return guarded(result, Rules(options))


def guarded(given: _Result, rules: Rules) -> _Result:
    result = as_result(given)
    copy = _guarded_copy(result, rules, given)
    if result is not given:
        copy = copy["content"][0]["text"] if isinstance(given, str) else copy["content"]
    return cast(_Result, copy)


def _guarded_copy(result: object, rules: Rules, given: object) -> Any:
    blocks, structured = blocks_of(result), member(result, "structuredContent")
    texts = {at: text for at, block in enumerate(blocks) if (text := text_of(block)) is not None}
    if not texts and structured is None:
        return with_members(result, {})
    bounded = bound(read(list(texts.values()), structured), rules)
    if bounded.tombstone and bounded.tombstone["fallback"] == "raise":
        raise _exceeded(given, bounded.tombstone)
    first = next(iter(texts), 0)
    content = [block for at, block in enumerate(blocks) if at not in texts]
    content.insert(first, with_members(blocks[first] if texts else _empty_block(result), {"text": bounded.text}))
    changes: Json = {"content": content}
    if bounded.tombstone:
        meta = as_object(member(result, "_meta"))
        changes["_meta"] = meta | {META_KEY: as_object(meta.get(META_KEY)) | bounded.tombstone}
    return with_members(result, changes)


def _empty_block(result: object) -> object:
    if isinstance(result, Mapping):
        return text_block("")
    from mcp.types import TextContent  # whoever made this result has imported the SDK already

    return TextContent(type="text", text="")


def _exceeded(result: object, tombstone: Json) -> BudgetExceededError:
    error = BudgetExceededError(
        f"A result of {tombstone['bytes_before']} bytes, about {tombstone['estimated_tokens_before']} tokens, "
        f"does not fit its budget. {tombstone['suggested_action']}"
    )
    error.result, error.tombstone = result, tombstone
    return error
