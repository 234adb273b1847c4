"""Reads a tool's JSON Schema, however odd: references may dangle or loop, and any member may be null."""

from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote

from mcp_guard.core.model import Json, as_list, as_object


class References:
    """Follows the `$ref`s of one schema."""

    def __init__(self, root: Json) -> None:
        self._root = root

    def target(self, schema: Json) -> object:
        """What this part of the schema refers to. None if it has no `$ref`, or one that leads outside or nowhere."""
        ref = schema.get("$ref")
        if not isinstance(ref, str):
            return None
        document, _, fragment = ref.partition("#")
        if document and document != self._root.get("$id"):
            return None
        anchor, *steps = unquote(fragment).split("/")
        target: object = self._anchors.get(anchor) if anchor else self._root
        for step in steps:
            if isinstance(target, list):
                target = target[int(step)] if step.isdecimal() and len(step) < 9 and int(step) < len(target) else None
            else:
                target = as_object(target).get(step.replace("~1", "/").replace("~0", "~"))
        return target

    @cached_property
    def _anchors(self) -> dict[str, Json]:
        return {anchor: part for part in objects_in(self._root) if isinstance(anchor := part.get("$anchor"), str)}


def objects_in(value: object) -> Iterator[Json]:
    """Every object within a JSON value, the outer ones first."""
    pending = [value]
    for part in pending:
        if isinstance(part, dict):
            yield part
            pending += part.values()
        elif isinstance(part, list):
            pending += part


def flattened(root: Json) -> Json:
    """The schema with its own `$ref` and `allOf` merged in, so that `properties` and `required` are the tool's."""
    merged: Json = {}
    properties: Json = {}
    required: list[object] = []
    unmerged = []
    references = References(root)
    parts, seen = [root], {id(root)}
    for part in parts:
        for name, field in as_object(part.get("properties")).items():
            properties[name] = {"allOf": [properties[name], field]} if name in properties else field
        required += as_list(part.get("required"))
        rest = {key: value for key, value in part.items() if key not in ("$ref", "allOf", "properties", "required")}
        if any(key in merged for key in ("anyOf", "oneOf", "if", "not") if key in rest):
            unmerged.append(rest)
        else:
            merged |= {key: value for key, value in rest.items() if key not in merged}
        for more in [references.target(part), *as_list(part.get("allOf"))]:
            if isinstance(more, dict) and id(more) not in seen:
                seen.add(id(more))
                parts.append(more)
    return merged | {"properties": properties, "required": required, "allOf": unmerged}


def fields(schema: Json) -> list[tuple[str, object, bool]]:
    """Each field's name, its schema, and whether it is required. A required field need not be declared."""
    required = {name: None for name in as_list(schema.get("required")) if isinstance(name, str)}
    declared = as_object(schema.get("properties"))
    return [(name, declared.get(name), name in required) for name in {**declared, **required}]
