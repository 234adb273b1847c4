"""Gemini CLI: lists of servers and tools in its settings, a file of switches, and policy files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from mcp_guard.core.model import Json, as_list, as_object
from mcp_guard.hosts.entries import globs, texts
from mcp_guard.hosts.files import Files
from mcp_guard.hosts.formats.lines import value_at
from mcp_guard.hosts.model import Machine, Place, Rule
from mcp_guard.hosts.rules.common import folded, hook_rules, only_in, tools_after

_UNQUALIFIED = re.compile(r"(?!mcp_|.*__)[\w.-]+")


def user_file(machine: Machine) -> Path:
    return machine.named_by("GEMINI_CLI_HOME", machine.home) / ".gemini/settings.json"


def rules(files: Files, place: Place, name: str) -> Iterator[Rule]:
    personal = user_file(files.machine)
    switches = files.value(personal.with_name("mcp-server-enablement.json"))
    if any(key.lower() == name.lower() and as_object(own).get("enabled") is False for key, own in switches.items()):
        yield Rule("off")
    for path in dict.fromkeys([personal, place.path]):
        yield from _rules_in(files, path, name)
    for folder in [] if place.project else files.machine.projects:
        if (path := folder / ".gemini/settings.json") not in (personal, place.path):
            yield from only_in(f"the project {folder}", _rules_in(files, path, name))


def _rules_in(files: Files, path: Path, name: str) -> Iterator[Rule]:
    settings = files.value(path)
    if name in texts(value_at(settings, ("mcp", "excluded"))):
        yield Rule("off", reason="it is in `mcp.excluded`")
    if (allowed := texts(value_at(settings, ("mcp", "allowed")))) and name not in allowed:
        yield Rule("off", reason="it is not in `mcp.allowed`")
    listed = texts(value_at(settings, ("tools", "exclude"))) + texts(settings.get("excludeTools"))
    # A name with no server before it excludes that tool of every server.
    if excluded := _qualified(name, listed) + globs(filter(_UNQUALIFIED.fullmatch, listed)):
        yield Rule("deny", excluded)
    yield from hook_rules(settings.get("hooks"), name)
    for policy in sorted(path.parent.glob("policies/*.toml")):
        for rule in as_list(files.value(policy).get("rule")):
            yield from _policy_rules(as_object(rule), name)


def _policy_rules(rule: Json, name: str) -> Iterator[Rule]:
    tools = tuple(texts(rule.get("toolName")))
    if "mcpName" in rule:
        tools = (tools or ("*",)) if fnmatchcase(name, str(rule["mcpName"])) else ()
    else:
        tools = _qualified(name, [tool for tool in tools if tool != "*"])
    if not tools:
        return
    if rule.get("decision") == "allow":
        yield from [Rule("trust")] if {"*", "call_tool"} & set(tools) else []
    elif rule.keys() & {"argsPattern", "modes", "toolAnnotations", "subagent", "interactive"}:
        yield Rule("bound", reason="a policy rule with a condition names it")
    else:
        yield Rule("deny" if rule.get("decision") == "deny" else "ask", tools)


def _qualified(name: str, patterns: list[str]) -> tuple[str, ...]:
    """A tool's full name is `mcp_server_tool`, and was `server__tool`."""
    prefixes = dict.fromkeys([f"mcp_{name}_", f"mcp_{folded(name)}_", f"{name}__"])
    return tuple(tool for prefix in prefixes for tool in tools_after(prefix, patterns))
