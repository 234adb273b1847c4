"""Every guard behind one object."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from mcp_guard.config import Config
from mcp_guard.core.guard import rules
from mcp_guard.core.guard.secrets import mask
from mcp_guard.core.guard.verdicts import Admission, Ask, Finding, Refusal, Screened
from mcp_guard.core.model import Json, Tool

__all__ = ["Admission", "Ask", "Finding", "Guards", "Refusal", "Screened"]


class Guards:
    def __init__(self, config: Config, home: Path, previous: Guards | None = None) -> None:
        self._policy = config.policy
        self._redaction = config.redaction

    def allows(self, tool: Tool) -> bool:
        return self.allows_ref(tool.ref) and not rules.read_only_refusal(self._policy, tool)

    def allows_ref(self, tool_ref: str) -> bool:
        return not rules.ref_refusal(self._policy, tool_ref)

    def allows_server(self, name: str) -> bool:
        return rules.allows_server(self._policy, name)

    def review(self, tools: Sequence[Tool]) -> list[Finding]:
        return []

    def held(self, tool: Tool) -> Refusal | None:
        return None

    async def admit(self, tool: Tool, arguments: Json, ask: Ask | None) -> Admission:
        return Admission(rules.ref_refusal(self._policy, tool.ref) or rules.read_only_refusal(self._policy, tool))

    def screen(self, result: Json) -> Screened:
        return Screened(mask(result, self._redaction.patterns) if self._redaction.mode == "redact" else result)

    def redact(self, text: str) -> str:
        return mask(text, self._redaction.patterns) if self._redaction.mode == "redact" else text
