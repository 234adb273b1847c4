"""Writes a JSON Schema in a notation like TypeScript's, which models know and which costs far fewer tokens."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, as_list, as_object
from mcp_guard.search.schema import References, fields, flattened, objects_in

_DEEPEST_INLINE = 24
_PLAIN_NAME = re.compile(r"[\w$@.-]+")
_SAFE_INTEGER = 2**53 - 1  # some generators give every integer this bound
_VALUE_RULES = ("pattern", "multipleOf", "uniqueItems", "minProperties", "maxProperties", "dependentRequired")
_SCHEMA_RULES = ("not", "if", "then", "else", "contains", "propertyNames")


class Note(NamedTuple):
    """What the schema says in words about the field at a path."""

    path: tuple[str, ...]
    text: str


class Notation:
    """A schema, written once. A type that is referred to twice gets a name, so nothing loops or multiplies."""

    def __init__(self, root: Json) -> None:
        self._references = References(root)
        uses = Counter(id(self._references.target(part)) for part in objects_in(root) if "$ref" in part)
        self._to_inline = {target for target, count in uses.items() if count == 1} - {id(root)}
        self._names: dict[int, str] = {}
        self._named: list[tuple[str, object]] = []
        self._taken: set[str] = set()
        self.notes: list[Note] = []
        top = flattened(root)
        self.parameters = ", ".join(self._fields(top, (), 0))
        self.conditions = " & ".join([*map(_grouped, self._alternatives(top, (), 0)), *self._rules(top, (), 0)])
        # Writing one named type may name others, which join the list.
        self.types = [f"{name} = {self._type(schema, (name,), 0)}" for name, schema in self._named]

    def _type(self, schema: object, path: tuple[str, ...], depth: int) -> str:
        return "|".join(self._choices(schema, path, depth))

    def _operand(self, schema: object, path: tuple[str, ...], depth: int) -> str:
        return _grouped(self._choices(schema, path, depth))

    def _choices(self, schema: object, path: tuple[str, ...], depth: int) -> list[str]:
        """The types that a value may have."""
        if not isinstance(schema, dict):
            return ["never" if schema is False else "any"]
        if depth > _DEEPEST_INLINE:
            return [self._name(schema, "Nested")]
        self._note(schema, path)
        parts = [self._referred(schema, path, depth + 1), self._own(schema, path, depth + 1)]
        parts += self._alternatives(schema, path, depth + 1)
        distinct = dict.fromkeys(tuple(part) for part in parts if part and part != ["any"])
        parts = [list(part) for part in distinct] or [["any"]]
        rules = ", ".join([*_bounds(schema), *self._rules(schema, path, depth + 1)])
        if len(parts) == 1 and not rules:
            return parts[0]
        joined = " & ".join(map(_grouped, parts))
        return [f"{joined}({rules})" if rules else joined]

    def _referred(self, schema: Json, path: tuple[str, ...], depth: int) -> list[str]:
        target = self._references.target(schema)
        if not as_object(target):
            return []
        if id(target) in self._to_inline:
            self._to_inline.remove(id(target))
            return self._choices(target, path, depth)
        return [self._name(target, field_name(schema["$ref"].rpartition("/")[2].strip("#") or "Arguments"))]

    def _own(self, schema: Json, path: tuple[str, ...], depth: int) -> list[str]:
        if "const" in schema:
            return [jsontext.dumps(schema["const"])]
        if values := as_list(schema.get("enum")):
            return [jsontext.dumps(value) for value in values]
        stated = schema.get("type")
        kinds = [kind for kind in as_list(stated) or [stated] if isinstance(kind, str)]
        if not kinds:
            kinds = ["object"] if fields(schema) else ["array"] if "items" in schema else []
        kinds += ["null"] if kinds and schema.get("nullable") is True else []
        writers = {"object": self._object, "array": self._array}
        return [writers[kind](schema, path, depth) if kind in writers else kind for kind in dict.fromkeys(kinds)]

    def _alternatives(self, schema: Json, path: tuple[str, ...], depth: int) -> list[list[str]]:
        """One list of choices for each thing that the value has to match."""
        groups = [[part] for part in as_list(schema.get("allOf"))]
        groups += [as_list(schema.get(key)) for key in ("anyOf", "oneOf")]
        return [
            list(dict.fromkeys(choice for part in group for choice in self._choices(part, path, depth)))
            for group in groups
            if group
        ]

    def _object(self, schema: Json, path: tuple[str, ...], depth: int) -> str:
        members = ", ".join(self._fields(schema, path, depth))
        return f"{{{members}}}" if members else "object"

    def _array(self, schema: Json, path: tuple[str, ...], depth: int) -> str:
        items = schema.get("items")
        if leading := as_list(schema.get("prefixItems")) or as_list(items):
            rest = [f"...{self._operand(items, path, depth)}[]"] if as_object(items) else []
            return f"[{', '.join([*(self._type(item, path, depth) for item in leading), *rest])}]"
        return f"{self._operand(items, path, depth)}[]"

    def _fields(self, schema: Json, path: tuple[str, ...], depth: int) -> Iterator[str]:
        for name, field, required in fields(schema):
            choices = self._choices(field, (*path, name), depth)
            default = as_object(field).get("default")
            if not required and default is None and "default" in as_object(field):
                choices = [choice for choice in choices if choice != "null"] or choices  # the same as leaving it out
            yield (
                field_name(name)
                + ("" if required else "?")
                + ("" if choices == ["any"] else f": {'|'.join(choices)}")
                + ("" if default is None else f" = {jsontext.dumps(default)}")
            )
        for pattern, field in as_object(schema.get("patternProperties")).items():
            yield f"[/{pattern}/]: {self._type(field, (*path, '*'), depth)}"
        if others := as_object(schema.get("additionalProperties")):
            yield f"[key]: {self._type(others, (*path, '*'), depth)}"

    def _rules(self, schema: Json, path: tuple[str, ...], depth: int) -> Iterator[str]:
        for key in _VALUE_RULES:
            if value := schema.get(key):
                yield f"/{value}/" if key == "pattern" and isinstance(value, str) else f"{key} {jsontext.dumps(value)}"
        for key in _SCHEMA_RULES:
            if (rule := as_object(schema.get(key))) and (key, rule) != ("propertyNames", {"type": "string"}):
                yield f"{key} {self._operand(rule, path, depth)}"
        for name, rule in as_object(schema.get("dependentSchemas")).items():
            yield f"with {field_name(name)} {self._operand(rule, path, depth)}"

    def _note(self, schema: Json, path: tuple[str, ...]) -> None:
        description = schema.get("description")
        said = [description] if isinstance(description, str) and description.strip() else []
        said += ["Deprecated."] if schema.get("deprecated") is True else []
        if examples := as_list(schema.get("examples")) or ([schema["example"]] if "example" in schema else []):
            said.append(f"E.g. {', '.join(map(jsontext.dumps, examples))}")
        if said:
            self.notes.append(Note(path, " ".join(said)))

    def _name(self, schema: object, wanted: str) -> str:
        if id(schema) not in self._names:
            name = wanted
            while name in self._taken:
                name += str(len(self._named))
            self._taken.add(name)
            self._names[id(schema)] = name
            self._named.append((name, schema))
        return self._names[id(schema)]


def field_name(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else jsontext.dumps(name)


def _grouped(choices: list[str]) -> str:
    return choices[0] if len(choices) == 1 else f"({'|'.join(choices)})"


def _bounds(schema: Json) -> Iterator[str]:
    if isinstance(kind := schema.get("format"), str):
        yield kind
    for low_key, high_key, unit in (
        ("minimum", "maximum", ""),
        ("minLength", "maxLength", " chars"),
        ("minItems", "maxItems", " items"),
    ):
        low, high = _bound(schema, low_key), _bound(schema, high_key)
        if high or (low and (low, unit) != ("1", " chars")):  # nobody means to send an empty string
            yield f"{low}..{high}{unit}"
    for key, sign in (("exclusiveMinimum", ">"), ("exclusiveMaximum", "<")):
        if bound := _bound(schema, key):
            yield sign + bound


def _bound(schema: Json, key: str) -> str:
    bound = schema.get(key)
    is_number = isinstance(bound, int | float | jsontext.Number) and not isinstance(bound, bool)
    return jsontext.dumps(bound) if is_number and bound not in (_SAFE_INTEGER, -_SAFE_INTEGER) else ""
