"""What the editors share: key paths, and how a text lays out its lines."""

import re
from collections.abc import Sequence
from typing import Any

from mcp_guard.core.model import as_object

Keys = tuple[str, ...]

_INDENT = re.compile(r"[ \t]*")


def value_at(value: Any, keys: Sequence[str]) -> Any:
    """The value under a path of keys, or None."""
    for key in keys:
        value = as_object(value).get(key)
    return value


def line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def indent_at(text: str, position: int) -> str:
    """The indentation of the line that holds a position."""
    indent = _INDENT.match(text, line_start(text, position))
    return indent[0] if indent else ""
