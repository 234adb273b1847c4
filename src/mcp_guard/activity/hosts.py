"""How much of a result each host passes on to its model, with its default settings."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, texts_of

_PATH_ONLY = 300
"""About what a host says when it gives the model a file's path in place of the result."""


@dataclass(frozen=True)
class Host:
    characters: int
    """The longest result that it passes on whole."""
    preview: int | None = None
    """What it passes on of a longer one, if less than that."""
    tokens: float = math.inf
    lines: int | None = None
    """If there is such a limit, it passes on only whole lines."""
    shows: Literal["text", "structure", "longer"] = "longer"
    """Of a result that has both text and `structuredContent`."""

    def text_of(self, result: Json) -> str:
        text, structure = "\n".join(texts_of(result)), result.get("structuredContent")
        if structure is None or (text and self.shows == "text"):
            return text
        return max("" if self.shows == "structure" else text, jsontext.dumps(structure), key=len)

    def passed_on(self, text: str, tokens: int) -> int:
        """How many of a text's tokens reach the model."""
        is_whole = len(text) <= self.characters and tokens <= self.tokens
        if is_whole and not (self.lines and text.count("\n") >= self.lines):
            return tokens
        characters = self.preview or self.characters
        if self.lines:
            characters = len("\n".join(text[:characters].split("\n")[:-1][: self.lines])) + _PATH_ONLY
        return min(math.ceil(tokens * characters / len(text)), tokens)


_BY_NAME = {
    "claude-code": Host(50_000, preview=2000, tokens=25_000, shows="structure"),
    "codex": Host(40_000, shows="structure"),
    "gemini-cli": Host(40_000, shows="text"),
    "opencode": Host(50_000, lines=2000, shows="text"),
    "visual-studio-code": Host(8192, preview=_PATH_ONLY, shows="structure"),
    "cline": Host(8000),
}
_ANY_OTHER = Host(150_000)
"""Claude Desktop's limit, which is the highest that a host is known to have."""


@lru_cache(maxsize=256)
def host_named(name: str) -> Host:
    """By the start of the name that it gives in `clientInfo`, such as `codex-mcp-client`."""
    spelled = name.lower().replace(" ", "-")
    return next((host for start, host in _BY_NAME.items() if spelled.startswith(start)), _ANY_OTHER)
