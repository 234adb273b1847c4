"""Tools that are held back until the user approves them: changed ones, and those with signs of injection."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from mcp_guard.config.model import Config
from mcp_guard.core.model import GuardError, Tool
from mcp_guard.guards.approvals import Approvals, Standing, Version
from mcp_guard.guards.names import revealed
from mcp_guard.guards.verdicts import Finding, Refusal

log = logging.getLogger(__name__)

_APPROVE = "`mcp-guard approve` in a terminal shows it and accepts it."


@dataclass(frozen=True)
class _Verdict:
    version: Version
    standing: Standing | GuardError
    findings: tuple[Finding, ...]
    refusal: Refusal | None


class Holds:
    def __init__(self, config: Config, approvals: Approvals) -> None:
        self._config = config
        self.levels = {"changed_tools": config.policy.changed_tools, "injection": config.policy.injection}
        self._blocks = "block" in self.levels.values()
        self._approvals = approvals
        self._verdicts: dict[tuple[str, str], _Verdict] = {}
        """By server and name: the tools of two servers may have one reference."""

    def review(self, tools: Sequence[Tool]) -> list[Finding]:
        if not tools or set(self.levels.values()) == {"off"}:
            return []
        return [finding for verdict in self._judge(tools) for finding in verdict.findings]

    def verdict(self, tool: Tool) -> tuple[Refusal | None, tuple[str, ...]]:
        """Why the tool is held, if it is, and the rules that have found something in it."""
        verdict = self._verdicts.get((tool.server, tool.name))
        if self._blocks and (
            not verdict or verdict.version.tool.definition != tool.definition or self._is_outdated(verdict)
        ):
            (verdict,) = self._judge([tool])
        return (
            (verdict.refusal, tuple(each.rule for each in verdict.findings))
            if verdict and verdict.findings
            else (None, ())
        )

    def _is_outdated(self, verdict: _Verdict) -> bool:
        """`approve` runs in another process, so a held tool is looked up each time."""
        try:
            return verdict.refusal is not None and self._approvals.standing(verdict.version) != verdict.standing
        except GuardError:
            return False

    def _judge(self, tools: Sequence[Tool]) -> list[_Verdict]:
        versions = Version.of_each(tools, self._config)
        standings: Sequence[Standing | GuardError]
        try:
            standings = self._approvals.observe(versions)
        except GuardError as error:
            log.warning("Tool definitions cannot be compared with earlier ones: %s", error)
            standings = [error] * len(versions)
        verdicts = list(map(self._verdict, versions, standings))
        self._verdicts.update(zip(((tool.server, tool.name) for tool in tools), verdicts, strict=True))
        return verdicts

    def _verdict(self, version: Version, standing: Standing | GuardError) -> _Verdict:
        causes = {}
        if standing == "changed" and self.levels["changed_tools"] != "off":
            causes["changed_tools"] = f"has changed. {_APPROVE}"
        elif isinstance(standing, GuardError) and self.levels["changed_tools"] == "block":
            causes["changed_tools"] = f"cannot be checked: {standing}"
        if standing != "approved" and self.levels["injection"] != "off" and version.signs:
            causes["injection"] = f"has signs of injection ({', '.join(version.signs)}). {_APPROVE}"
        findings = tuple(
            Finding(rule, f"The definition of {revealed(version.tool.ref)} {cause}") for rule, cause in causes.items()
        )
        refusals = (
            Refusal.of_call(each.rule, f"policy.{each.rule}", f"Tell the user: {each.message}")
            for each in findings
            if self.levels[each.rule] == "block"
        )
        return _Verdict(version, standing, findings, next(refusals, None))
