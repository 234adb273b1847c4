"""What a project's files would run that the user has not approved. None of it starts or moves unasked."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mcp_guard.config.model import Config
from mcp_guard.config.parse import ConfigError, read_config
from mcp_guard.config.trust import reach
from mcp_guard.core.model import GuardError, Json
from mcp_guard.installer.entries import read_entry
from mcp_guard.installer.model import Entry, Machine, Place
from mcp_guard.installer.receipts import Receipt, load_receipts
from mcp_guard.installer.recognising import config_in_use, gateway_mode, is_chosen

DECLINED = "you have not approved it"


@dataclass(frozen=True)
class Unapproved:
    path: Path
    name: str
    definition: Json
    """A server, under the gateway's keys, or the `value` of a setting that loads code or sends data away."""


Approver = Callable[[Sequence[Unapproved]], bool]
"""Shows them to the user, and asks. True if there are none."""


def among_entries(machine: Machine, place: Place, entries: Iterable[Entry]) -> list[Unapproved]:
    """An approval is in the host's own record. An entry that the user's `install` wrote needs none."""
    return [
        Unapproved(place.path, entry.name, entry.server)
        for entry in entries
        if place.needs_approval and not entry.has("approved") and not _is_installed(machine, place, entry)
    ]


def behind_gateway(machine: Machine, place: Place, entry: Entry) -> list[Unapproved]:
    """Of a gateway's entry, the variables are used and the configuration is run, but not the command itself."""
    path = config_in_use(machine, place, entry)
    # The user's own entry may name its configuration by a path that leads into whichever project is open.
    follows_the_folder = path != config_in_use(replace(machine, folder=machine.state), place, entry)
    if not follows_the_folder and (entry.has("approved") or not place.needs_approval):
        return []
    found = among_entries(machine, place, [entry] if entry.server.get("env") or gateway_mode(entry) == "wrap" else [])
    with suppress(ConfigError):  # then nothing of it runs
        config = read_config(path)
        installed = [each.config_change.after for each in receipts_of(machine, place) if each.config == path]
        if not is_chosen(machine, path) and config.origin.source not in installed:
            found += in_config(path, config)
    return found


def in_config(path: Path, config: Config) -> list[Unapproved]:
    settings = reach(config)
    servers = [Unapproved(path, name, server) for name, server in settings.pop("servers").items()]
    return servers + [Unapproved(path, key, {"value": value}) for key, value in settings.items() if value]


def _is_installed(machine: Machine, place: Place, entry: Entry) -> bool:
    for receipt in receipts_of(machine, place) if gateway_mode(entry) else ():
        before, after = receipt.entries()
        written = after.get(entry.name)
        if written != before.get(entry.name) and read_entry(place.host, entry.name, written).server == entry.server:
            return True
    return False


def receipts_of(machine: Machine, place: Place) -> list[Receipt]:
    try:
        return [each for each in load_receipts(machine.state) if each.place == place]
    except GuardError:
        return []
