"""Reads the data in an original, with every number as it is spelled."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

_OPENING = re.compile(r"[\[{]")
_SPACE = re.compile(r"\s*")
_MAX_OPENINGS = 20
_MAX_PYTHON = 10**6
"""Python's own parser needs a hundred times a text's size in memory."""


@dataclass(frozen=True)
class Spelled:
    """A number."""

    text: str


@dataclass(frozen=True)
class Document:
    lead: str
    value: Any
    trail: str


_JSON = json.JSONDecoder(parse_int=Spelled, parse_float=Spelled, parse_constant=Spelled)
read_json = _JSON.decode


def documents(text: str) -> Iterator[Document]:
    """The ways to read a text as JSON, JSON Lines or a Python literal, perhaps with prose around it."""
    text = text.removeprefix("\ufeff")
    starts = [*(match.start() for match in islice(_OPENING.finditer(text), _MAX_OPENINGS)), text.rfind("\n{") + 1]
    end = 0
    for start in starts:
        if start >= end and (found := _json_values(text, start) or _python_value(text, start)):
            value, end = found
            yield Document(text[:start].strip(), value, text[end:].strip())


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each scalar or empty container, in order, under a path such as `.items[3].id`."""
    waiting = [(path, value)]
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, dict) and value:
            waiting += [(f"{path}.{key}", member) for key, member in reversed(value.items())]
        elif isinstance(value, list) and value:
            waiting += [(f"{path}[{index}]", value[index]) for index in reversed(range(len(value)))]
        else:
            yield path, value


def spelling(leaf: Any) -> str:
    """As JSON, so that `1`, `1.0`, `"1"` and `true` all differ."""
    return leaf.text if isinstance(leaf, Spelled) else json.dumps(leaf, ensure_ascii=False, default=spelling)


def bare(leaf: Any) -> str:
    return leaf if isinstance(leaf, str) else spelling(leaf)


def _json_values(text: str, end: int) -> tuple[Any, int] | None:
    values: list[Any] = []
    with suppress(ValueError, RecursionError):
        while not values or text.startswith("{", _after_space(text, end)):
            value, end = _JSON.raw_decode(text, _after_space(text, end))
            values.append(value)
    return (values[0] if len(values) == 1 else values, end) if values else None


def _after_space(text: str, at: int) -> int:
    return at + len(_SPACE.match(text, at)[0])  # type: ignore[index]


def _python_value(text: str, start: int) -> tuple[Any, int] | None:
    end = text.rfind("]" if text.startswith("[", start) else "}") + 1
    if not start < end < start + _MAX_PYTHON:
        return None
    lines = text[start:end].encode(errors="replace").splitlines()

    def source(node: ast.expr) -> str:
        return lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()

    def value(node: ast.expr | None) -> Any:
        match node:
            case ast.Dict(keys, members):
                return {bare(value(key)): value(member) for key, member in zip(keys, members, strict=True)}
            case ast.List(items) | ast.Tuple(items):
                return list(map(value, items))
            case ast.Constant(str() | bool() | None as constant):
                return constant
            case ast.Constant() | ast.UnaryOp():
                return Spelled(source(node))
            case ast.Call():
                return source(node)
        raise ValueError("not a literal")

    try:
        with warnings.catch_warnings(action="ignore"):
            return value(ast.parse(text[start:end], mode="eval").body), end
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return None
