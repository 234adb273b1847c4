"""The tools that a host is shown. The three are paid for on every turn, so each word has to earn its place."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from mcp_guard.config.shaping import Shaping
from mcp_guard.core.model import Json, Tool

FIND_TOOL, CALL_TOOL, READ_RESULT = "find_tool", "call_tool", "read_result"

_STRING = {"type": "string"}
_INTEGER = {"type": "integer"}
_BOOLEAN = {"type": "boolean"}
_READ_ONLY = {"annotations": {"readOnlyHint": True}}

_DECORATIONS = {"$schema", "title", "examples", "$comment"}
_SCHEMAS_BY_NAME = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"}
_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "contentSchema"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}


def _definition(name: str, description: str, required: list[str], **properties: Json) -> Json:
    schema = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "description": description, "inputSchema": schema}


def generic_tools(server_names: Iterable[str]) -> list[Json]:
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
        "Run a found server.tool. Long results are cut; focus: words to look for, raw: uncut.",
        ["tool_ref"],
        tool_ref=_STRING,
        arguments={"type": "object", "additionalProperties": True},
        focus=_STRING,
        raw=_BOOLEAN,
    )
    return [find | _READ_ONLY, call, read_result_tool()]


def read_result_tool() -> Json:
    selectors = dict.fromkeys(("result_ref", "cursor", "search", "grep", "lines", "path", "sql"), _STRING)
    description = "Read or query a cut result."
    return (
        _definition(READ_RESULT, description, ["result_ref"], **selectors, raw=_BOOLEAN, max_tokens=_INTEGER)
        | _READ_ONLY
    )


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
