"""A host's entry as a server of the gateway's configuration, with all that has to travel along."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import ValidationError

from mcp_guard.config import Server
from mcp_guard.core.model import Json
from mcp_guard.hosts.entries import foreign_keys
from mcp_guard.hosts.masking import secrets_in
from mcp_guard.hosts.model import Entry, Machine, Place, UnmovableError
from mcp_guard.hosts.names import numbered
from mcp_guard.hosts.variables import Spelled, Variable, translate


@dataclass
class Import:
    name: str
    server: Json = field(default_factory=dict)
    variables: list[Variable] = field(default_factory=list)
    """What the host has to pass to the gateway. A secret that stays in the host's file is among them."""
    deny: list[str] = field(default_factory=list)
    allow: list[str] | None = None


def import_entry(machine: Machine, place: Place, entry: Entry, config: Path, taken: Collection[str] = ()) -> Import:
    """`taken` are variable names that are in use. Raises UnmovableError."""
    if entry.obstacle:
        raise UnmovableError(entry.obstacle)
    if keys := foreign_keys(entry):
        raise UnmovableError(f"the gateway has no setting for its `{keys[0]}`")
    syntax = place.host.syntax.on(machine.platform)
    secrets = set() if is_private(machine, config) else set(secrets_in(entry.server, syntax))
    denied = (tool.replace("_", "?") if place.host.folds_names else tool for tool in entry.tools("deny"))
    imported = Import(entry.name, deny=_refs(entry, denied))
    if entry.has("only"):
        imported.allow = _refs(entry, entry.tools("only"))

    def carried(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: carried(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [carried(item, "arg") for item in value]
        if not isinstance(value, str):
            return value
        text, variables = translate(value, syntax)
        if not isinstance(value, Spelled) and any(secret in value for secret in secrets):
            name = _variable_name(entry.name, key, {*taken, *(each.name for each in imported.variables)})
            variables = [Variable(name, None, value, is_secret=True)]
            text = str(variables[0])
        imported.variables += variables
        return text

    imported.server = carried(entry.server, "")
    for key in {"cwd", "env_file"} & imported.server.keys():
        imported.server[key] = _anchored(imported.server[key], place, config)
    try:
        Server.model_validate(imported.server)
    except ValidationError as error:
        raise UnmovableError(f"the gateway cannot take its `{'.'.join(map(str, error.errors()[0]['loc']))}`") from None
    return imported


def is_private(machine: Machine, config: Path) -> bool:
    """Anywhere but in the state folder, a file may be committed or synced, whatever its permissions."""
    return config.resolve().is_relative_to(machine.state.resolve()) and not (
        machine.platform != "win32" and config.exists() and config.stat().st_mode & 0o077
    )


def _refs(entry: Entry, tools: Iterable[str]) -> list[str]:
    return [f"{glob.escape(entry.name)}.{tool}" for tool in tools]


def _variable_name(server: str, key: str, taken: Collection[str]) -> str:
    stem = "_".join(["MCP", *re.findall(r"[A-Z0-9]+", f"{server} {key}".upper())])
    return next(name for name in numbered(stem, "_") if name not in taken)


def _anchored(path: str, place: Place, config: Path) -> str:
    """A host takes a relative path from the project, and the gateway from its configuration's folder."""
    if path.startswith(("${", "~", "/")) or PureWindowsPath(path).is_absolute():
        return path
    if place.project is None:
        raise UnmovableError(f"its path `{path}` is relative to wherever the host runs")
    target = place.project / path
    return Path(os.path.relpath(target, config.parent)).as_posix() if place.shared else str(target)
