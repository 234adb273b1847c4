"""A tool as the agent sees it, at three lengths. Only a signature's first line starts at the margin."""

import re
import sys
from collections.abc import Iterator

from mcp_guard.core.model import Json, Tool
from mcp_guard.core.terminal import one_line, printable
from mcp_guard.search.notation import Notation, field_name
from mcp_guard.search.schema import fields, flattened

_ABRIDGE_OVER_CHARS = 4000
_ABRIDGEMENTS = ((1600, 400), (800, 200), (400, 100))
"""The characters kept of the tool's description and of each parameter's, in ever shorter tries."""
_MOST_CHARS = 8000
_SUMMARY_CHARS = 80
_SHORT_LINE_PARAMETERS = 6
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)(?<!etc)(?<!\d)[.!?](?=\s|$)|[。！？]|\n[ \t]*\n")


def signature(tool: Tool) -> str:
    """All that the tool's definition says about calling it."""
    return _written(tool, Notation(tool.schema), sys.maxsize, sys.maxsize)


def abridged_signature(tool: Tool) -> str:
    """The signature, with less prose if it is very long. Whatever is left out, it says how to see."""
    notation = Notation(tool.schema)
    whole = _written(tool, notation, sys.maxsize, sys.maxsize)
    if len(whole) <= _ABRIDGE_OVER_CHARS:
        return whole
    for description_chars, note_chars in _ABRIDGEMENTS:
        shorter = _written(tool, notation, description_chars, note_chars)
        if len(shorter) <= _ABRIDGE_OVER_CHARS:
            break
    if len(shorter) > _MOST_CHARS:
        shorter = _written(tool, Notation(_outline(tool)), description_chars, note_chars)[:_MOST_CHARS]
    shorter += f"\n  Abridged: the query {one_line(tool.ref)} gives everything."
    return min(whole, shorter, key=len)


def short_line(tool: Tool, *, optional: bool = False) -> str:
    """The required parameters by name, `…` if there are more, and the description's first sentence."""
    parameters = fields(flattened(tool.schema))
    names = [field_name(name) for name, _, required in parameters if required]
    names += [f"{field_name(name)}?" for name, _, required in parameters if optional and not required]
    del names[_SHORT_LINE_PARAMETERS:]
    names += ["…"] if len(parameters) > len(names) else []
    return one_line(f"{tool.ref}({', '.join(names)}) {_clipped(summary(tool), _SUMMARY_CHARS)}".rstrip())


def summary(tool: Tool) -> str:
    """The description's first sentence."""
    opening = tool.description.strip()[:1000]
    end = _SENTENCE_END.search(opening)
    return " ".join(opening[: end.end() if end else None].split())


def _written(tool: Tool, notation: Notation, description_chars: int, note_chars: int) -> str:
    head = f"{tool.ref}({notation.parameters}){_effect(tool)}"
    lines = [
        *_prose(_clipped(tool.description, description_chars)),
        *([f"The arguments also match: {notation.conditions}"] if notation.conditions else []),
        *(f"type {definition}" for definition in notation.types),
        *dict.fromkeys(
            f"{'.'.join(path) or 'arguments'}: {_clipped(' '.join(text.split()), note_chars)}"
            for path, text in notation.notes
        ),
    ]
    return "\n  ".join(map(one_line, [head, *lines]))


def _effect(tool: Tool) -> str:
    if tool.read_only:
        return " read-only"
    return " destructive" if tool.annotations.get("destructiveHint") is True else ""


def _prose(description: str) -> Iterator[str]:
    return (" ".join(line.split()) for line in printable(description).splitlines() if line.strip())


def _outline(tool: Tool) -> Json:
    """The schema's top level alone, for one that is too large to show."""
    top = flattened(tool.schema)
    kept = ("type", "description")
    return {
        "required": top["required"],
        "properties": {
            name: {key: field[key] for key in kept if key in field} if isinstance(field, dict) else field
            for name, field in top["properties"].items()
        },
    }


def _clipped(text: str, chars: int) -> str:
    if len(text) <= chars:
        return text
    space = text.rfind(" ", chars // 2, chars + 1)
    return text[: space if space > 0 else chars].rstrip(" ,;:") + "…"
