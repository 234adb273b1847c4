"""The parts of a tool's definition that a search looks at."""

from __future__ import annotations

from dataclasses import dataclass

from mcp_guard.core.model import Tool, as_list
from mcp_guard.core.words import words
from mcp_guard.search.schema import fields, flattened, objects_in
from mcp_guard.search.signature import summary

_CHARS_READ = 4000
"""Of each part. What a tool is for is said early."""


@dataclass(frozen=True)
class Profile:
    server: list[str]
    name: list[str]
    """The name's words, without those that repeat the server's."""
    summary: str
    description: str
    parameters: str
    parameter_count: int
    choices: str
    """The values of its enums, which often name what it can do."""
    notes: str
    """The parameters' descriptions."""

    @classmethod
    def of(cls, tool: Tool) -> Profile:
        server, name = words(tool.server), words(tool.name[:_CHARS_READ])
        title = tool.definition.get("title") or tool.annotations.get("title")
        parameters = [parameter for parameter, _, _ in fields(flattened(tool.schema))]
        parts = list(objects_in(tool.schema))
        choices = [value for part in parts for value in as_list(part.get("enum")) if isinstance(value, str)]
        notes = [note for part in parts if isinstance(note := part.get("description"), str)]
        return cls(
            server=server,
            name=[word for word in name if word not in server] or name,
            summary=f"{title[:_CHARS_READ]} {summary(tool)}" if isinstance(title, str) else summary(tool),
            description=" ".join(tool.description[:_CHARS_READ].split()),
            parameters=", ".join(parameters)[:_CHARS_READ],
            parameter_count=len(parameters),
            choices=", ".join(choices)[:_CHARS_READ],
            notes=" ".join(notes)[:_CHARS_READ],
        )

    @property
    def full_name(self) -> str:
        return " ".join(dict.fromkeys(self.server + self.name))
