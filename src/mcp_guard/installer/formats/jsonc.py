"""JSON with comments and trailing commas. An edit replaces one span, and takes on the style of its neighbours."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.installer.formats.lines import Keys, indent_at, line_end, line_start

# An unclosed string or comment matches as far as it goes, so that a broken file is still scanned only once.
_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?'
_COMMENT = r"//[^\r\n]*+|/\*(?s:.*?)(?:\*/|\Z)"
_TOKEN = re.compile(rf'(?P<comment>{_COMMENT})|{_STRING}|[][{{}}:,]|[^][{{}}:,"/\s]++')
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|(?P<blank>{_COMMENT})")
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*+,|(?P<blank>,)(?=\s*+[]}}])")
_FIRST_INDENT = re.compile(r'^([ \t]+)"', re.MULTILINE)
_REST_OF_LINE = re.compile(r"[ \t]*(\r?\n)?")


@dataclass(frozen=True)
class _Member:
    key: str
    start: int
    value_start: int
    end: int
    comma: int | None


@dataclass(frozen=True)
class _Object:
    members: list[_Member]
    close: int

    def find(self, key: str) -> _Member | None:
        """Of repeated keys the last counts, as it does for the hosts."""
        return next((member for member in reversed(self.members) if member.key == key), None)


def parse(text: str) -> Any:
    """Raises ValueError, with the line and the column."""
    with suppress(ValueError):
        return jsontext.loads(text)
    plain = _STRING_OR_LAST_COMMA.sub(_blanked, _STRING_OR_COMMENT.sub(_blanked, text))
    return jsontext.loads(plain) if plain.strip() else {}


def parses(text: str) -> bool:
    with suppress(ValueError):
        return parse(text) is not None
    return False


def put(text: str, keys: Keys, value: Any) -> str:
    """Set a member of an object that exists."""
    parent = _scan_object(text, _start_of(text, keys[:-1]))
    member = parent.find(keys[-1])
    if member is None:
        return _append(text, parent, keys[-1], value)
    indent = indent_at(text, member.start)
    written = _spread(text, value, indent) if "\n" in text[member.value_start : member.end] else _flat(value)
    head = _comment_lines(text, member, member.value_start) + text[member.start : member.value_start]
    return text[: member.start] + head + written + text[member.end :]


def remove(text: str, keys: Keys) -> str:
    """Remove a member. The comments inside it stay, where it stood."""
    start = _start_of(text, keys[:-1])
    while member := (parent := _scan_object(text, start)).find(keys[-1]):
        if member.comma is not None:
            text = _cut(text[: member.comma] + text[member.comma + 1 :], member)
        else:
            text = _cut(text, member)
            if len(parent.members) > 1 and (comma := parent.members[-2].comma):
                text = text[:comma] + text[comma + 1 :]
    return text


def _blanked(token: re.Match[str]) -> str:
    """Spaces in place of what JSON does not allow, so that an error still names the right place."""
    unclosed = token[0].startswith("/*") and not token[0].endswith("*/", 2)
    return re.sub(r"[^\n]", " ", token[0]) if token["blank"] and not unclosed else token[0]


def _tokens(text: str, start: int) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text, start) if not token["comment"])


def _start_of(text: str, keys: Keys) -> int:
    start = 0
    for key in keys:
        member = _scan_object(text, start).find(key)
        if member is None:
            raise KeyError(key)
        start = member.value_start
    return start


def _scan_object(text: str, start: int) -> _Object:
    tokens = _tokens(text, start)
    next(tokens)  # the opening brace
    members = []
    token = next(tokens)
    while token[0] != "}":
        key, _colon, first = token, next(tokens), next(tokens)
        end = _value_end(text, first)
        tokens = _tokens(text, end)
        token = next(tokens)
        comma = token.start() if token[0] == "," else None
        members.append(_Member(json.loads(key[0]), key.start(), first.start(), end, comma))
        if comma is not None:
            token = next(tokens)
    return _Object(members, token.start())


def _value_end(text: str, token: re.Match[str]) -> int:
    """Hosts keep megabytes of history beside their servers. Where that is plain JSON, the C decoder skips it."""
    if token[0] in ("{", "["):
        with suppress(ValueError):
            return json.JSONDecoder().raw_decode(text, token.start())[1]
    depth, rest = 0, _tokens(text, token.end())
    while depth := depth + (token[0] in ("{", "[")) - (token[0] in ("}", "]")):
        token = next(rest)
    return token.end()


def _append(text: str, parent: _Object, key: str, value: Any) -> str:
    last = parent.members[-1] if parent.members else None
    end = len(text[: parent.close].rstrip())
    if "\n" not in text[end : parent.close]:
        written = f"{' ' if last else ''}{_flat(key)}: {_flat(value)}"
    else:
        own_line = last is not None and not text[line_start(text, last.start) : last.start].strip()
        indent = indent_at(text, last.start) if last and own_line else indent_at(text, parent.close) + _step(text)
        written = f"{line_end(text)}{indent}{_flat(key)}: {_spread(text, value, indent)}"
        end = _line_content_end(text, end)
    if last and last.comma is None:
        return f"{text[: last.end]},{text[last.end : end]}{written}{text[end:]}"
    return f"{text[:end]}{written}{',' if last else ''}{text[end:]}"


def _line_content_end(text: str, position: int) -> int:
    """Past any spaces that end the line: they may belong to a comment."""
    end = text.index("\n", position)
    return end - (text[end - 1] == "\r")


def _cut(text: str, member: _Member) -> str:
    start, comments = member.start, _comment_lines(text, member, member.start)
    rest = _REST_OF_LINE.match(text, member.end)
    assert rest
    if rest[1] and comments:
        return text[:start] + comments.rstrip(" \t") + text[rest.end() :]
    if rest[1] and not text[line_start(text, start) : start].strip():
        return text[: line_start(text, start)] + text[rest.end() :]
    if not comments and text[member.end] == "}":
        return text[:start].rstrip(" ") + text[member.end :]
    return text[:start] + comments + text[member.end if rest[1] else rest.end() :]


def _comment_lines(text: str, member: _Member, start: int) -> str:
    """The comments in a member from `start` on, each followed by a new line at the member's indentation."""
    new_line = line_end(text) + indent_at(text, member.start)
    return "".join(token[0] + new_line for token in _TOKEN.finditer(text, start, member.end) if token["comment"])


def _step(text: str) -> str:
    first = _FIRST_INDENT.search(text)
    return first[1] if first else "  "


def _flat(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flat(key)}: {_flat(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flat, value)) + "]"
    return jsontext.encode(value).decode()


def _spread(text: str, value: Any, indent: str) -> str:
    """An object with a line for each member."""
    if not (isinstance(value, dict) and value):
        return _flat(value)
    inner, new_line = indent + _step(text), line_end(text)
    members = (f"{inner}{_flat(key)}: {_spread(text, item, inner)}" for key, item in value.items())
    return "{" + new_line + f",{new_line}".join(members) + new_line + indent + "}"
