"""Cursor: its terminal agent has `Mcp(server:tool)` permissions. The editor keeps its own out of reach."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from mcp_guard.installer.entries import texts
from mcp_guard.installer.files import Files
from mcp_guard.installer.model import Entry, Place, Rule
from mcp_guard.installer.rules.common import only_in, tools_after


def rules(files: Files, place: Place, entry: Entry) -> Iterator[Rule]:
    name = entry.name
    yield from _rules_in(files, files.machine.home / ".cursor/cli-config.json", name)
    if place.project:
        yield from _rules_in(files, place.project / ".cursor/cli.json", name)
        return
    for folder in files.machine.projects:
        yield from only_in(f"the project {folder}", _rules_in(files, folder / ".cursor/cli.json", name))


def _rules_in(files: Files, path: Path, name: str) -> Iterator[Rule]:
    permissions = files.document(path).members(("permissions",))

    def tools(effect: str) -> tuple[str, ...]:
        patterns = [each[4:-1] for each in texts(permissions.get(effect)) if each.startswith("Mcp(")]
        return tools_after(f"{name}:", (each if ":" in each else f"{each}:*" for each in patterns))

    if denied := tools("deny"):
        yield Rule("deny", denied)
    if {"*", "call_tool"} & set(tools("allow")):
        yield Rule("trust")
