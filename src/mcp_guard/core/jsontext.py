"""JSON in and out with every number spelled as it came: `1.10` stays `1.10`, and `1e400` does not overflow."""

from __future__ import annotations

import json
import re
import secrets
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NoReturn, TypeVar

MAX_DEPTH = 1024
LONG = 1_000_000
"""A message of more bytes is worth a thread. Its text is parsed in pieces, between which other threads run."""

_Value = TypeVar("_Value")
_SHORT = 600
"""No text this short holds an integer that is too long for `int`."""
_PIECE = 100_000
_TEXT_MEMBER = re.compile(rb'[{,]\s*"text"\s*:\s*"')
_RECURSION_LIMIT = 6 * MAX_DEPTH
_ODD_INTEGER = re.compile(r"-0(?![^\s,\]}])(?<![^\s:,\[]-0)")
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_STEP = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}

# The encoder cannot write raw text, so a Number passes through it as a string behind a mark that no peer can guess.
_MARK = secrets.token_hex(16)
_MARKED = re.compile(f'"{_MARK}([^"]*)"')


@dataclass(frozen=True, slots=True)
class Number:
    """A number that an int or a float would spell differently. All others are parsed as plain ints and floats."""

    spelling: str

    def __float__(self) -> float:
        return float(self.spelling)

    def __str__(self) -> str:
        return self.spelling


def loads(text: str | bytes | bytearray) -> Any:
    """Parse a message. Raises ValueError."""
    if len(text) > LONG and not isinstance(text, str) and (found := _TEXT_MEMBER.search(text, 0, _PIECE)):
        return _parse_around(text, found.end())
    decoded = text if isinstance(text, str) else text.decode(errors="replace")
    if len(decoded) < _SHORT and not _ODD_INTEGER.search(decoded):
        try:
            return _DECODER.decode(decoded)
        except RecursionError:
            pass  # the caller's own stack is deep
    return _parse(decoded, parse_constant=Number)


def loads_exact(text: str, *, checks_keys: bool = True) -> Any:
    """Parse text only if the value says all that the text does.

    Raises ValueError for a repeated key, NaN, or nesting past MAX_DEPTH: such data is treated as text.
    Looking for repeated keys doubles the time, so a caller that can rule them out otherwise may turn that off.
    """
    if _too_deep(text) and _too_deep(_STRING.sub("", text)):
        raise ValueError(f"JSON nested deeper than {MAX_DEPTH} levels")
    return _parse(text, parse_constant=_refuse_constant, object_pairs_hook=_unique_keys if checks_keys else None)


def number(spelling: str) -> int | float | Number:
    """A text that is known to be a JSON number."""
    return _integer(spelling) if spelling.removeprefix("-").isdigit() else _float(spelling)


def dumps(value: object, *, indent: int | None = None, sort_keys: bool = False, ascii_only: bool = False) -> str:
    """Compact JSON with real characters, unless asked otherwise."""
    numbers = False

    def mark(item: object) -> str:
        nonlocal numbers
        if not isinstance(item, Number):
            raise TypeError(f"{type(item).__name__} is not a JSON value")
        numbers = True
        return _MARK + item.spelling

    separators = (",", ":") if indent is None else None
    encoder = json.JSONEncoder(
        ensure_ascii=ascii_only, indent=indent, separators=separators, sort_keys=sort_keys, default=mark
    )
    text = with_deep_stack(lambda: encoder.encode(value))
    return _MARKED.sub(r"\1", text) if numbers else text


def encode(value: object) -> bytes:
    """Compact JSON as UTF-8. A lone surrogate, which UTF-8 cannot hold, becomes its JSON escape."""
    try:
        text = _ENCODER.encode(value)
    except (RecursionError, TypeError):  # it is deep, or holds a Number
        text = dumps(value)
    return text.encode(errors="backslashreplace")


def plain(value: _Value) -> _Value:
    """A copy with each Number as a float, for code that knows only Python's own types."""
    copy: _Value = json.loads(dumps(value))
    return copy


def with_deep_stack(walk: Callable[[], _Value]) -> _Value:
    """Run a recursive walk with room for MAX_DEPTH levels. Raises ValueError if even that is not enough."""
    with _RECURSION:
        try:
            return walk()
        except RecursionError:
            _RECURSION.raise_limit()
        try:
            return walk()
        except RecursionError:
            raise ValueError(f"nested deeper than {MAX_DEPTH} levels") from None


class _Recursion:
    """Python's recursion limit is lower than ours, and belongs to the whole process.

    It is raised for a value that needs it, and put back when the last walk of any thread ends: any may rely on it.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a signal handler may write JSON too
        self._walks = 0
        self._original: int | None = None

    def __enter__(self) -> None:
        with self._lock:
            self._walks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._walks -= 1
            if self._original and not self._walks:
                if sys.getrecursionlimit() == _RECURSION_LIMIT:
                    sys.setrecursionlimit(self._original)
                self._original = None

    def raise_limit(self) -> None:
        with self._lock:
            if (limit := sys.getrecursionlimit()) < _RECURSION_LIMIT:
                self._original = limit
                sys.setrecursionlimit(_RECURSION_LIMIT)


_RECURSION = _Recursion()


def _parse(text: str, **hooks: Any) -> Any:
    def parse(integer: Callable[[str], Any]) -> Any:
        return with_deep_stack(lambda: json.loads(text, parse_float=_float, parse_int=integer, **hooks))

    # A hook for every integer halves the speed, so it is used only for the two that `int` gets wrong.
    try:
        return parse(_integer if _ODD_INTEGER.search(text) else int)
    except json.JSONDecodeError:
        raise
    except ValueError:
        return parse(_integer)


def _parse_around(data: bytes | bytearray, start: int) -> Any:
    """`start` is just inside the quotes of a member named `text`."""
    text, rest = _string_in_pieces(data, start)

    def restored(members: dict[str, Any]) -> dict[str, Any]:
        return members | {"text": text} if members.get("text") == _MARK else members

    return _parse(f'{data[:start].decode(errors="replace")}{_MARK}"{rest}', parse_constant=Number, object_hook=restored)


def _string_in_pieces(data: bytes | bytearray, start: int) -> tuple[str, str]:
    """The string, and what follows its closing quote."""
    pieces: list[str] = []
    while start < len(data):
        # A piece must not end inside a character or an escape, or between the halves of a surrogate pair.
        end = start + _PIECE
        end = next((at for at in range(end, end - 4, -1) if not b"\x80" <= data[at : at + 1] < b"\xc0"), end)
        if (last := data.rfind(b"\\", end - 12, end)) > 0:
            end = last - (last - start - len(data[start:last].rstrip(b"\\"))) % 2
        quoted = f'"{data[start:end].decode(errors="replace")}"'
        piece, length = _DECODER.raw_decode(quoted)
        if length < len(quoted):
            return "".join([*pieces, piece]), quoted[length:-1] + data[end:].decode(errors="replace")
        if "\ud800" <= piece[-1] <= "\udbff":
            piece, end = piece[:-1], end - 6
        pieces.append(piece)
        start = end
    raise ValueError("a string has no end")


def _float(spelling: str) -> float | Number:
    value = float(spelling)
    return value if repr(value) == spelling else Number(spelling)


def _integer(spelling: str) -> int | Number:
    too_long = 0 < sys.get_int_max_str_digits() < len(spelling)
    return Number(spelling) if too_long or spelling == "-0" else int(spelling)


def _refuse_constant(name: str) -> NoReturn:
    raise json.JSONDecodeError(f"{name} is not JSON", name, 0)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise json.JSONDecodeError("an object repeats a key", "", 0)
    return members


def _too_deep(text: str) -> bool:
    """By the longest run of open brackets, those inside strings included."""
    brackets = text.encode(errors="replace").translate(None, _NOT_BRACKETS)
    # Dropping the innermost pairs lowers the depth by two at most, and leaves little of a list of records.
    outer = brackets.replace(b"{}", b"").replace(b"[]", b"")
    return _depth(outer) + 2 > MAX_DEPTH and _depth(brackets) > MAX_DEPTH


def _depth(brackets: bytes) -> int:
    return max(accumulate(map(_DEPTH_STEP.__getitem__, brackets)), default=0)


# Every call needs these twice, and making them takes as long as using them.
_DECODER = json.JSONDecoder(parse_float=_float, parse_constant=Number)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
