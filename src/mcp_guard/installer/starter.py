"""A first configuration, from the servers that the hosts have."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcp_guard.config.parse import FILE_NAME
from mcp_guard.installer import consent
from mcp_guard.installer import skip_reasons as staying
from mcp_guard.installer.configfile import ConfigFile
from mcp_guard.installer.files import Files
from mcp_guard.installer.importing import import_entry
from mcp_guard.installer.model import Entry, Listing, Machine, Place, UnmovableError
from mcp_guard.installer.names import numbered
from mcp_guard.installer.places import Selection
from mcp_guard.installer.recognising import gateway_mode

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

    def content(self) -> bytes:
        return (self.file.change().after or b"") + (b"" if self.servers else _EXAMPLE.encode())


def usual_path(machine: Machine, listings: Iterable[Listing], selection: Selection) -> Path:
    """In the working folder, unless there are private servers, which go only into the state folder."""
    are_shared = {listing.place.shared for listing in listings if _picked(listing, selection)}
    own = machine.state / FILE_NAME
    return own if False in are_shared and not (True in are_shared and own.exists()) else machine.folder / FILE_NAME


def starter(
    files: Files, listings: Iterable[Listing], selection: Selection, path: Path, approves: consent.Approver
) -> Starter:
    draft = Starter(ConfigFile(path, None))
    for listing in listings:
        place, picked = listing.place, _picked(listing, selection)
        reasons = {
            entry.name: staying.reason_not_to_start(entry, named=bool(selection.only))
            or staying.rule_in_the_way(place, entry, ())
            or staying.reason_not_to_copy(files, place, entry, path)
            for entry in picked
        }
        unapproved = consent.among_entries(files.machine, place, (each for each in picked if not reasons[each.name]))
        if not approves(unapproved):
            reasons |= {each.name: consent.DECLINED for each in unapproved}
        for entry in picked:
            try:
                if reason := reasons[entry.name]:
                    raise UnmovableError(reason)
                _add(draft, files.machine, place, entry, path)
            except UnmovableError as error:
                draft.left_out.append((entry.name, str(error)))
    return draft


def _picked(listing: Listing, selection: Selection) -> list[Entry]:
    return [entry for entry in listing.entries if selection.picks(entry.name) and not gateway_mode(entry)]


def _add(draft: Starter, machine: Machine, place: Place, entry: Entry, path: Path) -> None:
    """The same server in two hosts is one server. Another of the same name gets a number."""
    if place.project and entry.argv and machine.keeps_private(path):
        # The user's own file is used in every folder, where the same relative path would be another program.
        entry = replace(entry, server=entry.server | {"cwd": entry.server.get("cwd", ".")})
    for name in numbered(entry.name):
        imported = import_entry(machine, place, replace(entry, name=name), path)
        if name not in draft.servers or draft.file.has(imported):
            break
    draft.file.add(imported)
    if name not in draft.servers:
        draft.servers.append(name)
