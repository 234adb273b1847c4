"""The arguments of `find_tool` and `call_tool`, read as models really send them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, Tool, as_list, as_object

_CALL_KEYS = ("tool_ref", "arguments", "focus", "raw")
_WRAPPERS = ("arguments", "args", "kwargs")
_LONGEST_WRAPPED = 100_000


class BadRequestError(GuardError):
    pass


@dataclass(frozen=True)
class Search:
    query: str
    server: str | None = None
    limit: int | None = None


@dataclass(frozen=True)
class Call:
    tool_ref: str
    arguments: Json
    focus: str = ""
    raw: bool = False


def parse_search(given: Json) -> Search:
    limit = str(given.get("limit") or "").removesuffix(".0")
    if limit and not (limit.isdecimal() and len(limit) < 10):
        raise BadRequestError("`limit` must be a positive whole number.")
    return Search(_words(given, "query"), _words(given, "server") or None, int(limit or 0) or None)


def parse_call(given: Json) -> Call:
    tool_ref = given.get("tool_ref")
    if not isinstance(tool_ref, str) or not tool_ref:
        raise BadRequestError("Nothing ran: `tool_ref` must be a server.tool name, as find_tool gives it.")
    if strays := [key for key in given if key not in _CALL_KEYS]:
        raise BadRequestError(f"Nothing ran: put {', '.join(strays)} inside `arguments`, not beside it.")
    raw = str(given.get("raw")).lower() == "true"
    return Call(tool_ref, parse_arguments(given.get("arguments")), _words(given, "focus"), raw)


def parse_arguments(given: object) -> Json:
    if given is None or given == "":
        return {}
    try:
        arguments = jsontext.loads_exact(given) if isinstance(given, str) else given
    except ValueError as error:
        raise BadRequestError(f"Nothing ran: `arguments` is not valid JSON ({error}).") from None
    if not isinstance(arguments, dict):
        raise BadRequestError("Nothing ran: `arguments` must be a JSON object.")
    return arguments


def argument_mistake(tool: Tool, arguments: Json) -> tuple[str, str] | None:
    """Why a call must not go out, as the audit log's word for it and the agent's sentence."""
    if wrapper := _wrapper(tool, arguments):
        return "wrapped_arguments", f"the parameters are wrapped in `{wrapper}`. Put them directly in `arguments`."
    required = as_list(tool.schema.get("required"))
    if missing := [name for name in required if isinstance(name, str) and name not in arguments]:
        return "missing_argument", f"`arguments` lacks {', '.join(missing)}."
    return None


def _wrapper(tool: Tool, arguments: Json) -> str | None:
    """A key that the tool does not take, around the real arguments. A lenient server would run without them."""
    inner = {key: members for key, value in arguments.items() if (members := _members(value))}
    if not inner:
        return None
    declared = _parameter_names(tool.schema)
    others = arguments.keys() - _CALL_KEYS - {"name"}
    for key in inner.keys() - declared:
        stands_alone = others <= {key}
        if (inner[key].keys() & declared and (stands_alone or key in _WRAPPERS)) or (stands_alone and key in _WRAPPERS):
            return key
    return None


def _members(value: object) -> Json:
    with suppress(ValueError):
        is_json = isinstance(value, str) and len(value) < _LONGEST_WRAPPED and value.startswith("{")
        return as_object(jsontext.loads(str(value)) if is_json else value)
    return {}


def _parameter_names(schema: Json) -> set[str]:
    """Those of the root, and of what it refers to or is composed of."""
    parts = [part for key in ("allOf", "anyOf", "oneOf") for part in as_list(schema.get(key))]
    if parts or "$ref" in schema:
        parts += [part for key in ("$defs", "definitions") for part in as_object(schema.get(key)).values()]
    return {name for part in (schema, *parts) for name in as_object(as_object(part).get("properties"))}


def _words(given: Json, key: str) -> str:
    value = given.get(key)
    return "" if value is None else " ".join(map(str, value)) if isinstance(value, list) else str(value)
