"""Codex: tool rules are in the entry, but a project's file counts only once the project is trusted."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from mcp_guard.core.model import as_object
from mcp_guard.hosts.files import Files
from mcp_guard.hosts.model import Machine, Place, Rule


def user_file(machine: Machine) -> Path:
    return machine.named_by("CODEX_HOME", machine.home / ".codex") / "config.toml"


def rules(files: Files, place: Place, name: str) -> Iterator[Rule]:
    user = files.document(user_file(files.machine) if place.project else place.path)
    projects = user.members(("projects",))
    trusted = [Path(folder) for folder, own in projects.items() if as_object(own).get("trust_level") == "trusted"]
    if place.project:
        if user.content and not any(place.project.is_relative_to(folder) for folder in trusted):
            yield Rule("unapproved")
        return
    for path in (folder / ".codex/config.toml" for folder in trusted):
        if path != place.path and name in files.document(path).members(place.keys):
            yield Rule("bound", reason=f"{path} has settings of its own for it")
