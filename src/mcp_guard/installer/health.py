"""What is wrong with the gateway's entries in the hosts' files, and how to put it right."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mcp_guard.config.model import Config, all_tools_of
from mcp_guard.config.parse import ConfigError, read_config
from mcp_guard.config.policy import Policy
from mcp_guard.config.servers import RESERVED, variable_name
from mcp_guard.guards.rules import allows_server
from mcp_guard.installer import skip_reasons
from mcp_guard.installer.consent import receipts_of
from mcp_guard.installer.known import OTHER
from mcp_guard.installer.launch import can_run
from mcp_guard.installer.model import Entry, Listing, Machine, Place
from mcp_guard.installer.recognising import config_in_use, filled, gateway_mode, named_config, part_of

_INSTALL = "Run `mcp-guard install`."
_REINSTALL = "Run `mcp-guard rollback`, then `mcp-guard install`."


@dataclass(frozen=True)
class Fault:
    problem: str
    fix: str


def entry_faults(machine: Machine, place: Place, entry: Entry) -> Iterator[Fault]:
    command = filled(machine, place, entry.argv[0])
    if not can_run(command, machine.environment.get("PATH")):
        fix = _INSTALL if Path(command).is_absolute() else f"Put `{command}` on the PATH of {place.host.title}."
        yield Fault(f"its command {command} is not found, or its Python is gone", fix)
    if (config := named_config(machine, place, entry)) and not config.is_file():
        yield Fault(f"its configuration {config} is missing", f"Restore that file, or: {_REINSTALL}")
    elif part := part_of(entry):
        with suppress(ConfigError):  # reported with the file
            if part not in read_config(path := config_in_use(machine, place, entry)).hosts:
                yield Fault(f"{path} has no `{part}` under `hosts`", f"Put `{part}: {{}}` there, or: {_REINSTALL}")
    if not entry.enabled:
        yield Fault(f"it is switched off{entry.why_off}", f"Switch it on in {place.host.title}.")
    elif entry.has("pending"):
        yield Fault("it awaits your approval", f"Start {place.host.title} in {place.project}, and approve it there.")


def outside_the_gateway(machine: Machine, listing: Listing, neighbours: Sequence[Listing]) -> Iterator[Fault]:
    """The servers that a host with a gateway has gained since the install, and that could move."""
    place, modes = listing.place, set(map(gateway_mode, listing.entries)) - {None}
    seen = {name for receipt in receipts_of(machine, place) for name in receipt.entries()[1]}
    names = [
        entry.name
        for entry in listing.entries
        if not (gateway_mode(entry) or entry.name in seen or entry.obstacle)
        and not skip_reasons.reason_not_to_start(entry, named=False)
        and not (
            skip_reasons.rule_in_the_way(place, entry, neighbours)
            if "start" in modes
            else skip_reasons.reason_not_to_wrap(place, entry)
        )
    ]
    if not (names and modes):
        return
    where = ["--file", str(place.path)] if place.project or place.host is OTHER else ["--host", place.host.name]
    command = shlex.join(["mcp-guard", "install", *where, *([] if "start" in modes else ["--wrap"])])
    yield Fault(f"it runs {', '.join(names)} outside the gateway", f"Run `{command}`.")


def unusable_servers(place: Place, entry: Entry, config: Config, names: Iterable[str]) -> Iterator[Fault]:
    """A list of allowed tools may leave a server out. Some hosts pass on only the variables that an entry names."""
    given = {*map(variable_name, entry.server.get("env", ())), "HOME", "PATH", "USER"}
    for name in names:
        if not all(allows_server(Policy(allow=layer.policy.allow), name) for layer in config.layers):
            yield Fault(
                f"`policy.allow` lets no tool of {name} run", f"Add `{all_tools_of(name)}` to it in {config.path}."
            )
        for variable in () if place.host.passes_environment else sorted(config.servers[name].variables() - given):
            how = place.host.syntax.reference.replace("NAME", variable) or "its value"
            fix = f"Set {variable} to {how} in the entry's `env`"
            if place.host.passes_by_name:
                fix = f"Add {variable} to the entry's `env_vars`"
            yield Fault(
                f"the entry does not pass on {variable}, which `{name}` uses", f"{fix}, and list it in {RESERVED}."
            )
