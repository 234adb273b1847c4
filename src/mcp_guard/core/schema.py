"""Reads a tool's JSON Schema, however odd: references may dangle or loop, and any member may be null."""

from collections import Counter
from collections.abc import Iterator
from urllib.parse import unquote

from mcp_guard.core.model import Json, as_list, as_object


def resolve(root: Json, ref: str) -> object:
    """What a `$ref` points to within the schema, or None."""
    anchor = unquote(ref.partition("#")[2])
    if not ref.startswith("#") and ref.partition("#")[0] != root.get("$id"):
        return None
    if anchor and not anchor.startswith("/"):
        return next((part for part in objects_in(root) if part.get("$anchor") == anchor), None)
    target: object = root
    for step in anchor.split("/")[1:]:
        if isinstance(target, list):
            target = target[int(step)] if step.isdecimal() and len(step) < 9 and int(step) < len(target) else None
        else:
            target = as_object(target).get(step.replace("~1", "/").replace("~0", "~"))
    return target


def objects_in(value: object) -> Iterator[Json]:
    """Every object within a JSON value, the outer ones first."""
    pending = [value]
    for part in pending:
        if isinstance(part, dict):
            yield part
            pending += part.values()
        elif isinstance(part, list):
            pending += part


def ref_counts(root: Json) -> Counter[str]:
    return Counter(ref for part in objects_in(root) if isinstance(ref := part.get("$ref"), str))


def flattened(root: Json) -> Json:
    """The schema with its own `$ref` and `allOf` merged in, so that `properties` and `required` are the tool's."""
    merged: Json = {}
    properties: Json = {}
    required: list[object] = []
    unmerged = []
    parts, seen = [root], {id(root)}
    for part in parts:
        properties = as_object(part.get("properties")) | properties
        required += as_list(part.get("required"))
        rest = {key: value for key, value in part.items() if key not in ("$ref", "allOf", "properties", "required")}
        if any(key in merged for key in ("anyOf", "oneOf", "if", "not") if key in rest):
            unmerged.append(rest)
        else:
            merged = rest | merged
        ref = part.get("$ref")
        for more in [resolve(root, ref) if isinstance(ref, str) else None, *as_list(part.get("allOf"))]:
            if isinstance(more, dict) and id(more) not in seen:
                seen.add(id(more))
                parts.append(more)
    return merged | {"properties": properties, "required": required, "allOf": unmerged}


def fields(schema: Json) -> list[tuple[str, object, bool]]:
    """Each field's name, its schema, and whether it is required. A required field need not be declared."""
    required = {name: None for name in as_list(schema.get("required")) if isinstance(name, str)}
    declared = as_object(schema.get("properties"))
    return [(name, declared.get(name), name in required) for name in {**declared, **required}]
