"""Telling which of a host's entries run the gateway, and with what configuration and variables."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from mcp_guard.config.load import in_force
from mcp_guard.config.model import Config
from mcp_guard.config.parse import FILE_NAME, ConfigError, read_config
from mcp_guard.config.trust import is_trusted
from mcp_guard.core.model import GuardError
from mcp_guard.installer.model import Entry, Listing, Machine, Place, UnmovableError
from mcp_guard.installer.variables import WORKSPACE, Spelled, fill

_IS_COMMAND = re.compile(r"(?:^|[/\\])mcp[-_]guard(?:\.exe|[@=\[][^/\\]*)?$", re.IGNORECASE)


def gateway_mode(entry: Entry) -> str | None:
    """`start` or `wrap`, if the entry runs the gateway."""
    return entry.argv[len(command)] if (command := gateway_command(entry)) else None


def gateway_command(entry: Entry) -> list[str]:
    """The words with which an entry runs mcp-guard, if it does."""
    for at, (command, mode) in enumerate(pairwise(entry.argv), 1):
        if mode in ("start", "wrap") and _IS_COMMAND.search(command):
            return entry.argv[:at]
    return []


def gateways_in(listings: Iterable[Listing]) -> list[tuple[Place, Entry]]:
    return [(listing.place, entry) for listing in listings for entry in listing.entries if gateway_mode(entry)]


def named_config(machine: Machine, place: Place, entry: Entry) -> Path | None:
    """The configuration that a gateway's entry asks for."""
    given = _option(entry, "--config") or entry.server.get("env", {}).get("MCP_GUARD_CONFIG")
    if not given:
        return None
    return (place.project or machine.folder) / os.path.expanduser(filled(machine, place, given))  # noqa: PTH111 - never raises


def part_of(entry: Entry) -> str | None:
    """The name under `hosts` that a gateway's entry asks for."""
    return _option(entry, "--host")


def _option(entry: Entry, name: str) -> str | None:
    own = entry.argv[: entry.argv.index("--")] if "--" in entry.argv else entry.argv
    words = [word for argument in own for word in (argument.split("=", 1) if f"{name}=" in argument else [argument])]
    return dict(pairwise(words)).get(name)


def config_in_use(machine: Machine, place: Place, entry: Entry) -> Path:
    """The configuration that a gateway's entry would load."""
    beside = place.project / FILE_NAME if place.project else None
    found = beside if beside and is_chosen(machine, beside) else machine.state / FILE_NAME
    return named_config(machine, place, entry) or found


def is_chosen(machine: Machine, config: Path) -> bool:
    """Whether a configuration is in the state folder, or trusted as it is now."""
    with suppress(ConfigError):
        return machine.keeps_private(config.parent) or is_trusted(read_config(config))
    return False


def servers_behind(machine: Machine, place: Place, entry: Entry) -> list[str]:
    """The servers that an entry serves, if it is the gateway's and its configuration can be read."""
    try:
        return list(config_behind(machine, place, entry).servers) if gateway_mode(entry) == "start" else []
    except GuardError:
        return []


def config_behind(machine: Machine, place: Place, entry: Entry) -> Config:
    """What a gateway's entry would run with. Raises GuardError."""
    return in_force(read_config(config_in_use(machine, place, entry)), part_of(entry))


def filled(machine: Machine, place: Place, text: str) -> str:
    """A text as the host would expand it in this environment, as far as that can be known."""
    values = {"HOME": str(machine.home), **machine.environment, WORKSPACE: str(place.project or machine.folder)}
    try:
        return fill(text, place.host.syntax.on(machine.platform), values)
    except UnmovableError:
        return text


def environment_of(machine: Machine, place: Place, entry: Entry) -> dict[str, str]:
    """What an entry adds to the gateway's environment. A variable that it passes on is left out while it is unset."""
    given = {name: text for name, text in entry.server.get("env", {}).items() if not isinstance(text, Spelled | None)}
    return {name: value for name, text in given.items() if (value := filled(machine, place, text))}


def unwrapped(entry: Entry) -> Entry:
    """The server behind a `wrap` entry. Any other entry is returned as it is."""
    if gateway_mode(entry) != "wrap" or "--" not in entry.argv[:-1]:
        return entry
    command, *args = entry.argv[entry.argv.index("--") + 1 :]
    return replace(entry, server={**entry.server, "command": command, "args": args})
