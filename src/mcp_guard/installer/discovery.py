"""The servers in each place, with the rules that the host has for them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from mcp_guard.core.model import GuardError
from mcp_guard.installer.entries import read_entry
from mcp_guard.installer.files import Files
from mcp_guard.installer.formats.lines import value_at
from mcp_guard.installer.model import Entry, Listing, Place, Rule
from mcp_guard.installer.places import Selection, find_places, is_shared
from mcp_guard.installer.receipts import load_receipts
from mcp_guard.installer.recognising import config_in_use, gateway_mode, gateways_in


def discover(files: Files, selection: Selection) -> list[Listing]:
    return [read_listing(files, place) for place in find_places(files, selection)]


def installed_elsewhere(files: Files, known: Iterable[Listing]) -> list[Listing]:
    """The other places that `install` has changed: in other projects, and in files that were named to it."""
    try:
        places = dict.fromkeys(receipt.place for receipt in load_receipts(files.machine.state))
    except GuardError:
        return []  # `rollback` reports it, and no host depends on it
    listed = {listing.place for listing in known}
    others = (replace(place, shared=is_shared(files, place)) for place in places if place not in listed)
    return [read_listing(files, place) for place in others]


def every_listing(files: Files) -> list[Listing]:
    usual = discover(files, Selection())
    return usual + installed_elsewhere(files, usual)


def gateways_using(files: Files, config: Path) -> list[tuple[Place, Entry]]:
    """The entries that serve a configuration's servers."""
    serving = (each for each in gateways_in(every_listing(files)) if gateway_mode(each[1]) == "start")
    return [each for each in serving if config_in_use(files.machine, *each).resolve() == config.resolve()]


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
