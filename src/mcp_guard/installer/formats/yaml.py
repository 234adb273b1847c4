"""Edits of YAML that touch only the lines of the member that changes, so that all else stays as it was typed."""

from __future__ import annotations

import json
import re
import textwrap
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from mcp_guard.config.parse import load_yaml
from mcp_guard.installer.formats.lines import Keys, line_end, line_start

_NEEDS_NO_QUOTES = re.compile(r"(?:[A-Za-z_]|-+[A-Za-z]|/\w)[\w./=*-]*(?: [\w.-]+)*")
_KEYWORDS = {"null", "true", "false"}
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_COMMA = re.compile(r"(?:\s|#[^\n]*)*+(,[ \t]*)")
_FIRST_INDENT = re.compile(r"^( +)[^\s#-]", re.MULTILINE)


def parse(text: str) -> Any:
    """Raises ValueError."""
    try:
        return _with_text_keys(load_yaml(text) or {})
    except YAMLError:
        raise ValueError("it is not YAML") from None


def put(text: str, keys: Keys, value: Any) -> str:
    """Set a member of a mapping that exists."""
    nodes = _nodes_to(text, keys[:-1])
    parent = nodes[-1]
    if not isinstance(parent, MappingNode):  # the file has only comments
        return _with_lines(text, len(text), _block(text, {keys[-1]: value}), 0)
    if pair := _pair(parent, keys[-1]):
        return _replaced(text, parent, *pair, value)
    if not parent.flow_style:
        at = len(text) if len(keys) == 1 else _next_line(text, _end(parent))
        return _with_lines(text, at, _block(text, {keys[-1]: value}), parent.value[0][0].start_mark.column)
    if not parent.value and len(nodes) > 1 and not nodes[-2].flow_style:
        return put(text, keys[:-1], {keys[-1]: value})
    at = _end(parent.value[-1][1]) if parent.value else parent.end_mark.index - 1
    return f"{text[:at]}{', ' if parent.value else ''}{_flow({keys[-1]: value})[1:-1]}{text[at:]}"


def remove(text: str, keys: Keys) -> str:
    """Remove a member, with the comments inside it."""
    nodes = _nodes_to(text, keys[:-1])
    parent = nodes[-1]
    pair = _pair(parent, keys[-1])
    if pair is None:
        return text
    start, end = pair[0].start_mark.index, _pair_end(*pair)
    if not parent.flow_style:
        if len(parent.value) == 1 and len(keys) > 1:
            return put(text, keys[:-1], {})
        return text[: line_start(text, start)] + text[_next_line(text, end) :]
    if comma := _COMMA.match(text, end):
        return text[:start] + text[end : comma.start(1)] + text[comma.end() :]
    return text[:start].rstrip(" ").removesuffix(",") + text[end:]


def _replaced(text: str, parent: MappingNode, key: Node, old: Node, value: Any) -> str:
    colon = text.index(":", key.end_mark.index) + 1
    end = max(_pair_end(key, old), colon)
    if _is_block(old) and isinstance(old, SequenceNode) and isinstance(value, list) and value:
        return _relisted(text, old, value)
    if _is_block(old):  # a comment after the key stays
        text, end = text[: line_start(text, old.start_mark.index)] + text[_next_line(text, end) :], colon
    if isinstance(value, dict) and value and not parent.flow_style:
        text = text[:colon] + text[end:]
        return _with_lines(text, _next_line(text, colon), _block(text, value), key.start_mark.column + _step(text))
    return f"{text[:colon]} {_flow(value)}{text[end:]}"


def _relisted(text: str, old: SequenceNode, items: list[Any]) -> str:
    """The items that stay keep their lines, and so their comments."""
    added, dropped = list(items), []
    for node in old.value:
        if added and str(added[0]) == node.value:
            del added[0]
        else:
            dropped.append(node)
    column = text.index("-", start := line_start(text, old.start_mark.index)) - start
    text = _with_lines(text, _next_line(text, _end(old)), "".join(f"- {_flow(item)}\n" for item in added), column)
    for node in reversed(dropped):
        text = text[: line_start(text, node.start_mark.index)] + text[_next_line(text, _end(node)) :]
    return text


def _nodes_to(text: str, keys: Keys) -> list[Any]:
    nodes = [YAML(typ="safe", pure=True).compose(text)]
    for key in keys:
        nodes.append((_pair(nodes[-1], key) or (None, None))[1])
    return nodes


def _pair(mapping: Any, key: str) -> tuple[Node, Node] | None:
    pairs = mapping.value if isinstance(mapping, MappingNode) else ()
    return next((pair for pair in pairs if pair[0].value == key), None)


def _is_block(node: Any) -> bool:
    return not isinstance(node, ScalarNode) and not node.flow_style


def _end(node: Node) -> int:
    """The library lets a block end only at the next member, past the comments that belong to that one."""
    if not _is_block(node):
        return int(node.end_mark.index)
    return _pair_end(*node.value[-1]) if isinstance(node, MappingNode) else _end(node.value[-1])


def _pair_end(key: Node, value: Node) -> int:
    """An empty value has no place of its own, and an alias has that of its anchor."""
    is_elsewhere = value.start_mark.index == value.end_mark.index or value.start_mark.index < key.start_mark.index
    return _end(key if is_elsewhere else value)


def _next_line(text: str, position: int) -> int:
    return text.find("\n", position - 1) + 1 or len(text)


def _with_lines(text: str, at: int, lines: str, column: int) -> str:
    lines = ("\n" if lines and text[:at] and text[at - 1] != "\n" else "") + textwrap.indent(lines, " " * column)
    return text[:at] + lines.replace("\n", line_end(text)) + text[at:]


def _step(text: str) -> int:
    return len(first[1]) if (first := _FIRST_INDENT.search(text)) else 2


def _block(text: str, members: dict[str, Any]) -> str:
    return "".join(
        f"{_flow(key)}:\n{textwrap.indent(_block(text, value), ' ' * _step(text))}"
        if isinstance(value, dict) and value
        else f"{_flow(key)}: {_flow(value)}\n"
        for key, value in members.items()
    )


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, float) or (
        isinstance(value, str) and _NEEDS_NO_QUOTES.fullmatch(value) and value.lower() not in _KEYWORDS
    ):
        return str(value)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def _with_text_keys(value: Any) -> Any:
    """A server may be named 8080."""
    return {str(key): _with_text_keys(item) for key, item in value.items()} if isinstance(value, dict) else value
