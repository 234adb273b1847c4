"""What is wrong with the gateway's entries in the hosts' files, and how to put it right."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mcp_guard.config.model import Config
from mcp_guard.config.servers import RESERVED, variable_name
from mcp_guard.installer.model import Entry, Machine, Place
from mcp_guard.installer.recognising import filled, named_config

_REINSTALL = "Run `mcp-guard rollback`, then `mcp-guard install`."


@dataclass(frozen=True)
class Fault:
    problem: str
    fix: str


def entry_faults(machine: Machine, place: Place, entry: Entry) -> Iterator[Fault]:
    command = filled(machine, place, entry.argv[0])
    if not shutil.which(command, path=machine.environment.get("PATH")):
        fix = _REINSTALL if Path(command).is_absolute() else f"Put `{command}` on the PATH of {place.host.title}."
        yield Fault(f"its command {command} is not found", fix)
    if (config := named_config(machine, place, entry)) and not config.is_file():
        yield Fault(f"its configuration {config} is missing", f"Restore that file, or: {_REINSTALL}")
    if not entry.enabled:
        yield Fault(f"it is switched off{entry.why_off}", f"Switch it on in {place.host.title}.")
    elif entry.has("pending"):
        yield Fault("it awaits your approval", f"Start {place.host.title} in {place.project}, and approve it there.")


def unpassed_variables(place: Place, entry: Entry, config: Config) -> Iterator[Fault]:
    """Some hosts give a server only the variables that its entry names."""
    if place.host.passes_environment:
        return
    given = {*map(variable_name, entry.server.get("env", ())), "HOME", "PATH", "USER"}
    for name, server in config.enabled_servers.items():
        for variable in sorted(server.variables() - given):
            how = place.host.syntax.reference.replace("NAME", variable) or "its value"
            fix = f"Set {variable} to {how} in the entry's `env`"
            if place.host.passes_by_name:
                fix = f"Add {variable} to the entry's `env_vars`"
            yield Fault(f"it does not pass on {variable}, which `{name}` uses", f"{fix}, and list it in {RESERVED}.")
