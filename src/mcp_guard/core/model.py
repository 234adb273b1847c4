"""The values that every layer shares. Protocol messages stay plain JSON, so that unknown members survive."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

Json = dict[str, Any]

META_KEY = "mcp-guard"
"""The gateway's own member of a result's `_meta`."""


class GuardError(Exception):
    """A failure whose message is meant for the user: it names the cause and, where there is one, the fix."""


@dataclass(frozen=True)
class Tool:
    """An upstream tool. `definition` is as the server listed it, however odd; the properties are safe to use."""

    server: str
    definition: Json
    quoted: bool = False
    """Tells the tool `b.c` of the server `a` from the tool `c` of a server `a.b`."""

    @cached_property
    def name(self) -> str:
        return str(self.definition["name"])

    @cached_property
    def ref(self) -> str:
        return f'{self.server}."{self.name}"' if self.quoted else f"{self.server}.{self.name}"

    @cached_property
    def description(self) -> str:
        description = self.definition.get("description")
        return description if isinstance(description, str) else ""

    @cached_property
    def schema(self) -> Json:
        return as_object(self.definition.get("inputSchema"))

    @cached_property
    def annotations(self) -> Json:
        return as_object(self.definition.get("annotations"))

    @cached_property
    def read_only(self) -> bool:
        return self.annotations.get("readOnlyHint") is True

    @cached_property
    def is_for_the_model(self) -> bool:
        """A tool of MCP Apps may be meant for the app's own page alone."""
        visibility = as_object(as_object(self.definition.get("_meta")).get("ui")).get("visibility")
        return not isinstance(visibility, list) or "model" in visibility

    @cached_property
    def destructive(self) -> bool:
        return self.annotations.get("destructiveHint") is True and not self.read_only


@dataclass(frozen=True)
class Snapshot:
    """A whole upstream result, as it was stored."""

    ref: str
    tool_ref: str
    result: Json
    owner: str = ""


@dataclass(frozen=True)
class User:
    """Who is calling. On a gateway for one person, the name is empty."""

    name: str = ""
    groups: tuple[str, ...] = ()


def first_cause(error: BaseException) -> BaseException:
    """What went wrong, out of the groups that nested task groups wrap it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def as_object(value: object) -> Json:
    """The value if it is a JSON object, else an empty one: peers send null and worse where an object belongs."""
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def text_result(text: str) -> Json:
    return {"content": [text_block(text)]}


def error_result(message: str) -> Json:
    return {"content": [text_block(message)], "isError": True}


def block_text(block: object) -> str | None:
    """The text of a text block or of an embedded text resource; None for any other block."""
    match block:
        case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
            return text
    return None


def only_text(result: Json) -> str | None:
    """The text of a result that holds nothing else. Each call asks several times, and `match` is four times as slow."""
    if len(result) == 1 and type(blocks := result.get("content")) is list and len(blocks) == 1:
        block = blocks[0]
        if type(block) is dict and len(block) == 2 and block.get("type") == "text":
            return text if type(text := block.get("text")) is str else None
    return None


def texts_of(result: Json) -> list[str]:
    return [text for block in as_list(result.get("content")) if (text := block_text(block)) is not None]
