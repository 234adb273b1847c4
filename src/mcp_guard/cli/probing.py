"""Starting a host's servers once, in the folder and with the variables that the host would give the gateway."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace

import anyio

from mcp_guard.cli.common import say
from mcp_guard.cli.configuring import Downloads, build_index
from mcp_guard.config.model import Config
from mcp_guard.config.parse import parse_config
from mcp_guard.core.terminal import one_line
from mcp_guard.gateway.indexing import Probe, survey
from mcp_guard.installer import launch
from mcp_guard.installer.entries import read_entry
from mcp_guard.installer.importing import Import, import_entry
from mcp_guard.installer.model import Entry, Machine, Place, UnmovableError
from mcp_guard.installer.planning import Step
from mcp_guard.installer.recognising import environment_of, unwrapped
from mcp_guard.installer.showing import masked_message

_NEEDS_LOGIN = (
    "it needs a login, and the host's cannot move. To move it anyway, "
    "install it with --only and --no-check, then run `mcp-guard login`"
)


@contextmanager
def as_launched(machine: Machine, place: Place, gateway: Entry) -> Iterator[None]:
    added = environment_of(machine, place, gateway)
    hidden = {name: os.environ[name] for name in added if name in os.environ}
    os.environ.update(added)
    try:
        with chdir(place.project if place.project and place.project.is_dir() else machine.folder):
            yield
    finally:
        for name in added:
            del os.environ[name]
        os.environ.update(hidden)


def probe(config: Config, names: Iterable[str], *, store: bool = False) -> dict[str, Probe]:
    """Calls no tool. Without `store`, it writes nothing."""
    picked = _narrowed(config, names)
    return _masked(anyio.run(lambda: survey(picked, store=store)), picked)


def probe_entries(machine: Machine, place: Place, entries: Iterable[Entry]) -> dict[str, Probe]:
    """An entry that only its host can start is left out."""
    unwritten = machine.state / "unwritten.yml"
    imports: list[Import] = []
    for entry in entries:
        with suppress(UnmovableError):
            imports.append(import_entry(machine, place, unwrapped(entry), unwritten))
    if not imports:
        return {}
    gateway = launch.serving(machine, place, {"command": launch.COMMAND}, imports)
    with as_launched(machine, place, read_entry(place.host, launch.COMMAND, gateway)):
        servers = {each.name: each.server for each in imports}
        return probe(Config.model_validate({"servers": servers}), servers)


def start_failures(machine: Machine, step: Step, downloads: Downloads) -> dict[str, str]:
    """Why each of a plan's servers did not start. Those that move are indexed on the way."""
    if step.edit is None or not step.moving:
        return {}
    say(one_line(f"Starting the servers of {step.place}"), err=True)
    if step.edit.gateway:
        planned = parse_config(step.edit.config.after or b"", step.edit.config.path)
        planned = planned.for_host(step.edit.part) if step.edit.part else planned
        config = _narrowed(planned, (entry.name for entry in step.moving))
        with as_launched(machine, step.place, step.edit.gateway):
            probes = _masked(build_index(config, downloads), config)
    else:
        probes = probe_entries(machine, step.place, step.moving)
    return {name: _NEEDS_LOGIN if each.needs_login else each.error for name, each in probes.items() if each.error}


def _narrowed(config: Config, names: Iterable[str]) -> Config:
    return config.model_copy(update={"servers": {name: config.servers[name] for name in names}})


def _masked(probes: dict[str, Probe], config: Config) -> dict[str, Probe]:
    return {
        name: replace(each, error=each.error and masked_message(each.error, config.servers[name], os.environ))
        for name, each in probes.items()
    }
