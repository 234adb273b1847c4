"""The parts of a tool's definition that a search looks at."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from mcp_guard.core.model import Json, Tool
from mcp_guard.core.words import words
from mcp_guard.search.signature import summary

Passage = tuple[str, ...]
"""A few texts for a model to read. Its vector is the sum of theirs."""

_CHARS_READ = 4000
"""Of each part. What a tool is for is said early."""
_CHARS_EMBEDDED = 400
_NESTING = ("items", "anyOf", "oneOf", "allOf", "additionalProperties")


@lru_cache(4096)
def _spaced(name: str) -> str:
    return " ".join(words(name))


@dataclass(frozen=True, slots=True)
class Profile:
    server: str
    name: str
    """The name's words, without those that repeat the server's."""
    summary: str
    description: str
    parameters: str
    """Their names, and the values of their enums, which often name what the tool can do."""
    notes: str
    """The parameters' descriptions."""

    @classmethod
    def of(cls, tool: Tool) -> Profile:
        server, name = _spaced(tool.server), words(tool.name[:_CHARS_READ])
        title = tool.definition.get("title") or tool.annotations.get("title")
        names, choices, notes = _schema_texts(tool.schema)
        return cls(
            server=server,
            name=" ".join([word for word in name if word not in server.split()] or name),
            summary=f"{title[:_CHARS_READ]} {summary(tool)}" if isinstance(title, str) else summary(tool),
            description=tool.description[:_CHARS_READ],
            parameters=", ".join(map(_spaced, dict.fromkeys(names + choices)))[:_CHARS_READ],
            notes=" ".join(notes)[:_CHARS_READ],
        )

    def passages(self) -> tuple[Passage, Passage]:
        """For the first model and for the second. The second is slower, so it reads less."""
        name = f"{self.server} {self.name}"
        details = (self.description or name)[:_CHARS_EMBEDDED], f"{name}: {self.parameters}"[:_CHARS_EMBEDDED]
        return details, (f"{name}: {self.summary}"[:_CHARS_EMBEDDED],)


def query_passages(query: str) -> tuple[Passage, Passage]:
    """For the first model and for the second: as it was asked, and as a tool might describe itself."""
    return (query, f"Tool: {query}"), (f"Tool: {query}",)


def _schema_texts(schema: Json) -> tuple[list[str], list[str], list[str]]:
    """The names of its fields, the values of its enums, and its descriptions, the outer ones first."""
    names: list[str] = []
    choices: list[str] = []
    notes: list[str] = []
    pending: list[object] = [schema]
    for part in pending:
        if isinstance(part, list):
            pending += part
        elif isinstance(part, dict):
            for key, value in part.items():
                if key == "description" and isinstance(value, str):
                    notes.append(value)
                elif key == "enum" and isinstance(value, list):
                    choices += [choice[:_CHARS_EMBEDDED] for choice in value if isinstance(choice, str)]
                elif key in ("properties", "$defs", "definitions") and isinstance(value, dict):
                    names += value if key == "properties" else ()
                    pending += value.values()
                elif key in _NESTING:
                    pending.append(value)
    return names, choices, notes
