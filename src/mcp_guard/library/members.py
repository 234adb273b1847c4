"""Reads and copies a result or a block, be it a dict, the SDK's model or FastMCP's dataclass, importing neither."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

from mcp_guard.core.model import Json, text_result
from mcp_guard.library.bounded.values import InvalidValueError

_PYTHON_NAMES = {
    "structuredContent": "structured_content",
    "isError": "is_error",
    "resultType": "result_type",
    "_meta": "meta",
}
# A request for input and a task's handle have no content, but are answers to a call all the same.
_SIGNS_OF_A_RESULT = ("content", "structuredContent", "isError", "resultType", "task")
_BLOCK_TYPES = ("text", "image", "audio", "resource", "resource_link")


def member(holder: Any, name: str) -> Any:
    """The member with this name in the protocol, or None."""
    own = _own_name(holder, name)
    return holder.get(own) if isinstance(holder, Mapping) else getattr(holder, own, None)


def with_members(holder: Any, members: Json) -> Any:
    """A shallow copy of the same type, with some members replaced."""
    changes = {_own_name(holder, name): value for name, value in members.items()}
    if isinstance(holder, Mapping):
        return {**holder, **changes}
    if hasattr(holder, "model_copy"):
        return holder.model_copy(update=changes)
    if dataclasses.is_dataclass(holder) and not isinstance(holder, type):
        names = {field.name for field in dataclasses.fields(holder)}
        return dataclasses.replace(holder, **{name: value for name, value in changes.items() if name in names})
    if hasattr(holder, "_replace"):
        return holder._replace(**{name: value for name, value in changes.items() if name in holder._fields})
    twin = copy.copy(holder)
    vars(twin).update(changes)
    return twin


def as_result(given: object) -> object:
    """Some clients return a result's text alone, or its list of blocks."""
    if isinstance(given, str):
        return text_result(given)
    is_blocks = isinstance(given, list) and all(member(block, "type") in _BLOCK_TYPES for block in given[:1])
    return {"content": given} if is_blocks else given


def blocks_of(result: Any) -> list[Any]:
    content = member(result, "content")
    if not any(_has(result, _own_name(result, name)) for name in _SIGNS_OF_A_RESULT):
        raise InvalidValueError(
            f"Expected a tool's result, which has `content`, but got a {type(result).__name__} without it. "
            'To guard a plain value, pass {"structuredContent": value}.'
        )
    if content is not None and not isinstance(content, list | tuple):
        raise InvalidValueError(f"A result's `content` must be a list of blocks, not a {type(content).__name__}.")
    return list(content or ())


def text_of(block: Any) -> str | None:
    text = member(block, "text")
    return text if member(block, "type") == "text" and isinstance(text, str) else None


def _own_name(holder: Any, name: str) -> str:
    python_name = _PYTHON_NAMES.get(name, name)
    return python_name if _has(holder, python_name) else name


def _has(holder: Any, name: str) -> bool:
    return name in holder if isinstance(holder, Mapping) else hasattr(holder, name)
