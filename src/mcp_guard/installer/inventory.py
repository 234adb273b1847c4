"""The configurations that the user's gateways run with, and the servers in them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mcp_guard.config.load import in_force, own_file, read_chosen
from mcp_guard.config.model import Config
from mcp_guard.config.parse import read_config
from mcp_guard.config.servers import Server
from mcp_guard.core.model import GuardError
from mcp_guard.installer.model import Machine
from mcp_guard.installer.names import unknown
from mcp_guard.installer.receipts import installed_configs
from mcp_guard.installer.recognising import is_chosen
from mcp_guard.upstreams.spec import ServerSpec


@dataclass(frozen=True)
class Configured:
    """One server's entry in one file."""

    name: str
    file: Config
    """As it is written."""
    part: str | None = None
    """The host in whose part it stands, if not at the top level."""

    @property
    def path(self) -> Path:
        assert self.file.path
        return self.file.path

    @property
    def server(self) -> Server:
        return (self.file.hosts[self.part] if self.part else self.file).servers[self.name]

    @property
    def hosts(self) -> list[str]:
        """The parts that see it."""
        return [self.part] if self.part else list(filter(self.server.is_for, filter(self.could_serve, self.file.hosts)))

    def could_serve(self, host: str) -> bool:
        """A host's own server hides the top level's of that name."""
        own = self.file.hosts.get(host)
        return own is not None and self.part == (host if self.name in own.servers else None)

    @property
    def spec(self) -> ServerSpec:
        return ServerSpec.of(self.name, in_force(self.file, self.part), os.environ)


@dataclass
class Inventory:
    files: list[Config] = field(default_factory=list)
    """The one in force comes first."""
    errors: list[str] = field(default_factory=list)
    ignored: Path | None = None

    @classmethod
    def read(cls, machine: Machine, given: Path | None) -> Inventory:
        """Only the file that is named, if one is. None that is not trusted is among them."""
        inventory, others = cls(), []
        try:
            inventory.files.append(chosen := read_chosen(given))
            inventory.ignored = chosen.origin.ignored
        except GuardError as error:
            inventory.errors.append(str(error))
        if not (given or machine.environment.get("MCP_GUARD_CONFIG")):
            others = [own_file(), *installed_configs(machine.state)]
        for path in dict.fromkeys(others):
            if os.path.isfile(path) and is_chosen(machine, path) and all(each.path != path for each in inventory.files):  # noqa: PTH113
                try:
                    inventory.files.append(read_config(path))
                except GuardError as error:
                    inventory.errors.append(str(error))
        inventory.errors = list(dict.fromkeys(inventory.errors))
        return inventory

    @property
    def servers(self) -> list[Configured]:
        return [each for file in self.files for each in servers_in(file)]

    def named(self, name: str) -> list[Configured]:
        """Raises GuardError."""
        if found := [each for each in self.servers if each.name == name]:
            return found
        raise GuardError(self.errors[0] if self.errors else unknown("server", name, (s.name for s in self.servers)))


def servers_in(file: Config) -> Iterable[Configured]:
    yield from (Configured(name, file) for name in file.servers)
    yield from (Configured(name, file, host) for host, own in file.hosts.items() for name in own.servers)
