"""A host's entry as a server of the gateway's configuration, with all that has to travel along."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import ValidationError

from mcp_guard.config.servers import Server
from mcp_guard.core.model import Json
from mcp_guard.installer.entries import foreign_keys
from mcp_guard.installer.model import Entry, Machine, Place, UnmovableError
from mcp_guard.installer.variables import Variable, translate


@dataclass
class Import:
    name: str
    server: Json = field(default_factory=dict)
    variables: list[Variable] = field(default_factory=list)
    """What the host has to pass to the gateway."""
    deny: list[str] = field(default_factory=list)
    allow: list[str] | None = None


def import_entry(machine: Machine, place: Place, entry: Entry, config: Path) -> Import:
    """Raises UnmovableError."""
    if entry.obstacle:
        raise UnmovableError(entry.obstacle)
    if keys := foreign_keys(entry):
        raise UnmovableError(f"the gateway has no setting for its `{keys[0]}`")
    syntax, is_portable = place.host.syntax.on(machine.platform), not machine.keeps_private(config)
    denied = (tool.replace("_", "?") if place.host.folds_names else tool for tool in entry.tools("deny"))
    imported = Import(entry.name, deny=_refs(entry, denied))
    if entry.has("only"):
        imported.allow = _refs(entry, entry.tools("only"))

    def carried(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: carried(item) for name, item in value.items()}
        if isinstance(value, list):
            return [carried(item) for item in value]
        if not isinstance(value, str):
            return value
        text, variables = translate(value, syntax, None if is_portable else place.project)
        imported.variables += variables
        return text

    imported.server = carried(entry.server)
    for key in {"cwd", "env_file"} & imported.server.keys():
        imported.server[key] = _anchored(imported.server[key], place, config if is_portable else None)
    try:
        Server.model_validate(imported.server)
    except ValidationError as error:
        raise UnmovableError(f"the gateway cannot take its `{'.'.join(map(str, error.errors()[0]['loc']))}`") from None
    return imported


def _refs(entry: Entry, tools: Iterable[str]) -> list[str]:
    return [f"{glob.escape(entry.name)}.{tool}" for tool in tools]


def _anchored(path: str, place: Place, portable_config: Path | None) -> str:
    """A host takes a relative path from the project, and the gateway from its configuration's folder."""
    if path.startswith(("${", "~", "/")) or PureWindowsPath(path).is_absolute():
        return path
    if place.project is None:
        raise UnmovableError(f"its path `{path}` is relative to wherever the host runs")
    target = place.project / path
    return Path(os.path.relpath(target, portable_config.parent)).as_posix() if portable_config else str(target)
