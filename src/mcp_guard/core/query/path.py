"""`path`: the values that a JSONPath selects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import jsonpath

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError
from mcp_guard.core.query.answer import Answer, Value, describe, gather
from mcp_guard.core.shapes.records import json_path

_EXAMPLE = "For example: $.items[0].name, $..name or $.items[?@.state == 'open'].id"
# Quoted names are matched first, so that nothing inside one is taken for a dialect.
_DIALECT = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\[\?.*|\[\]|(?<!\.)\.(?:\[\]?|[0-9]+\b|[@#$][\w:-]+)""")


class _Environment(jsonpath.JSONPathEnvironment):
    max_recursion_depth = jsontext.MAX_DEPTH + 1


def select_path(root: Any, query: str, as_json: bool) -> Answer:
    try:
        path = _Environment().compile(_standard(query))
        count, body = gather((found.write(as_json) for found in _values(path, root, "?" in query)), "value")
        return Answer(count, body) if body else Answer(f"Nothing is at this path. {_last_seen(path, root)}")
    except (jsonpath.JSONPathError, re.error) as error:
        cause = str(error).partition("\n")[0]
        raise GuardError(f"Bad JSONPath: {cause}. {_EXAMPLE}. $ is {describe(root)}.") from None


def _standard(query: str) -> str:
    """The JSONPath for what may be jq's `.items[].name`, a dotted `items.0.name` or a pointer, `/items/0/name`."""
    if query.startswith("/"):
        steps = [step.replace("~1", "/").replace("~0", "~") for step in query.split("/") if step]
        return json_path(tuple(int(step) if re.fullmatch("[0-9]{1,12}", step) else step for step in steps))
    if not query.startswith("$"):
        query = "$" + "." * (not query.startswith((".", "["))) + query
    return "$" if query == "$." else _DIALECT.sub(_standard_step, query)


def _standard_step(step: re.Match[str]) -> str:
    match step[0]:
        case "[]" | ".[]":
            return "[*]"
        case ".[":
            return "["
        case name if name.startswith("."):
            return f"[{name[1:]}]" if name[1].isdigit() else f"['{name[1:]}']"
    return step[0]


def _values(path: jsonpath.JSONPath | jsonpath.CompoundJSONPath, root: Any, compares: bool) -> Iterator[Value]:
    # A filter can compare only plain numbers, but what is shown keeps its spelling.
    for match in path.finditer(jsontext.plain(root) if compares else root):
        value = root
        try:
            for step in match.parts:
                value = value[step]
        except (LookupError, TypeError):
            value = match.obj  # a key, selected by `~`
        yield Value(match.parts, value)


def _last_seen(path: jsonpath.JSONPath | jsonpath.CompoundJSONPath, root: Any) -> str:
    """What stands where the path was last on track."""
    if isinstance(path, jsonpath.JSONPath):
        for length in range(len(path.segments) - 1, 0, -1):
            if match := jsonpath.JSONPath(env=path.env, segments=path.segments[:length]).match(root):
                return f"{json_path(match.parts)} is {describe(match.obj)}."
    return f"$ is {describe(root)}."
