"""Claude Code: permissions and hooks in its settings, its agents, and each project's switches in `.claude.json`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from mcp_guard.core.model import Json, as_object
from mcp_guard.hosts.entries import texts
from mcp_guard.hosts.files import Files
from mcp_guard.hosts.model import Machine, Place, Rule
from mcp_guard.hosts.rules.common import agent_rules, folded, hook_rules, only_in, tools_after


def user_file(machine: Machine) -> Path:
    return machine.named_by("CLAUDE_CONFIG_DIR", machine.home) / ".claude.json"


def rules(files: Files, place: Place, name: str) -> Iterator[Rule]:
    machine = files.machine
    personal = machine.named_by("CLAUDE_CONFIG_DIR", machine.home / ".claude")
    records = defaultdict(list)  # on Windows, one folder may be spelled in two ways
    user = files.document(user_file(machine) if place.shared else place.path)
    for folder, record in user.members(("projects",)).items():
        records[Path(folder)].append(as_object(record))
    projects = [place.project] if place.project else dict.fromkeys([*records, *machine.projects])
    folders = {project: project / ".claude" for project in projects if project != machine.home}
    names_it = rf"mcp__{folded(name)}(?:__|(?![\w-]))"
    yield from agent_rules(files, (each / "agents" for each in (personal, *folders.values())), names_it)

    def of_project(project: Path) -> list[Json]:
        return [*records[project], *(_settings(files, folders[project]) if project in folders else ())]

    if place.project is None:
        yield from _rules_in(_settings(files, personal), name)
        for project in projects:
            yield from only_in(f"the project {project}", _rules_in(of_project(project), name))
        return
    sources = _settings(files, personal) + of_project(place.project)
    yield from _rules_in(sources, name)
    if place.shared:
        yield from _consent(sources, name, in_use=files.content(user_file(machine)) is not None)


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


def _consent(sources: list[Json], name: str, *, in_use: bool) -> Iterator[Rule]:
    """Other hosts read `.mcp.json` too, so consent is expected only where Claude Code is in use."""
    approved = [source["enabledMcpjsonServers"] for source in sources if "enabledMcpjsonServers" in source]
    if any(name in texts(source.get("disabledMcpjsonServers")) for source in sources):
        yield Rule("off")
    elif any(source.get("enableAllProjectMcpServers") is True for source in sources):
        return
    elif (in_use or approved) and not any(name in texts(names) for names in approved):
        yield Rule("unapproved")
