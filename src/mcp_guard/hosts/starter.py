"""A first configuration, from the servers that the hosts have."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcp_guard.hosts import staying
from mcp_guard.hosts.configfile import ConfigFile
from mcp_guard.hosts.importing import import_entry
from mcp_guard.hosts.model import Entry, Listing, Machine, Place, UnmovableError
from mcp_guard.hosts.names import numbered
from mcp_guard.hosts.places import Selection
from mcp_guard.hosts.recognising import gateway_mode

_EXAMPLE = """\
# servers:
#   files:
#     command: npx
#     args: [-y, "@modelcontextprotocol/server-filesystem", .]
#   wiki:
#     url: https://wiki.example.com/mcp
#     headers: {Authorization: "Bearer ${WIKI_TOKEN}"}
"""


@dataclass
class Starter:
    file: ConfigFile
    servers: list[str] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)
    secrets: dict[str, str | None] = field(default_factory=dict)
    """By the variables that stand for them, as they are not copied to a file that may be committed."""

    def content(self) -> bytes:
        return self.file.content() + (b"" if self.servers else _EXAMPLE.encode())


def starter(machine: Machine, listings: Iterable[Listing], selection: Selection, path: Path) -> Starter:
    draft = Starter(ConfigFile.new(path, "The configuration of mcp-guard."))
    for listing in listings:
        for entry in listing.entries:
            if selection.picks(entry.name) and not gateway_mode(entry):
                try:
                    _add(draft, machine, listing.place, entry, path, named=bool(selection.only))
                except UnmovableError as reason:
                    draft.left_out.append((entry.name, str(reason)))
    return draft


def _add(draft: Starter, machine: Machine, place: Place, entry: Entry, path: Path, *, named: bool) -> None:
    """The same server in two hosts is one server. Another of the same name gets a number."""
    if reason := staying.reason_not_to_start(entry, named=named) or staying.rule_in_the_way(place, entry, ()):
        raise UnmovableError(reason)
    for name in numbered(entry.name):
        taken = () if name in draft.servers else draft.secrets
        imported = import_entry(machine, place, replace(entry, name=name), path, taken)
        secrets = {variable.name: variable.in_host for variable in imported.variables if variable.is_secret}
        if name not in draft.servers or (draft.file.has(imported) and secrets.items() <= draft.secrets.items()):
            break
    draft.file.add(imported)
    if name not in draft.servers:
        draft.servers.append(name)
        draft.secrets |= secrets
