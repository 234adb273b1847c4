"""Every guard behind one object, which each entry point asks before a call and after it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

from mcp_guard.config import Config
from mcp_guard.core.guard import rules
from mcp_guard.core.guard.arguments import argument_refusal, as_understood
from mcp_guard.core.guard.confirming import question
from mcp_guard.core.guard.names import resembles
from mcp_guard.core.guard.rates import CallTimes, Limit
from mcp_guard.core.guard.screening import screen
from mcp_guard.core.guard.secrets import mask
from mcp_guard.core.guard.verdicts import Admission, Ask, Finding, Refusal, Screened
from mcp_guard.core.model import Json, Tool
from mcp_guard.core.settings.policy import ToolGuards
from mcp_guard.guards.approvals import Approvals
from mcp_guard.guards.folders import lies_under
from mcp_guard.guards.holds import Holds
from mcp_guard.guards.ssrf import Resolve, UrlCheck, system_resolve

_REFS_REMEMBERED = 16384


class Guards:
    """`previous` is the one from before a reload: the calls that it counted still count."""

    def __init__(
        self, config: Config, home: Path, previous: Guards | None = None, *, resolve: Resolve = system_resolve
    ) -> None:
        self._config = config
        self._policy = config.policy
        self._holds = Holds(config, Approvals(home))
        self._urls = UrlCheck(config.policy.ssrf, resolve)
        self._call_times: CallTimes = previous._call_times if previous else CallTimes()
        self._lies_under = partial(lies_under, config.folder)
        self._ref_refusal = lru_cache(_REFS_REMEMBERED)(partial(rules.ref_refusal, config.policy))
        self._tool_guards = lru_cache(_REFS_REMEMBERED)(partial(_tool_guards, config))

    def allows(self, tool: Tool) -> bool:
        """Whether the tool may be listed at all."""
        return not self._access_refusal(tool)

    def allows_ref(self, tool_ref: str) -> bool:
        """Whether the tool's stored results may be read."""
        return not self._ref_refusal(tool_ref)

    def allows_server(self, name: str) -> bool:
        """Whether the server is started, and its resources, prompts and instructions are shown."""
        return rules.allows_server(self._policy, name)

    def review(self, tools: Sequence[Tool]) -> list[Finding]:
        """Compare definitions with those seen before, and scan them. Blocks."""
        return self._holds.review([tool for tool in tools if self.allows_ref(tool.ref)])

    def held(self, tool: Tool) -> Refusal | None:
        """Why the tool waits for `mcp-guard approve`, if it does."""
        return self._holds.held(tool)

    async def admit(self, tool: Tool, arguments: Json, ask: Ask | None) -> Admission:
        """Decide on a call, and count it if it may run. The user is asked last, about a call that passed all else."""
        understood = as_understood(tool, arguments)
        limits = self._limits(tool)
        refusal = (
            self._access_refusal(tool)
            or self.held(tool)
            or self._argument_refusal(tool, understood)
            or self._call_times.refusal(limits, time.monotonic())
        )
        findings = self._holds.findings(tool)
        if not refusal and (objection := await self._urls.objection(understood)):
            findings += (objection.rule,)
            refusal = objection if self._policy.ssrf.mode == "block" else None
        # Other calls may have used up a limit during either wait.
        refusal = (
            refusal
            or await self._unconfirmed(tool, arguments, ask)
            or self._call_times.refusal(limits, time.monotonic())
        )
        if not refusal:
            self._call_times.count(limits, time.monotonic())
        return Admission(refusal, findings)

    def screen(self, result: Json) -> Screened:
        """Check a tool's result, a resource or a prompt."""
        return screen(result, self._config.redaction, self._policy.injection)

    def redact(self, text: str) -> str:
        redaction = self._config.redaction
        return mask(text, redaction.patterns) if redaction.mode == "redact" else text

    def _access_refusal(self, tool: Tool) -> Refusal | None:
        return self._ref_refusal(tool.ref) or rules.read_only_refusal(self._policy, tool)

    def _argument_refusal(self, tool: Tool, arguments: Json) -> Refusal | None:
        for setting, own in self._tool_guards(tool.ref).items():
            if refusal := argument_refusal(f"{setting}.arguments", own.arguments, arguments, self._lies_under):
                return refusal
        return None

    def _limits(self, tool: Tool) -> list[Limit]:
        overall = self._policy.rate_limit
        return ([Limit("policy.rate_limit", overall)] if overall else []) + [
            Limit(f"{setting}.rate_limit", own.rate_limit, tool.ref)
            for setting, own in self._tool_guards(tool.ref).items()
            if own.rate_limit
        ]

    async def _unconfirmed(self, tool: Tool, arguments: Json, ask: Ask | None) -> Refusal | None:
        setting = rules.confirming_setting(self._policy, tool)
        if setting is None:
            return None
        if ask is None:
            return Refusal.of_call("confirm", setting, "The user must confirm this call, and this host cannot ask.")
        answer = await ask(question(tool.ref, arguments))
        if answer.get("action") == "accept":
            return None
        return Refusal.of_call("confirm", setting, "The user did not confirm the call. Do not try it again unasked.")


def _tool_guards(config: Config, tool_ref: str) -> dict[str, ToolGuards]:
    """Every entry under `tools` that guards this tool, by the name of its setting."""
    return {
        f'tools."{glob}"': own
        for glob, own in config.tools.items()
        if (own.arguments or own.rate_limit) and resembles(glob, tool_ref)
    }
