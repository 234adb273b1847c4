"""`path`: the values that a JSONPath selects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import jsonpath

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError
from mcp_guard.parsers.records import json_path
from mcp_guard.parsers.typed.numbers import pattern_of
from mcp_guard.parsers.typed.times import DAY_FIRST, read_time
from mcp_guard.query.answer import Answer, Value, describe, gather
from mcp_guard.views.roles import NUMBERS

_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_EXAMPLE = "For example: $.items[0].name, $..name or $.items[?@.state == 'open'].id"
# Quoted names are matched first, so that nothing inside one is taken for a dialect.
_DIALECT = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\[\?.*|\[\]|(?<!\.)\.(?:\[\]?|[0-9]+\b|[@#$][\w:-]+)""")


class _Environment(jsonpath.JSONPathEnvironment):
    max_recursion_depth = jsontext.MAX_DEPTH + 1

    def compare(self, left: object, operator: str, right: object) -> bool:
        if operator in ("==", "!=", "<", "<=", ">", ">="):
            left, right = _comparable(left, right, by_order=operator not in ("==", "!="))
        return super().compare(_plain(left), operator, _plain(right))


def _comparable(left: Any, right: Any, *, by_order: bool) -> tuple[Any, Any]:
    """Two values as what they mean. One cell cannot tell how its column is written, so a doubt is left to `sql`."""
    texts = [value for value in (left, right) if type(value) is str]
    if not texts or not {type(left), type(right)} <= {str, *NUMBERS}:
        return left, right
    times = [time.in_utc(with_clock=True) for time in map(read_time, texts) if time]
    if len(times) == 2:
        return times[0], times[1]
    are_plain = all(map(_PLAIN_NUMBER.fullmatch, texts))
    if not by_order and len(texts) == 1 and are_plain:
        # A cell 1.10 is not the text '1.1', but the text '1.10' is the number 1.1.
        is_text_cell = type(left) is str and type(right) is not jsontext.Number
        return (float(left), right) if is_text_cell and "." in left else (str(left), str(right))
    if by_order and are_plain and (len(texts) == 1 or "." not in "".join(texts)):
        return Decimal(str(left)), Decimal(str(right))
    doubtful = [text for text in texts if not read_time(text) and read_time(text, DAY_FIRST)]
    if by_order or len(texts) == 1:
        doubtful += filter(pattern_of, texts) if len(texts) == 1 or all(map(pattern_of, texts)) else ()
    if doubtful and (by_order or times or len(texts) == 1):
        raise GuardError(f"A filter cannot compare values such as '{doubtful[0]}'. Use `sql`, which reads the column.")
    return left, right


def _plain(value: Any) -> Any:
    return jsontext.plain(value) if type(value) in (jsontext.Number, list, dict) else value


def select_path(root: Any, query: str, as_json: bool) -> Answer:
    try:
        path = _Environment().compile(_standard(query))
        count, body = gather((found.write(as_json) for found in _values(path, root)), "value")
        return Answer(count, body) if body else Answer(f"Nothing is at this path. {_last_seen(path, root)}")
    except (jsonpath.JSONPathError, re.error, OverflowError) as error:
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


def _values(path: jsonpath.JSONPath | jsonpath.CompoundJSONPath, root: Any) -> Iterator[Value]:
    return (Value(match.parts, match.obj) for match in path.finditer(root))


def _last_seen(path: jsonpath.JSONPath | jsonpath.CompoundJSONPath, root: Any) -> str:
    """What stands where the path was last on track."""
    if isinstance(path, jsonpath.JSONPath):
        for length in range(len(path.segments) - 1, 0, -1):
            if match := jsonpath.JSONPath(env=path.env, segments=path.segments[:length]).match(root):
                return f"{json_path(match.parts)} is {describe(match.obj)}."
    return f"$ is {describe(root)}."
