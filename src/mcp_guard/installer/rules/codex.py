"""Codex: tool rules are in the entry. Other layers of settings can overlay it, hook its tools or forbid it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from mcp_guard.core.model import as_object
from mcp_guard.installer.files import Files
from mcp_guard.installer.formats.lines import value_at
from mcp_guard.installer.model import Entry, Machine, Place, Rule
from mcp_guard.installer.rules.common import hook_rules


def user_file(machine: Machine) -> Path:
    return machine.named_by("CODEX_HOME", machine.home / ".codex") / "config.toml"


def rules(files: Files, place: Place, entry: Entry) -> Iterator[Rule]:
    machine = files.machine
    system = machine.managed(linux="/etc/codex", darwin="/etc/codex", win32="C:/ProgramData/OpenAI/Codex")
    yield from _requirements(files, system / "requirements.toml", entry)
    user = files.document(user_file(machine) if place.project else place.path)
    levels = {Path(folder): as_object(own).get("trust_level") for folder, own in user.members(("projects",)).items()}
    projects = [folder for folder, level in levels.items() if level == "trusted"]
    if place.project:
        yield from _approval(levels, machine.up_to_root(place.project), in_use=bool(user.content))
        projects = [each for each in projects if each.is_relative_to(place.project)] + machine.up_to_root(place.project)
    projects += (each for each in machine.projects if any(map(each.is_relative_to, projects)))
    for folder in dict.fromkeys([system, user.path.parent, *(each / ".codex" for each in projects)]):
        yield from _layer_rules(files, folder, place, entry.name)


def _approval(levels: dict[Path, object], folders: list[Path], *, in_use: bool) -> Iterator[Rule]:
    """Trust in a folder does not reach a repository that is cloned into it."""
    if next((levels[folder] for folder in folders if levels.get(folder)), None) == "trusted":
        yield Rule("approved")
    elif in_use:
        yield Rule("pending")


def _layer_rules(files: Files, folder: Path, place: Place, name: str) -> Iterator[Rule]:
    """`NAME.config.toml` is a profile, and a file under `agents` is a role. Both are laid over `config.toml`."""
    overlays = [*sorted(folder.glob("*.config.toml")), *sorted(folder.glob("agents/**/*.toml"))]
    for path in (folder / "config.toml", folder / "managed_config.toml", *overlays):
        settings = files.value(path)
        sections = [*as_object(settings.get("profiles")).values()]
        sections += [settings] if path.resolve() != place.path.resolve() else []
        if any(value_at(section, ("mcp_servers", name)) is not None for section in sections):
            yield Rule("bound", reason=f"{path} has settings of its own for it")
        yield from hook_rules(settings.get("hooks"), name)
    yield from hook_rules(files.value(folder / "hooks.json").get("hooks"), name)


def _requirements(files: Files, path: Path, entry: Entry) -> Iterator[Rule]:
    """An organisation's list names each server that may run, with its command or URL."""
    required = files.value(path)
    if "mcp_servers" in required:
        key = "url" if "url" in entry.server else "command"
        identity = value_at(required, ("mcp_servers", entry.name, "identity", key))
        if isinstance(identity, dict):
            yield Rule("off", reason=f"{path} allows only certain forms of its {key}, which cannot be checked here")
        elif identity != entry.server.get(key):
            yield Rule("off", reason=f"{path} does not allow it")
    yield from hook_rules(required.get("hooks"), entry.name)
