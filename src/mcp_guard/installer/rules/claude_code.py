"""Claude Code: permissions and hooks in its settings, its agents, and each project's switches in `.claude.json`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from mcp_guard.core.model import Json, as_object
from mcp_guard.installer.entries import texts
from mcp_guard.installer.files import Files
from mcp_guard.installer.model import Entry, Machine, Place, Rule
from mcp_guard.installer.rules.claude_managed import blocks, managed_folder, managed_sources
from mcp_guard.installer.rules.common import agent_rules, enforced, folded, hook_rules, only_in, tools_after

_APPROVED = "enabledMcpjsonServers"


def user_file(machine: Machine) -> Path:
    return machine.named_by("CLAUDE_CONFIG_DIR", machine.home) / ".claude.json"


def rules(files: Files, place: Place, entry: Entry) -> Iterator[Rule]:
    machine, name = files.machine, entry.name
    personal = machine.named_by("CLAUDE_CONFIG_DIR", machine.home / ".claude")
    managed = managed_sources(files, personal)
    organisations, users = [*chain(*managed)], _settings(files, personal)
    records = defaultdict(list)  # on Windows, one folder may be spelled in two ways
    user = files.document(user_file(machine) if place.scope == "project" else place.path)
    for folder, record in user.members(("projects",)).items():
        records[Path(folder)].append(as_object(record))

    def of_projects(*projects: Path) -> list[Json]:
        folders = (project / ".claude" for project in projects if project != machine.home)
        return [*chain(*(records.get(each, ()) for each in projects), *(_settings(files, each) for each in folders))]

    def under(sources: list[Json]) -> list[Rule]:
        return [*blocks(files, place, entry, managed, sources), *_rules_in(sources, name)]

    yield from enforced(_rules_in(organisations, name))
    own = machine.up_to_root(place.project) if place.project else []
    sources = users + of_projects(*own)
    yield from (overall := under(sources))
    if place.scope == "project":
        recorded = [record for project in own for record in records.get(project, ())]
        is_trusted = any(record.get("hasTrustDialogAccepted") is True for record in recorded)
        believed = organisations + (sources if is_trusted else users + recorded)
        yield from _approval(organisations + sources, believed, name, in_use=bool(user.content))
    inside = (each for each in (*records, *machine.projects) if each.is_relative_to(place.project or each))
    others = [each for each in dict.fromkeys(inside) if each not in own]
    for project in others:
        found = under(sources + of_projects(project))
        yield from only_in(f"the project {project}", (rule for rule in found if rule not in overall))
    homes = [personal, *(each / ".claude" for each in (managed_folder(machine), *own, *others) if each != machine.home)]
    yield from agent_rules(files, (each / "agents" for each in homes), rf"mcp__{folded(name)}(?:__|(?![\w-]))")


def _settings(files: Files, folder: Path) -> list[Json]:
    return [files.value(folder / name) for name in ("settings.json", "settings.local.json")]


def _rules_in(sources: list[Json], name: str) -> Iterator[Rule]:
    server = f"mcp__{folded(name)}"
    for source in sources:
        if name in texts(source.get("disabledMcpServers")):
            yield Rule("off")
        yield from hook_rules(source.get("hooks"), name)
        permissions = as_object(source.get("permissions"))
        for effect in ("deny", "ask", "allow"):
            patterns = [f"{server}__*" if each == server else each for each in texts(permissions.get(effect))]
            tools = tools_after(f"{server}__", patterns)
            if effect == "allow" and {"*", "call_tool"} & set(tools):
                yield Rule("trust")
            elif effect != "allow" and tools:
                yield Rule("deny" if effect == "deny" else "ask", tools)


def _approval(sources: list[Json], believed: list[Json], name: str, *, in_use: bool) -> Iterator[Rule]:
    """A project's own settings are `believed` only once its folder is trusted, or a clone could approve itself.

    Other hosts read `.mcp.json` too, so an approval is awaited only where Claude Code is in use.
    """

    def approves(settings: Json) -> bool:
        return settings.get("enableAllProjectMcpServers") is True or name in texts(settings.get(_APPROVED))

    if any(name in texts(settings.get("disabledMcpjsonServers")) for settings in sources):
        yield Rule("off")
    elif any(map(approves, believed)):
        yield Rule("approved")
    elif in_use or (any(_APPROVED in settings for settings in sources) and not any(map(approves, sources))):
        yield Rule("pending")
