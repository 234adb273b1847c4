"""The servers in each place, with the rules that the host has for them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from mcp_guard.core.model import GuardError
from mcp_guard.hosts.entries import read_entry
from mcp_guard.hosts.files import Files
from mcp_guard.hosts.formats.lines import value_at
from mcp_guard.hosts.model import Listing, Place, Rule
from mcp_guard.hosts.places import Selection, find_places


def discover(files: Files, selection: Selection) -> list[Listing]:
    return [read_listing(files, place) for place in find_places(files, selection)]


def read_listing(files: Files, place: Place) -> Listing:
    try:
        servers = value_at(files.value(place.path), place.keys) or {}
    except GuardError as error:
        return Listing(place, error=str(error))
    if not isinstance(servers, dict):
        return Listing(place, error=f"{place.path}: `{'.'.join(place.keys)}` is not an object of servers")
    entries = (
        read_entry(place.host, name, raw, [*rules_for(files, place, name), *_ambiguities(place, raw)])
        for name, raw in servers.items()
    )
    return Listing(place, tuple(entries))


def rules_for(files: Files, place: Place, name: str) -> list[Rule]:
    """A file of rules that cannot be read might hold a denial, so it keeps the server where it is."""
    try:
        return [rule for each in (place, *place.twins) for rule in each.host.rules(files, each, name)]
    except GuardError as error:
        return [Rule("bound", reason=f"its rules cannot be read: {error}")]


def _ambiguities(place: Place, raw: Any) -> Iterator[Rule]:
    for twin in place.twins:
        if twin.host.syntax.spellings(str(raw)) != place.host.syntax.spellings(str(raw)):
            yield Rule("bound", reason=f"{twin.host.title} uses this file too, and reads its variables differently")
