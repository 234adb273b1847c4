"""One message for a broken configuration, with the file, the line and the key. It never quotes a value."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode

from mcp_guard.config.model import Config

_KeyPath = Sequence[str | int]
_EXPECTED = {"model_type": "keys with values", "dict_type": "keys with values", "tuple_type": "a list"}


def explain_syntax(name: str, error: YAMLError) -> str:
    if not isinstance(error, MarkedYAMLError) or error.problem_mark is None:
        return f"{name}: not YAML text. Save it as UTF-8."
    problem = str(error.problem)
    if isinstance(error, DuplicateKeyError):
        problem = problem.partition(" with value")[0]
    elif re.search("alias|anchor|tag|escape", f"{problem} {error.context}"):
        problem = "put a value in single quotes if it starts with *, & or !, or holds a backslash"
    elif problem.endswith("but got '{'"):
        problem = "put a value in quotes if it holds ${...}"
    return f"{name}:{error.problem_mark.line + 1}: {problem}"


def explain_value(name: str, source: str | bytes | None, error: ValidationError) -> str:
    mistakes = error.errors()
    # A misspelt key is the cause of whatever else its section then lacks.
    mistake = next((each for each in mistakes if each["type"] == "extra_forbidden"), mistakes[0])
    keys = mistake["loc"]
    place = name if source is None else f"{name}:{_line_of(source, keys)}"
    dotted = ".".join(map(str, keys)) or "the file"
    if mistake["type"] == "extra_forbidden":
        return f"{place}: unknown key `{dotted}`. The nearest valid key is `{_nearest_key(keys)}`."
    if expected := _EXPECTED.get(mistake["type"]):
        return f"{place}: `{dotted}`: expected {expected}"
    return f"{place}: `{dotted}`: {mistake['msg'].removeprefix('Value error, ').replace('Input should be', 'expected')}"


def _line_of(source: str | bytes, keys: _KeyPath) -> int:
    node = YAML(typ="safe", pure=True).compose(source)
    line = 0
    for key in keys:
        if isinstance(node, MappingNode):
            found = next(((own, value) for own, value in node.value if own.value == str(key)), None)
        elif isinstance(node, SequenceNode) and isinstance(key, int):
            found = node.value[key], node.value[key]
        else:
            found = None
        if found is None:
            break
        line, node = found[0].start_mark.line, found[1]
    return line + 1


def _nearest_key(keys: _KeyPath) -> str:
    from rapidfuzz import fuzz

    holder: Any = Config
    for key in keys[:-1]:
        if _is_section(holder):
            holder = holder.model_fields["servers" if key == "mcpServers" else key].annotation
        else:
            holder = get_args(holder)[1 if get_origin(holder) is dict else 0]
        holder = next(filter(_is_section, get_args(holder)), holder) if type(None) in get_args(holder) else holder
    fields, written = holder.model_fields, str(keys[-1]).lower()
    below = (
        f"{name}.{written}"
        for name, field in fields.items()
        if written in getattr(field.annotation, "model_fields", ())
    )
    return next(below, None) or max(map(str, fields), key=lambda key: fuzz.ratio(key, written))


def _is_section(annotation: Any) -> bool:
    return get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel)
