"""Zed: each agent profile switches servers' tools on and off, and `tool_permissions` denies or confirms them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from mcp_guard.core.model import Json, as_object
from mcp_guard.installer.entries import globs
from mcp_guard.installer.files import Files
from mcp_guard.installer.formats.lines import value_at
from mcp_guard.installer.model import Entry, Machine, Place, Rule
from mcp_guard.installer.rules.common import only_in


def user_file(machine: Machine) -> Path:
    folders = {"win32": machine.app_data / "Zed", "darwin": machine.home / ".config/zed"}
    return folders.get(machine.platform, machine.xdg_config / "zed") / "settings.json"


def rules(files: Files, place: Place, entry: Entry) -> Iterator[Rule]:
    name = entry.name
    for path in dict.fromkeys([user_file(files.machine), place.path]):
        agent = files.document(path).members(("agent",))
        yield from _permissions(as_object(value_at(agent, ("tool_permissions", "tools"))), name)
        for title, profile in as_object(agent.get("profiles")).items():
            found = _profile_rules(as_object(profile), name)
            in_force = title == agent.get("default_profile", "write")
            yield from found if in_force else only_in(f"the profile {title}", found)


def _permissions(tools: Json, name: str) -> Iterator[Rule]:
    prefix = f"mcp:{name}:"
    for key, own in tools.items():
        if not key.startswith(prefix):
            continue
        tool, default = key.removeprefix(prefix), as_object(own).get("default")
        if default == "deny":
            yield Rule("deny", globs([tool]))
        elif default == "confirm" or as_object(own).keys() & {"always_confirm", "always_deny"}:
            yield Rule("ask", globs([tool]))
        elif default == "allow" and tool == "call_tool":
            yield Rule("trust")


def _profile_rules(profile: Json, name: str) -> Iterator[Rule]:
    switches = as_object(value_at(profile, ("context_servers", name, "tools")))
    if denied := [tool for tool, on in switches.items() if not on]:
        yield Rule("deny", globs(denied))
    if any(switches.values()) and profile.get("enable_all_context_servers") is False:
        yield Rule("bound", reason="a profile switches its tools on one by one")
