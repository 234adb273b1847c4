"""Showing a value in little room. What is left out is always marked with an ellipsis."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.parsers.columns import Column
from mcp_guard.parsers.typed.readings import Kind, Notation, readings_of
from mcp_guard.views.roles import NUMBERS, key_words
from mcp_guard.views.table import cell

_WORD_END = re.compile(r".*\w(?=\W)", re.DOTALL)
_SLACK = 12
_MAX_WHOLE = 400
# Neither the punctuation around a word, nor that of JSON or markup inside a text, belongs to an id.
_IN_WORD = r"[!#-&*+\--:=?-Z\\^_a-z~]"
_WORD = re.compile(f"{_IN_WORD}++")
_UNBROKEN = re.compile(r"(?:[!#-z~]++|\w+://\S++|(?:W/)?\"[!#-~]*+\")")
_PATH = re.compile(
    r"(?:~|\.{0,2}|[A-Za-z]:|\\)[/\\][^\n]*+|[^\n/]{1,80}+(?:/[^\n/]++)+(?<=\w)(?:(?<=\.\w\w)|(?<=\.\w{3})|(?<=\.\w{4}))"
)
_REFERENCE_KEY = re.compile(
    r"ids?|paths?|file|filename|dir|directory|folder|ur[il]|href|link|etag|cursor|token|arn|key"
)


class Several(tuple[Any, ...]):
    """The values that one field takes in a record's list, such as the names of its authors."""

    __slots__ = ()


def shorten(value: Any, length: int, *, around: int | None = None, key: str = "") -> Any:
    """A JSON value of about so many characters. A text keeps its start, and the place `around` if that is later.

    An id, a link or a path is whole or absent, also within a text: a part of one would be taken for all of it.
    """
    if type(value) is str:
        if len(value) > length and _is_reference(value, key):
            return _whole_or_absent(value, length)
        return _excerpt(value, length, around or 0)
    if isinstance(value, list | Several):
        return _first_items(value, length, key)
    if type(value) is dict:
        return f"{{…{len(value)} keys}}" if value else value
    return value if len(jsontext.dumps(value)) <= length + _MAX_WHOLE else "…"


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
    return cell(_whole_or_absent(name, 0))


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
    first, last = _word_around(text, start)
    start = first if last > around else last
    head, rest = _head(text, min(length // 3, start)), text[start:]
    middle = rest if len(rest) <= length else _head(rest, max(length * 2 // 3, min(last - start, _MAX_WHOLE)))
    return f"{head}…{middle}{'…' * (0 < len(middle) < len(rest))}"


def _head(text: str, length: int) -> str:
    """The start of a text, up to the end of a word if one is near."""
    whole_words = _WORD_END.match(text, 0, length + 1)
    end = whole_words.end() if whole_words and whole_words.end() > length - _SLACK else length
    return text[: _word_around(text, end)[0]].rstrip()


def _word_around(text: str, at: int) -> tuple[int, int]:
    """The start and end of the word that a cut at this place would split. A full stop may be cut off."""
    after = _WORD.match(text, at)
    if not after or not after[0].strip(".:!?"):
        return at, at
    before = _WORD.match(text[max(at - 10 * _MAX_WHOLE, 0) : at][::-1])
    return (at - before.end(), after.end()) if before else (at, at)


def _is_reference(text: str, key: str) -> bool:
    is_named = any(map(_REFERENCE_KEY.fullmatch, key_words(key)[-1:])) and "\n" not in text
    return is_named or bool(_UNBROKEN.fullmatch(text) or (len(text) <= _MAX_WHOLE and _PATH.fullmatch(text)))


def _whole_or_absent(text: str, length: int) -> str:
    return text if len(text) <= max(length, _MAX_WHOLE) else "…"


def _first_items(items: list[Any] | Several, length: int, key: str) -> Any:
    if isinstance(items, Several) and len(items) == 1:
        return shorten(items[0], length, key=key)
    kept: list[Any] = []
    room = length
    for item in items:
        if room <= 0:
            return [*kept, f"…{len(items) - len(kept)} more{_extent(items, key)}"]
        kept.append(shorten(item, length // 2 if type(item) is list else max(room, length // 2), key=key))
        room -= len(jsontext.dumps(kept[-1]))
    return kept


def _extent(items: Sequence[Any], key: str) -> str:
    """The least and the greatest of a series of numbers, or of pairs of a time and a number."""
    series = [item[1] if type(item) is list and len(item) == 2 else item for item in items]
    types = frozenset(map(type, series))
    if not types <= {str, *NUMBERS}:
        return ""
    reading, *others = readings_of(Column(key, (key,), range(len(series)), series, types), Notation())
    if others or reading.kind is not Kind.NUMBER or reading.strays or None in (values := reading.values):
        return ""
    return f" (all within {series[values.index(min(values))]} to {series[values.index(max(values))]})"
