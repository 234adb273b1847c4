"""TOML, edited statement by statement.

tomlkit files a comment under the table above it, so deleting a table there deletes the next table's comments. Here it
only spells keys and values.
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from mcp_guard.installer.formats.lines import Keys, indent_at, line_end, value_at

_TOKEN = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{3,5}'
    r"|'''.*?'{3,5}"
    r'|"(?:[^"\\]++|\\.)*+"'
    r"|'[^']*+'"
    r"|#[^\r\n]*+"
    r"|[][{}=\n]"
    r"|[^][{}=#\"'\s]++",
    re.DOTALL,
)
_BLANK_LINE = re.compile(r"[ \t]*\r?\n")


@dataclass(frozen=True)
class _Statement:
    """A table's header, or a key with its value. `start` and `end` take in its whole lines."""

    table: Keys
    keys: Keys
    start: int
    end: int
    value: tuple[int, int] | None


def parse(text: str) -> Any:
    """Raises ValueError, with the line and the column."""
    return tomllib.loads(text)


def put(text: str, keys: Keys, value: Any) -> str:
    """Set a key of a table that exists."""
    if holder := _holder(text, keys):
        return _rewrite(text, holder, keys, value)
    if value_at(parse(text), keys) is not None:
        text = remove(text, keys)
    statements = list(_statements(text))
    siblings = [each for each in statements if each.keys[: len(keys) - 1] == keys[:-1]]
    beside = [each for each in siblings if len(each.table) < len(keys)]
    if isinstance(value, dict) and (len(keys) == 2 or not beside):
        return _insert(text, _table_end(statements, siblings[-1:]), _table(keys, value))
    if not beside:
        return _insert(text, _table_end(statements, siblings[-1:]), _table(keys[:-1], {keys[-1]: value}))
    last = beside[-1]
    return _insert(text, last.end, [indent_at(text, last.start) + _pair(keys[len(last.table) :], value)])


def remove(text: str, keys: Keys) -> str:
    """Remove a key or a table, wherever its parts stand. Comments stay."""
    if (holder := _holder(text, keys)) and holder.keys != keys:
        return _rewrite(text, holder, keys, None)
    for statement in reversed([each for each in _statements(text) if each.keys[: len(keys)] == keys]):
        above = text[: statement.start] + _comment_lines(text, statement.start, statement.end)
        gap = _BLANK_LINE.match(text, statement.end) if above.endswith(("\n\n", "\n\r\n")) or not above else None
        text = above + text[gap.end() if gap else statement.end :]
    return text


def _statements(text: str) -> Iterator[_Statement]:
    table: Keys = ()
    tokens: list[re.Match[str]] = []
    start = depth = 0
    for token in _TOKEN.finditer(text + "\n"):
        if token[0] != "\n" and not token[0].startswith("#"):
            tokens.append(token)
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        elif token[0] == "\n" and not depth:
            end = min(token.end(), len(text))
            if tokens and tokens[0][0] == "[":
                table = _keys_of(text[start : tokens[-1].end()])
                yield _Statement(table, table, start, end, None)
            elif tokens:
                equals = next(index for index, each in enumerate(tokens) if each[0] == "=")
                keys = table + _keys_of(text[start : tokens[equals].end()] + "0")
                yield _Statement(table, keys, start, end, (tokens[equals + 1].start(), tokens[-1].end()))
            tokens, start = [], end


def _keys_of(statement: str) -> Keys:
    keys, value = [], parse(statement)
    while isinstance(value, dict) and value:
        [(key, value)] = value.items()
        keys.append(key)
    return tuple(keys)


def _holder(text: str, keys: Keys) -> _Statement | None:
    """The statement whose value is at `keys`, or has them inside an inline table."""
    return next((each for each in _statements(text) if each.value and keys[: len(each.keys)] == each.keys), None)


def _rewrite(text: str, holder: _Statement, keys: Keys, value: Any) -> str:
    """Spell a statement's value anew, with `value` at `keys`. TOML has no null, so None removes."""
    assert holder.value
    start, end = holder.value
    document = parse(text)
    parent = reduce(dict.__getitem__, keys[:-1], document)
    if value is None:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    head = text[: holder.start] + _comment_lines(text, start, end) + text[holder.start : start]
    return head + _inline(value_at(document, holder.keys)) + text[end:]


def _table_end(statements: list[_Statement], inside: list[_Statement]) -> int:
    """Where a new table may start: after the table that holds a statement, or after them all."""
    end = 0
    for statement in statements:
        if inside and statement.start > inside[0].start and statement.value is None:
            break
        end = statement.end
    return end


def _insert(text: str, position: int, lines: list[str]) -> str:
    new_line = line_end(text)
    if position and text[position - 1] != "\n":
        return text + new_line + new_line.join(lines)
    return text[:position] + new_line.join(lines) + new_line + text[position:]


def _comment_lines(text: str, start: int, end: int) -> str:
    return "".join(token[0] + line_end(text) for token in _TOKEN.finditer(text, start, end) if token[0][0] == "#")


def _table(keys: Keys, members: dict[str, Any]) -> list[str]:
    return ["", f"[{_dotted(keys)}]", *(_pair((key,), value) for key, value in members.items())]


def _pair(keys: Keys, value: Any) -> str:
    return f"{_dotted(keys)} = {_inline(value)}"


def _dotted(keys: Keys) -> str:
    import tomlkit

    return ".".join(tomlkit.key(key).as_string() for key in keys)


def _inline(value: Any) -> str:
    import tomlkit

    if isinstance(value, dict):
        return "{ " + ", ".join(_pair((key,), item) for key, item in value.items()) + " }" if value else "{}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return str(tomlkit.item(value).as_string())
