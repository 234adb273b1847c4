"""Tidying a program's own values, which unlike parsed JSON may share parts, hold cycles or nest without end."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError

_TOO_DEEP = f"The value is nested deeper than {jsontext.MAX_DEPTH:,} levels."


class InvalidValueError(GuardError, ValueError):
    """An argument that the library cannot work with."""


def sort_keys(value: Any) -> Any:
    """A copy with the keys of every object in order."""
    return _rebuilt(value, lambda members: dict(sorted(members.items(), key=lambda member: str(member[0]))))


def prune_empty(value: Any) -> Any:
    """A copy without the members that are, or become, None, "", [] or {}. List items stay, so positions do."""
    return _rebuilt(value, lambda members: {key: each for key, each in members.items() if not _is_empty(each)})


def as_json(value: Any) -> Any:
    """The value as parsed JSON would hold it. NaN and the infinities, which JSON lacks, become text."""
    finite = _rebuilt(
        value, dict, lambda leaf: leaf if not isinstance(leaf, float) or math.isfinite(leaf) else str(leaf)
    )
    text = json_text(finite)
    try:
        return jsontext.loads_exact(text)
    except ValueError:
        raise InvalidValueError('An object has two keys that JSON spells alike, such as 1 and "1".') from None


def json_text(value: Any) -> str:
    try:
        return jsontext.dumps(value)
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"The value cannot be written as JSON: {error}.") from None


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def _rebuilt(
    root: Any, tidy: Callable[[dict[Any, Any]], dict[Any, Any]], convert: Callable[[Any], Any] = lambda leaf: leaf
) -> Any:
    """A part that is shared is walked once, and is shared in the copy too."""
    # Each entry holds on to its original, whose id could otherwise be used again.
    seen: dict[int, tuple[Any, Any, int] | None] = {}

    def walk(value: Any, depth: int) -> tuple[Any, int]:
        """The copy, and how many levels it has."""
        if not isinstance(value, list | tuple | Mapping):
            return convert(value), 0
        if id(value) not in seen:
            if depth == jsontext.MAX_DEPTH:
                raise InvalidValueError(_TOO_DEEP)
            seen[id(value)] = None
            walked = [walk(each, depth + 1) for each in (value.values() if isinstance(value, Mapping) else value)]
            items = [item for item, _ in walked]
            copy = tidy(dict(zip(value, items, strict=True))) if isinstance(value, Mapping) else items
            seen[id(value)] = value, copy, 1 + max((levels for _, levels in walked), default=0)
        if (entry := seen[id(value)]) is None:
            raise InvalidValueError("The value holds a cycle: it contains itself.")
        if depth + entry[2] > jsontext.MAX_DEPTH:
            raise InvalidValueError(_TOO_DEEP)
        return entry[1:]

    def attempt() -> Any:
        seen.clear()
        return walk(root, 0)[0]

    return jsontext.with_deep_stack(attempt)
