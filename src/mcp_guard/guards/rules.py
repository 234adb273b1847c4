"""Which tools and servers the policy lets through."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from mcp_guard.config.policy import Policy
from mcp_guard.guards.names import matches, matches_some_extension, resembles
from mcp_guard.guards.verdicts import Refusal


def ref_refusal(policy: Policy, tool_ref: str) -> Refusal | None:
    if any(resembles(glob, tool_ref) for glob in policy.deny):
        return Refusal.of_call("deny", "policy.deny", "The user has denied this tool.")
    if not any(matches(glob, tool_ref) for glob in policy.allow):
        return Refusal.of_call("allow", "policy.allow", "This tool is not among those that the user allows.")
    return None


def read_only_refusal(policy: Policy, read_only: bool) -> Refusal | None:
    if policy.read_only and not read_only:
        return Refusal.of_call("read_only", "policy.read_only", "Only tools annotated read-only may run.")
    return None


def allows_server(policy: Policy, name: str) -> bool:
    """False if no tool of this server could be allowed, whatever it were called."""
    prefix = f"{name}."
    if any(glob.endswith("*") and resembles(glob, prefix) for glob in policy.deny):
        return False
    return any(matches_some_extension(glob, prefix) for glob in policy.allow)


def confirming_setting(policy: Policy, tool_ref: str, destructive: bool) -> str | None:
    """The setting by which the user must be asked before each call, if any."""
    if any(resembles(glob, tool_ref) for glob in policy.confirm):
        return "policy.confirm"
    if policy.confirm_destructive is True and destructive:
        return "policy.confirm_destructive"
    return None


def unmatched_rules(
    policy: Policy, tool_globs: Iterable[str], tool_refs: Collection[str], unlisted_servers: Collection[str] = ()
) -> list[str]:
    """A warning for each glob that matches no tool. One that may match a tool of an unlisted server gets none."""
    rules = {
        "policy.allow": ([glob for glob in policy.allow if glob != "*"], matches),
        "policy.deny": (policy.deny, resembles),
        "policy.confirm": (policy.confirm, resembles),
        "tools": (tool_globs, resembles),
    }
    return [
        f"`{glob}` under `{setting}` matches no tool.{'' if '.' in glob else ' A rule is a glob of `server.tool`.'}"
        for setting, (globs, fits) in rules.items()
        for glob in globs
        if not any(fits(glob, ref) for ref in tool_refs)
        and not any(matches_some_extension(glob, f"{server}.") for server in unlisted_servers)
    ]
