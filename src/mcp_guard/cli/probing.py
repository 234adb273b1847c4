"""Starting a host's servers once, in the folder and with the variables that the host would give the gateway."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager, suppress

import anyio

from mcp_guard.config import Config
from mcp_guard.hosts import launch
from mcp_guard.hosts.entries import read_entry
from mcp_guard.hosts.importing import Import, import_entry
from mcp_guard.hosts.model import Entry, Machine, Place, UnmovableError
from mcp_guard.indexing import Probe, survey


@contextmanager
def as_launched(machine: Machine, place: Place, gateway: Entry) -> Iterator[None]:
    added = launch.environment_of(machine, place, gateway)
    hidden = {name: os.environ[name] for name in added if name in os.environ}
    os.environ.update(added)
    try:
        with chdir(place.project if place.project and place.project.is_dir() else machine.folder):
            yield
    finally:
        for name in added:
            del os.environ[name]
        os.environ.update(hidden)


def probe(config: Config) -> dict[str, Probe]:
    """Writes nothing, and calls no tool."""
    return anyio.run(lambda: survey(config, store=False))


def probe_entries(machine: Machine, place: Place, entries: Iterable[Entry]) -> dict[str, Probe]:
    """An entry that only its host can start is left out."""
    unwritten = machine.state / "unwritten.yml"
    imports: list[Import] = []
    for entry in entries:
        with suppress(UnmovableError):
            imports.append(import_entry(machine, place, launch.unwrapped(entry), unwritten))
    if not imports:
        return {}
    gateway = launch.serving(machine, place, {"command": launch.COMMAND}, imports)
    with as_launched(machine, place, read_entry(place.host, launch.COMMAND, gateway)):
        return probe(Config.model_validate({"servers": {each.name: each.server for each in imports}}))
