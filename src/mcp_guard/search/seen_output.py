"""A JSON Schema from a result that a tool gave. It keeps no value, and no key that may be data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, Tool, text_result, texts_of
from mcp_guard.core.words import words
from mcp_guard.parsers.evidence import Evidence

_LEVELS, _SAMPLED, _MOST_KEYS = 4, 20, 60
_PARSED_WHOLE = 200_000
_FIELD = re.compile(r"[@$_]{0,2}[A-Za-z][A-Za-z_ -]{0,38}\d?")
_USUAL_FIELDS = (
    "id name title type kind status state text message body content description url path key value values count total "
    "item items result results data rows records entries nodes edges hits next cursor page error errors meta"
)
_TYPES = {str: "string", bool: "boolean", int: "integer", type(None): "null", list: "array", dict: "object"}


def seen_schema(tool: Tool, arguments: Json, result: Json) -> Json:
    """Of what a script gets as `.data`. Empty if that is only text."""
    if not isinstance(data := _data(result), dict | list):
        return {}
    known = {*words(jsontext.dumps(tool.definition)), *_USUAL_FIELDS.split()}
    return _Describer(known, set(re.findall(r'[:\[,]"([^"]*)"(?!:)', jsontext.dumps(arguments)))).of([data], _LEVELS)


def _data(result: Json) -> Any:
    """Of a long text, only the start is read."""
    if len(text := "\n".join(texts_of(result))) > _PARSED_WHOLE:
        with suppress(ValueError):
            return from_json(text[:_PARSED_WHOLE], allow_partial=True)
        result = text_result(text[:_PARSED_WHOLE].rpartition("\n")[0])
    evidence = Evidence(result)
    return result["structuredContent"] if evidence.adds_structure else evidence.data and evidence.data.value


class _Describer:
    """`known` are the words that the tool itself uses, and `given` the texts in the call's arguments."""

    def __init__(self, known: set[str], given: set[str]) -> None:
        self._known, self._given = known, given

    def of(self, values: Sequence[Any], levels: int) -> Json:
        """Values that stand in the same place, such as one field of several records."""
        schema: Json = {"type": sorted(set(map(_type, values)))}
        if levels and (items := [item for each in values if isinstance(each, list) for item in each[:_SAMPLED]]):
            schema["items"] = self.of(items[:_SAMPLED], levels - 1)
        if levels and (objects := [each for each in values if isinstance(each, dict) and each]):
            if fields := self._fields(objects):
                schema["properties"] = {
                    key: self.of([each[key] for each in objects if key in each], levels - 1) for key in fields
                }
            else:
                schema["additionalProperties"] = self.of(list(objects[0].values())[:_SAMPLED], levels - 1)
        return schema

    def _fields(self, objects: list[Json]) -> list[str]:
        """Empty if the keys may be data. A map's values are all of one type, and its keys seldom repeat."""
        if any(len(each) > _MOST_KEYS for each in objects):
            return []
        counts = Counter(key for each in objects for key in each)
        plain = [key for key in counts if isinstance(key, str) and _FIELD.fullmatch(key) and key not in self._given]
        known = [key for key in plain if self._known.issuperset(words(key))]
        types = {_type(value).replace("integer", "number") for each in objects for value in each.values()}
        is_mixed = len(types - {"null"}) > 1
        if 2 * len(plain) <= len(counts) or not (is_mixed or known):
            return []
        if len(objects) > 1:
            return [key for key in plain if counts[key] > 1 or key in known]
        return plain if is_mixed or 2 * len(known) >= len(plain) else known


def _type(value: object) -> str:
    return _TYPES.get(type(value), "number")
