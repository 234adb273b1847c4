"""OpenCode: globs of `server_tool` under `tools` and `permission`, overall and for each agent."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from mcp_guard.core.model import Json, as_object
from mcp_guard.installer.entries import amount
from mcp_guard.installer.files import Files
from mcp_guard.installer.formats.document import Document
from mcp_guard.installer.formats.lines import value_at
from mcp_guard.installer.model import Entry, Machine, Place, Rule
from mcp_guard.installer.rules.common import agent_rules, enforced, folded, only_in, tools_after

_NAMES = ("opencode.json", "opencode.jsonc")
PROJECT_FILES = (*(f".opencode/{name}" for name in _NAMES), *_NAMES)


def user_files(machine: Machine) -> list[Path]:
    usual = machine.xdg_config / "opencode"
    folders = (usual, machine.home / ".opencode", machine.named_by("OPENCODE_CONFIG_DIR", usual))
    paths = [*(folder / name for folder in folders for name in _NAMES), usual / "config.json"]
    return list(dict.fromkeys([*paths, machine.named_by("OPENCODE_CONFIG", paths[0])]))


def rules(files: Files, place: Place, entry: Entry) -> Iterator[Rule]:
    machine, name = files.machine, entry.name
    managed = machine.managed(
        linux="/etc/opencode", darwin="/Library/Application Support/opencode", win32="C:/ProgramData/opencode"
    )
    for path in (managed / each for each in _NAMES):
        yield from enforced(_file_rules(files, path, place, name))
    in_force = _in_force(machine, place)
    for path in in_force:
        yield from _file_rules(files, path, place, name)
    yield from _rules_in({"permission": _in_variable(machine, "OPENCODE_PERMISSION")}, name)
    yield from _settings_rules(_in_variable(machine, "OPENCODE_CONFIG_CONTENT"), name, "OPENCODE_CONFIG_CONTENT")
    is_inside = machine.folder.is_relative_to(place.project or machine.folder)
    here = _project_files(machine, machine.folder) if is_inside else []
    homes = [path.parent for path in user_files(machine)]
    homes += (path.parent for path in (*in_force, *here) if path.parent.name == ".opencode")
    folders = (home / each for home in dict.fromkeys(homes) for each in ("agent", "agents"))
    yield from agent_rules(files, folders, rf"\n\s++[\"']?{folded(name)}[_*]")
    for path in (path for path in here if path not in in_force):
        yield from only_in(f"the project {path.parent}", _file_rules(files, path, place, name))


def call_timeout(files: Files, place: Place) -> float:
    found = (value_at(files.value(path), ("experimental", "mcp_timeout")) for path in _in_force(files.machine, place))
    return max(map(amount, found))


def _in_force(machine: Machine, place: Place) -> list[Path]:
    above = _project_files(machine, place.project) if place.project else []
    return list(dict.fromkeys([*user_files(machine), *above, place.path]))


def _project_files(machine: Machine, folder: Path) -> list[Path]:
    """Outside a repository, OpenCode reads every folder above."""
    folders = machine.up_to_root(folder) if machine.repository(folder) else [folder, *folder.parents]
    return [each / name for each in folders for name in PROJECT_FILES]


def _in_variable(machine: Machine, name: str) -> Json:
    return Document(Path(name), machine.environment.get(name, "").encode(errors="replace")).value


def _file_rules(files: Files, path: Path, place: Place, name: str) -> Iterator[Rule]:
    return _settings_rules(files.value(path), name, None if path.resolve() == place.path.resolve() else path)


def _settings_rules(settings: Json, name: str, other_source: object) -> Iterator[Rule]:
    """Entries of one name are merged, so another source can switch a server off."""
    if other_source and (overlay := value_at(settings, ("mcp", name))) is not None:
        shuts_out = as_object(overlay).get("enabled") is False
        yield Rule("bound", ("*",) if shuts_out else (), f"{other_source} has settings of its own for it")
    yield from _rules_in(settings, name)
    for agent, own in (as_object(settings.get("mode")) | as_object(settings.get("agent"))).items():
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
