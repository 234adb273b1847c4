"""The tools that a host is shown, and their arguments as models really send them.

The three definitions are paid for on every turn, so each word has to earn its place.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from mcp_guard.config.shaping import Shaping
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, Tool, as_list, as_object
from mcp_guard.protocol.callers import Client
from mcp_guard.protocol.messages import APPS_EXTENSION

FIND_TOOL, CALL_TOOL, READ_RESULT = "find_tool", "call_tool", "read_result"
RUN_SCRIPT = "run_script"
OWN_TOOLS = (FIND_TOOL, CALL_TOOL, READ_RESULT)

_CALL_KEYS = ("tool_ref", "arguments", "focus", "raw", "script", "resume")
_WRAPPERS = ("arguments", "args", "kwargs")
_LONGEST_SERVER_NAME = 1000
_LONGEST_WRAPPED = 100_000

_STRING = {"type": "string"}
_INTEGER = {"type": "integer"}
_BOOLEAN = {"type": "boolean"}
_READ_ONLY = {"annotations": {"readOnlyHint": True}}

_ABOUT_SCRIPTS = (
    "to loop, join, or copy or edit long text without retyping it: "
    "p=call('{get}',{{'id':7}}).data; call('{put}',{{'body':replace(p['body'],'old','new')}}). "
    "Also .text .rows, result(ref), call_each(tool,args_list), sql(query,t=rows), to_csv(rows), print."
)

_DECORATIONS = {"$schema", "title", "examples", "$comment"}
_SCHEMAS_BY_NAME = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"}
_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "contentSchema"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}


def _definition(name: str, description: str, required: list[str], **properties: Json) -> Json:
    schema = {"type": "object", "properties": properties} | ({"required": required} if required else {})
    return {"name": name, "description": description, "inputSchema": schema}


def generic_tools(server_names: Iterable[str], *, scripts: bool = True) -> list[Json]:
    find = _definition(
        FIND_TOOL,
        f"Find tools by task. Servers: {', '.join(server_names) or 'none'}",
        ["query"],
        query=_STRING,
        server=_STRING,
        limit=_INTEGER,
    )
    call = _definition(
        CALL_TOOL,
        "Run a found server.tool. Long results are cut; focus: words to look for, raw: uncut."
        + f" Or give only a Python script, {_ABOUT_SCRIPTS.format(get='a.get', put='a.put')}" * scripts,
        [] if scripts else ["tool_ref"],
        tool_ref=_STRING,
        arguments={"type": "object", "additionalProperties": True},
        focus=_STRING,
        raw=_BOOLEAN,
        **dict.fromkeys(("script", "resume") if scripts else (), _STRING),
    )
    return [find | _READ_ONLY, call, read_result_tool()]


def run_script_tool() -> Json:
    description = f"Run Python that calls the other tools, {_ABOUT_SCRIPTS.format(get='get', put='put')}"
    definition = _definition(RUN_SCRIPT, description, ["script"], script=_STRING, resume=_STRING, focus=_STRING)
    return definition | {"annotations": {"destructiveHint": True}}


def read_result_tool() -> Json:
    selectors = dict.fromkeys(("result_ref", "cursor", "search", "grep", "lines", "path", "sql"), _STRING)
    description = "Read or query a cut result."
    return (
        _definition(READ_RESULT, description, ["result_ref"], **selectors, raw=_BOOLEAN, max_tokens=_INTEGER)
        | _READ_ONLY
    )


def is_listed_to(tool: Tool, client: Client) -> bool:
    return tool.is_for_the_model or APPS_EXTENSION in client.extensions


def shows_output_schema(tool: Tool, shaping: Shaping) -> bool:
    """A strict client rejects a view of a tool that has one, so it is shown only where results keep their structure."""
    return "outputSchema" in tool.definition and (shaping.mode != "active" or shaping.profile == "conservative")


def native_definition(tool: Tool, name: str, shaping: Shaping, *, strip: bool) -> Json:
    definition = {**tool.definition, "name": name}
    if not shows_output_schema(tool, shaping):
        definition.pop("outputSchema", None)
    # Hosts drop the whole list over one schema that is not an object's.
    schema = {key: value for key, value in tool.schema.items() if value is not None}
    definition["inputSchema"] = schema | {"type": "object"}
    if strip:
        definition |= {
            key: _undecorated(definition[key]) for key in ("inputSchema", "outputSchema") if key in definition
        }
    return definition


def _undecorated(schema: Any) -> Any:
    """Walks only where schemas stand, so that a parameter or a default value named `title` stays."""
    if isinstance(schema, list):
        return [_undecorated(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key not in _DECORATIONS}
    for key, value in kept.items():
        if key in _SCHEMAS:
            kept[key] = _undecorated(value)
        elif key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            kept[key] = {name: _undecorated(each) for name, each in value.items()}
    return kept


class BadRequestError(GuardError):
    pass


@dataclass(frozen=True)
class Search:
    query: str
    server: str | None = None
    limit: int | None = None


class Call(NamedTuple):
    tool_ref: str
    arguments: Json
    focus: str = ""
    raw: bool = False


def parse_search(given: Json) -> Search:
    limit = str(given.get("limit") or "").removesuffix(".0")
    if limit and not (limit.isdecimal() and len(limit) < 10):
        raise BadRequestError("`limit` must be a positive whole number.")
    return Search(_words(given, "query"), _words(given, "server") or None, int(limit or 0) or None)


class Script(NamedTuple):
    text: str
    resume: str
    focus: str
    raw: bool


def parse_script(given: Json) -> Script:
    if not isinstance(text := given.get("script"), str) or not text.strip():
        raise BadRequestError(
            "Nothing ran: `script` must be Python, as a string. To resume, send the whole script again."
        )
    if (
        given.get("arguments") not in (None, "", {}, "{}")
        or str(given.get("tool_ref") or "script") not in text + "script"
    ):
        raise BadRequestError("Nothing ran: give either `script`, or `tool_ref` with `arguments`.")
    return Script(
        text, _words(given, "resume").strip(), _words(given, "focus"), str(given.get("raw")).lower() == "true"
    )


def parse_call(given: Json) -> Call:
    tool_ref = given.get("tool_ref")
    if not isinstance(tool_ref, str) or not tool_ref:
        raise BadRequestError("Nothing ran: `tool_ref` must be a server.tool name, as find_tool gives it.")
    if tool_ref in OWN_TOOLS:
        raise BadRequestError(f"Nothing ran: {tool_ref} is a tool of its own. Call it directly, not through call_tool.")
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


def split_tool_ref(tool_ref: str, server_names: Container[str]) -> list[tuple[str, str]]:
    """Each (server, tool) that a reference could mean, the longest server name first. Either part may hold dots."""
    found = []
    server = tool_ref[:_LONGEST_SERVER_NAME]
    while server := server.rpartition(".")[0]:
        if server in server_names:
            name = tool_ref[len(server) + 1 :]
            is_quoted = name.startswith('"') and name.endswith('"') and "." in name
            found.append((server, name[1:-1] if is_quoted else name))
    return found
