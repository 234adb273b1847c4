"""Showing a value in little room. What is left out is always marked with an ellipsis."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.shrink.table import cell

_WORD_END = re.compile(r".*\w(?=\W)", re.DOTALL)
_NUMBER = re.compile(r"-?[0-9]{1,20}(?:\.[0-9]{1,20})?(?:e[+-]?[0-9]{1,3})?")
_SLACK = 12
_MAX_NAME = 120


class Several(tuple[Any, ...]):
    """The values that one field takes in a record's list, such as the names of its authors."""

    __slots__ = ()


def shorten(value: Any, length: int, *, around: int | None = None) -> Any:
    """A JSON value of about so many characters. A text keeps its start, and the place `around` if that is later."""
    if type(value) is str:
        return _excerpt(value, length, around or 0)
    if isinstance(value, list | Several):
        return _first_items(value, length)
    if type(value) is dict:
        return f"{{…{len(value)} keys}}" if value else value
    return value if len(jsontext.dumps(value)) <= length + _MAX_NAME else "…"


def capped(value: Any, items: int | None) -> Any:
    """A list with no more than so many items."""
    if items is not None and isinstance(value, list | Several) and len(value) > items:
        return type(value)([*value[:items], f"…{len(value) - items} more"])
    return value


def shown(value: Any) -> str:
    """A shortened value as a cell. A list of plain words needs no quotes."""
    if type(value) is list:
        return "[" + ", ".join(jsontext.dumps(item) if "," in str(item) else shown(item) for item in value) + "]"
    return cell(value)


def name_of(name: str) -> str:
    return cell(_excerpt(name, _MAX_NAME, 0))


def text_of(value: Any) -> str:
    """The words in a value, for searching."""
    if isinstance(value, Several):
        return " ".join(map(text_of, value))
    return str(value) if type(value) in (str, int) else jsontext.dumps(value)


def place_of(focus: str, value: Any) -> int:
    """Where in a text the longest of the focus's words stands."""
    folded = value.lower() if type(value) is str else ""
    places = (folded.find(word) for word in sorted(focus.lower().split(), key=len, reverse=True))
    return next((place for place in places if place >= 0), 0)


def _excerpt(text: str, length: int, around: int) -> str:
    if not text[:length].isascii():
        length = max(1, length * length // len(text[:length].encode(errors="replace")) * 3 // 2)
    if len(text) <= length + _SLACK:
        return text
    if around < length * 2 // 3:
        return _head(text, length) + "…"
    start = min(around - length // 4, len(text) - length * 2 // 3)
    middle = text[start:] if start + length >= len(text) else _head(text[start:], length * 2 // 3) + "…"
    return f"{_head(text, length // 3)}…{middle}"


def _head(text: str, length: int) -> str:
    """The start of a text, up to the end of a word if one is near."""
    whole_words = _WORD_END.match(text, 0, length + 1)
    return whole_words[0] if whole_words and whole_words.end() > length - _SLACK else text[:length]


def _first_items(items: list[Any] | Several, length: int) -> Any:
    if isinstance(items, Several) and len(items) == 1:
        return shorten(items[0], length)
    kept: list[Any] = []
    room = length
    for item in items:
        if room <= 0:
            return [*kept, f"…{len(items) - len(kept)} more{_extent(items)}"]
        kept.append(shorten(item, length // 2 if type(item) is list else max(room, length // 2)))
        room -= len(jsontext.dumps(kept[-1]))
    return kept


def _extent(items: Sequence[Any]) -> str:
    """The least and the greatest of a series of numbers, or of pairs of a time and a number."""
    series = [item[1] if type(item) is list and len(item) == 2 else item for item in items]
    if not all(_NUMBER.fullmatch(str(value)) for value in series):
        return ""
    least, greatest = (end(series, key=lambda value: float(str(value))) for end in (min, max))
    return f" (all within {least} to {greatest})"
