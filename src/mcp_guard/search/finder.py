"""Answers find_tool."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcp_guard.core.model import Tool
from mcp_guard.core.search.lexical import WordIndex
from mcp_guard.core.settings.search import Search
from mcp_guard.core.signature import abridged_signature, short_line, signature

Progress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is done, and how much there is."""


@dataclass(frozen=True)
class Found:
    text: str
    top: Tool | None
    close: bool


@dataclass(frozen=True)
class ModelStatus:
    by_meaning: bool
    detail: str
    fix: str | None = None


def model_status(settings: Search) -> ModelStatus:
    return ModelStatus(False, "Search goes by words.")


class Finder:
    def __init__(self, settings: Search, home: Path) -> None:
        self._lock = threading.Lock()
        self._indexed: tuple[Sequence[Tool], WordIndex] | None = None

    def prepare(self, tools: Sequence[Tool], progress: Progress | None = None) -> ModelStatus:
        return ModelStatus(False, "Search goes by words.")

    def find(self, tools: Sequence[Tool], query: str, *, server: str | None = None, limit: int | None = None) -> Found:
        if exact := next((tool for tool in tools if tool.ref == query), None):
            return Found(signature(exact), exact, True)
        if not query.strip():
            return Found("\n".join(short_line(tool) for tool in tools if server in (None, tool.server)), None, True)
        with self._lock:
            if self._indexed is None or self._indexed[0] is not tools:
                self._indexed = tools, WordIndex(tools)
            scores = self._indexed[1].scores(query)
        order = sorted((n for n, tool in enumerate(tools) if server in (None, tool.server)), key=lambda n: -scores[n])
        if not order:
            return Found("No close match: there are no tools.", None, False)
        top, *others = (tools[n] for n in order[: limit or 10])
        close = scores[order[0]] > 0.5
        lines = [*([] if close else ["No close match. The nearest:"]), abridged_signature(top)]
        return Found("\n".join([*lines, *map(short_line, others)]), top, close)
