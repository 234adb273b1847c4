"""Gemini CLI: lists of servers and tools in its settings, a file of switches, policy files and trusted folders."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from mcp_guard.core.model import Json, as_list, as_object
from mcp_guard.installer.entries import globs, texts
from mcp_guard.installer.files import Files
from mcp_guard.installer.formats.lines import value_at
from mcp_guard.installer.model import Entry, Machine, Place, Rule
from mcp_guard.installer.rules.common import enforced, folded, hook_rules, only_in, tools_after

_UNQUALIFIED = re.compile(r"(?!mcp_|.*__)[\w.-]+")


def user_file(machine: Machine) -> Path:
    return machine.named_by("GEMINI_CLI_HOME", machine.home) / ".gemini/settings.json"


def rules(files: Files, place: Place, entry: Entry) -> Iterator[Rule]:
    machine, name = files.machine, entry.name
    personal = user_file(machine)
    for path in _system_files(machine):
        yield from enforced(_rules_in(files, path, name))
        yield from _unqualified_rules(files, path)
        if name in files.document(path).members(place.keys) and path != place.path:
            yield Rule("bound", reason=f"{path} has settings of its own for it")
    switches = files.value(personal.with_name("mcp-server-enablement.json"))
    if any(key.lower() == name.lower() and as_object(own).get("enabled") is False for key, own in switches.items()):
        yield Rule("off")
    for path in dict.fromkeys([personal, place.path]):
        yield from (*_rules_in(files, path, name), *_unqualified_rules(files, path))
    for folder in [] if place.project else machine.projects:
        if (path := folder / ".gemini/settings.json") not in (personal, place.path):
            found = (*_rules_in(files, path, name), *_unqualified_rules(files, path))
            yield from only_in(f"the project {folder}", found)
    if place.project:
        yield from _approval(files, place.project)


def _system_files(machine: Machine) -> list[Path]:
    folder = machine.managed(
        linux="/etc/gemini-cli", darwin="/Library/Application Support/GeminiCli", win32="C:/ProgramData/gemini-cli"
    )
    settings = machine.named_by("GEMINI_CLI_SYSTEM_SETTINGS_PATH", folder / "settings.json")
    defaults = machine.named_by("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", settings.with_name("system-defaults.json"))
    return list(dict.fromkeys([folder / "settings.json", settings, defaults]))


def _approval(files: Files, project: Path) -> Iterator[Rule]:
    """Of the user's decisions about the folders that hold the project, the one with the longest path counts."""
    usual = user_file(files.machine).with_name("trustedFolders.json")
    decisions = files.value(files.machine.named_by("GEMINI_CLI_TRUSTED_FOLDERS_PATH", usual))
    for written in sorted(decisions, key=len, reverse=True):
        folder = Path(written).parent if decisions[written] == "TRUST_PARENT" else Path(written)
        if folder.is_absolute() and project.resolve().is_relative_to(folder.resolve()):
            yield Rule("approved" if decisions[written] in ("TRUST_FOLDER", "TRUST_PARENT") else "pending")
            return


def _rules_in(files: Files, path: Path, name: str) -> Iterator[Rule]:
    settings = files.value(path)
    if name in texts(value_at(settings, ("mcp", "excluded"))):
        yield Rule("off", reason="it is in `mcp.excluded`")
    if (allowed := texts(value_at(settings, ("mcp", "allowed")))) and name not in allowed:
        yield Rule("off", reason="it is not in `mcp.allowed`")
    if excluded := _qualified(name, _excluded(settings)):
        yield Rule("deny", excluded)
    yield from hook_rules(settings.get("hooks"), name, "_")
    named = texts(settings.get("policyPaths")) + texts(settings.get("adminPolicyPaths"))
    for source in (path.with_name("policies"), *map(files.machine.absolute, named)):
        for policy in [source] if source.suffix == ".toml" else sorted(source.glob("*.toml")):
            for rule in as_list(files.value(policy).get("rule")):
                yield from _policy_rules(as_object(rule), name)


def _unqualified_rules(files: Files, path: Path) -> Iterator[Rule]:
    """A name with no server before it excludes that tool of every server."""
    if excluded := globs(filter(_UNQUALIFIED.fullmatch, _excluded(files.value(path)))):
        yield Rule("deny", excluded)


def _excluded(settings: Json) -> list[str]:
    return texts(value_at(settings, ("tools", "exclude"))) + texts(settings.get("excludeTools"))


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
