"""OpenCode: globs of `server_tool` under `tools` and `permission`, overall and for each agent."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from mcp_guard.core.model import Json, as_object
from mcp_guard.hosts.files import Files
from mcp_guard.hosts.model import Machine, Place, Rule
from mcp_guard.hosts.rules.common import agent_rules, folded, only_in, tools_after

FILE_NAMES = ("opencode.json", "opencode.jsonc")


def user_files(machine: Machine) -> list[Path]:
    usual = machine.xdg_config / "opencode"
    folders = (usual, machine.named_by("OPENCODE_CONFIG_DIR", usual))
    paths = [folder / name for folder in folders for name in FILE_NAMES]
    return list(dict.fromkeys([*paths, machine.named_by("OPENCODE_CONFIG", paths[0])]))


def rules(files: Files, place: Place, name: str) -> Iterator[Rule]:
    beside = [place.project / each for each in FILE_NAMES] if place.project else []
    in_force = dict.fromkeys([*user_files(files.machine), *beside, place.path])
    for path in in_force:
        yield from _file_rules(files.value(path), name)
    yield from agent_rules(files, _agent_folders(files.machine, place), rf"\n\s++[\"']?{folded(name)}[_*]")
    for folder in [] if place.project else files.machine.projects:
        for path in (folder / each for each in FILE_NAMES if folder / each not in in_force):
            yield from only_in(f"the project {folder}", _file_rules(files.value(path), name))


def _agent_folders(machine: Machine, place: Place) -> list[Path]:
    homes = [path.parent for path in user_files(machine)]
    homes += (project / ".opencode" for project in ([place.project] if place.project else machine.projects))
    return [home / name for home in dict.fromkeys(homes) for name in ("agent", "agents")]


def _file_rules(settings: Json, name: str) -> Iterator[Rule]:
    yield from _rules_in(settings, name)
    for agent, own in as_object(settings.get("agent")).items():
        # An agent that is denied every tool is denied the gateway's too.
        yield from only_in(f"the agent {agent}", _rules_in(as_object(own), name, ignoring="*"))


def _rules_in(section: Json, name: str, ignoring: str = "") -> Iterator[Rule]:
    actions = {pattern: "allow" if on else "deny" for pattern, on in as_object(section.get("tools")).items()}
    for pattern, action in as_object(section.get("permission")).items():
        actions[pattern] = action if action in ("allow", "deny") else "ask"

    def tools(wanted: str, but: str) -> tuple[str, ...]:
        patterns = (pattern for pattern, action in actions.items() if action == wanted and pattern != but)
        return tools_after(f"{folded(name)}_", patterns)

    # A bare `*` that asks goes on asking for the gateway's tools.
    denied, asked, allowed = tools("deny", ignoring), tools("ask", "*"), tools("allow", "*")
    if denied:
        yield Rule("deny", denied)
    if asked:
        yield Rule("ask", asked)
    if {"*", "call_tool"} & set(allowed):
        yield Rule("trust")
    if any(fnmatchcase(exception, rule) for exception in allowed for rule in tools("deny", "")):
        yield Rule("bound", reason="a rule allows some of its tools as an exception")
