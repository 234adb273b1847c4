"""The arguments of `find_tool` and `call_tool`, read as models really send them."""

from __future__ import annotations

from dataclasses import dataclass

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, Tool, as_list

_CALL_KEYS = ("tool_ref", "arguments", "focus", "raw")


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


def missing_arguments(tool: Tool, arguments: Json) -> list[str]:
    return [name for name in as_list(tool.schema.get("required")) if isinstance(name, str) and name not in arguments]


def _words(given: Json, key: str) -> str:
    value = given.get(key)
    return "" if value is None else " ".join(map(str, value)) if isinstance(value, list) else str(value)
