"""Rows as Python prints them, which is what a server sends when it calls `str` on a query's result.

They are respelled as JSON: `ast.literal_eval` needs a hundred times the text's size in memory.
"""

from __future__ import annotations

import ast
import re

from mcp_guard.core import jsontext
from mcp_guard.parsers.data import Data
from mcp_guard.parsers.json_data import prose_around, spans

_STRING = r"""'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+\""""
_OBJECT = r"(?<![\w.])(?:datetime\.\w++|Decimal|UUID|ObjectId)\((?:[^()\n]|\([^()\n]*+\))*+\)"
# A stray quote takes the rest with it, so that no later quote starts the search again.
_LITERAL = re.compile(rf"""({_STRING}|{_OBJECT}|['"](?s:.*))""")
_IN_JSON = (("None", "null"), ("True", "true"), ("False", "false"), (",)", "]"), ("(", "["), (")", "]"))
_GAP = "\0"


def parse_python(text: str) -> Data | None:
    for start, end in spans(text):
        try:
            value = jsontext.loads_exact(_as_json(text[start:end]))
        except (ValueError, SyntaxError):
            continue
        return Data(value, "Python", *prose_around(text, start, end))
    return None


def _as_json(source: str) -> str:
    plain = not any(mark in source for mark in ('"', "\\", "datetime.", "Decimal(", "UUID(", "ObjectId("))
    parts = source.split("'") if plain else _LITERAL.split(source)
    between = _GAP.join(parts[::2])
    for python, json in _IN_JSON:
        between = between.replace(python, json)
    parts[::2] = between.split(_GAP)
    if plain:
        return '"'.join(parts)
    parts[1::2] = map(_string, parts[1::2])
    return "".join(parts)


def _string(literal: str) -> str:
    """A string literal as JSON. An object such as `Decimal('1.5')` becomes the string of its own spelling."""
    if literal[0] not in "'\"":
        return jsontext.dumps(literal)
    if len(literal) < 2 or literal[-1] != literal[0]:
        raise ValueError("a string is not closed")
    if "\\" not in literal and '"' not in literal[1:-1]:
        return f'"{literal[1:-1]}"'
    if not re.fullmatch(r"(?:[^\\]++|\\[\\'\"nrtxuU])*+", literal):
        raise ValueError("not an escape that Python writes")
    return jsontext.dumps(ast.literal_eval(literal))
