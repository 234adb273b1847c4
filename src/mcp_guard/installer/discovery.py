"""The servers in each place, with the rules that the host has for them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from mcp_guard.core.model import GuardError
from mcp_guard.installer.entries import read_entry
from mcp_guard.installer.files import Files
from mcp_guard.installer.formats.lines import value_at
from mcp_guard.installer.model import Entry, Listing, Place, Rule
from mcp_guard.installer.places import Selection, find_places


def discover(files: Files, selection: Selection) -> list[Listing]:
    return [read_listing(files, place) for place in find_places(files, selection)]


def read_listing(files: Files, place: Place) -> Listing:
    try:
        servers = value_at(files.value(place.path), place.keys) or {}
    except GuardError as error:
        return Listing(place, error=str(error))
    if not isinstance(servers, dict):
        return Listing(place, error=f"{place.path}: `{'.'.join(place.keys)}` is not an object of servers")
    return Listing(place, tuple(entry_in(files, place, name, raw) for name, raw in servers.items()))


def entry_in(files: Files, place: Place, name: str, raw: object) -> Entry:
    """An entry, with the rules that it has or would have in a place."""
    entry = read_entry(place.host, name, raw)
    return replace(entry, rules=(*entry.rules, *_hosts_rules(files, place, entry), *_ambiguities(place, entry)))


def _hosts_rules(files: Files, place: Place, entry: Entry) -> Iterator[Rule]:
    """A file of rules that cannot be read might hold a denial, so it keeps the server where it is."""
    for each in (place, *place.twins):
        try:
            yield from each.host.rules(files, each, entry)
        except GuardError as error:
            yield Rule("bound", reason=f"its rules cannot be read: {error}")


def _ambiguities(place: Place, entry: Entry) -> Iterator[Rule]:
    for twin in place.twins:
        if twin.host.syntax.spellings(str(entry.raw)) != place.host.syntax.spellings(str(entry.raw)):
            yield Rule("bound", reason=f"{twin.host.title} uses this file too, and reads its variables differently")
