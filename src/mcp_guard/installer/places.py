"""Finding the places that hold servers: the hosts' usual ones, files that the user names, and those in a folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mcp_guard.core.model import GuardError, as_object
from mcp_guard.installer.files import Files
from mcp_guard.installer.formats.lines import Keys, value_at
from mcp_guard.installer.known import HOSTS, OTHER
from mcp_guard.installer.model import Host, Machine, Place

_NOT_SCANNED = {".git", ".hg", ".tox", ".venv", "__pycache__", "node_modules", "site-packages", "venv"}
_SCANNED_SUFFIXES = {".json", ".jsonc", ".toml"}
_SCANNED_BYTES = 2_000_000
_HOLDS_SERVERS = re.compile(rb'"(?:mcpServers|context_servers|mcp)"\s*:\s*\{|\bmcp_servers\b')


@dataclass(frozen=True)
class Selection:
    hosts: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    folders: tuple[Path, ...] = ()
    builtin: bool = True
    only: frozenset[str] = frozenset()

    def picks(self, server: str) -> bool:
        return not self.only or server in self.only


def find_places(files: Files, selection: Selection) -> list[Place]:
    """Each place once, those that serve every project first."""
    machine = files.machine
    named = HOSTS[selection.hosts[0]] if len(selection.hosts) == 1 else None
    places = [place for spec in selection.files for place in _named(files, spec, named)]
    for path in (path for folder in selection.folders for path in _scan(machine.absolute(folder))):
        if not path.resolve().is_relative_to(machine.state.resolve()):  # where the backups are
            place = _identify(files, path, None)
            places += _within(files, replace(place, scanned=place not in _usual(machine)))
    existing = (place for place in _usual(machine) if os.path.isfile(place.path))  # noqa: PTH113 - never raises
    usual = [each for place in existing for each in _within(files, place)]
    unique: dict[tuple[Path, Keys], Place] = {}
    for place in places + (usual if selection.builtin else []):
        if not selection.hosts or place.host.name in selection.hosts:
            unique.setdefault(_identity(place), place)
    found = (replace(each, twins=_twins(each, usual), shared=is_shared(files, each)) for each in unique.values())
    return sorted(found, key=lambda place: place.scope != "user")


def is_shared(files: Files, place: Place) -> bool:
    return bool(place.scope == "project" and place.project and files.committed(place.path, place.project))


def _identity(place: Place) -> tuple[Path, Keys]:
    return place.path.resolve(), place.keys


def _twins(place: Place, usual: list[Place]) -> tuple[Place, ...]:
    return tuple(each for each in usual if each.host is not place.host and _identity(each) == _identity(place))


def split_spec(machine: Machine, spec: str) -> tuple[Path, str]:
    """The file and the key path in `PATH#key.path`."""
    name, keys = (spec, "") if "#" not in spec or Path(spec).expanduser().exists() else spec.rsplit("#", 1)
    return machine.absolute(name), keys


def _usual(machine: Machine) -> Iterator[Place]:
    for host in HOSTS.values():
        yield from (Place(host, path, host.keys[0]) for path in host.user_files(machine))
    for host in HOSTS.values():
        for folder in machine.projects:
            yield from (Place(host, folder / name, host.keys[0], "project", folder) for name in host.project_files)


def _named(files: Files, spec: str, host: Host | None) -> list[Place]:
    path, dotted = split_spec(files.machine, spec)
    if not path.is_file():
        raise GuardError(f"{path}: no such file")
    place = _identify(files, path, host)
    if not dotted:
        return _within(files, place)
    keys = _resolve(files.value(path), dotted)
    if keys is None:
        raise GuardError(f"{path} has no object at `{dotted}`")
    return [next((each for each in _within(files, place) if each.keys == keys), replace(place, keys=keys))]


def _resolve(value: Any, dotted: str) -> Keys | None:
    """Keys may hold dots themselves, so the file decides where a path is split."""
    for key, inner in as_object(value).items():
        if key == dotted and isinstance(inner, dict):
            return (key,)
        if dotted.startswith(f"{key}.") and (rest := _resolve(inner, dotted[len(key) + 1 :])):
            return (key, *rest)
    return None


def _identify(files: Files, path: Path, named: Host | None) -> Place:
    """Whose file this is: by where it lies, else by the user's word, else by its name or its keys."""
    usual = [place for place in _usual(files.machine) if named in (None, place.host)]
    if place := next((place for place in usual if place.path.resolve() == path.resolve()), None):
        return place
    for host in [named] if named else HOSTS.values():
        for name in host.project_files:
            if path.match(name):
                return Place(host, path, host.keys[0], "project", path.parents[name.count("/")])
    namesakes = {place.host for place in usual if place.path.name == path.name}
    host = named or (namesakes.pop() if len(namesakes) == 1 else _by_keys(files, path))
    return Place(host, path, host.keys[0])


def _by_keys(files: Files, path: Path) -> Host:
    value = _readable(files, path)
    if any("mcpServers" in as_object(own) for own in as_object(value.get("projects")).values()):
        return HOSTS["claude-code"]
    if "mcpServers" in value:
        return HOSTS["gemini-cli"] if "mcp" in value else OTHER
    return next((host for host in HOSTS.values() if any(value_at(value, keys) for keys in host.keys)), OTHER)


def _within(files: Files, place: Place) -> list[Place]:
    """The places in one file. Claude Code keeps each project's local servers beside the user's."""
    value = _readable(files, place.path)
    places = [replace(place, keys=keys) for keys in place.host.keys if value_at(value, keys) is not None] or [place]
    if place.host.name == "claude-code" and place.scope == "user":
        for folder, own in as_object(value.get("projects")).items():
            if as_object(own).get("mcpServers"):
                places.append(Place(place.host, place.path, ("projects", folder, "mcpServers"), "local", Path(folder)))
    return places


def _readable(files: Files, path: Path) -> dict[str, Any]:
    try:
        return files.value(path)
    except GuardError:
        return {}  # reported when its servers are listed


def _scan(folder: Path) -> Iterator[Path]:
    tails = [name for host in HOSTS.values() for name in host.project_files if not name.endswith("settings.json")]
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - _NOT_SCANNED)
        for path in (Path(parent, name) for name in sorted(names)):
            if path.suffix in _SCANNED_SUFFIXES and (any(map(path.match, tails)) or _mentions_servers(path)):
                yield path


def _mentions_servers(path: Path) -> bool:
    try:
        return (
            path.is_file() and path.stat().st_size < _SCANNED_BYTES and bool(_HOLDS_SERVERS.search(path.read_bytes()))
        )
    except OSError:
        return False
