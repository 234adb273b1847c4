"""What the commands about hosts share: the options that pick files and servers, and asking about a project."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from mcp_guard.cli.common import agrees, has_terminal, say
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError
from mcp_guard.guards.names import revealed
from mcp_guard.installer.consent import Unapproved
from mcp_guard.installer.discovery import discover
from mcp_guard.installer.files import Files
from mcp_guard.installer.known import HOSTS
from mcp_guard.installer.model import Entry, Listing, Machine
from mcp_guard.installer.names import unknown
from mcp_guard.installer.places import Selection
from mcp_guard.installer.recognising import servers_behind
from mcp_guard.installer.showing import address, masked_server
from mcp_guard.installer.variables import ANY

_Command = Callable[..., None]

_PLACE_OPTIONS = (
    click.option(
        "--host",
        "hosts",
        multiple=True,
        type=click.Choice(list(HOSTS), case_sensitive=False),
        metavar="NAME",
        help=f"Only this host: {', '.join(HOSTS)}.",
    ),
    click.option("--file", "files", multiple=True, metavar="PATH[#key.path]", help="A host's file, wherever it is."),
    click.option(
        "--scan",
        "folders",
        multiple=True,
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="A folder to search for hosts' files.",
    ),
    click.option("--no-builtin", is_flag=True, help="Ignore the hosts' usual places."),
)
_only_option = click.option("--only", multiple=True, metavar="A,B", help="Only these servers.")


def place_options(command: _Command) -> _Command:
    """Gives the command a `selection`."""

    @wraps(command)
    def selecting(*, hosts: Any, files: Any, folders: Any, no_builtin: bool, only: Any = (), **others: Any) -> None:
        names = frozenset(name.strip() for each in only for name in each.split(",") if name.strip())
        command(selection=Selection(hosts, files, folders, not no_builtin, names), **others)

    decorated: _Command = selecting
    for option in reversed(_PLACE_OPTIONS):
        decorated = option(decorated)
    return decorated


def server_options(command: _Command) -> _Command:
    return _only_option(place_options(command))


def selected_listings(machine: Machine, selection: Selection, others: Iterable[str] = ()) -> list[Listing]:
    """Raises GuardError for a name under --only that is not in a host, behind its gateway, or among `others`."""
    listings = discover(Files(machine), selection)
    known = {name for listing in listings for entry in listing.entries for name in _names(machine, listing, entry)}
    for name in sorted(selection.only - known - set(others)):
        raise GuardError(unknown("server in a host named", name, [*sorted(known), *others]))
    return listings


def _names(machine: Machine, listing: Listing, entry: Entry) -> list[str]:
    return [entry.name, *servers_behind(machine, listing.place, entry)]


def approves(unapproved: Sequence[Unapproved], *, yes: bool) -> bool:
    """Raises NoTerminalError. A person who is asked sees every value, as one that looks like a secret can run code."""
    is_asked = has_terminal() and not yes
    for path, items in groupby(unapproved, key=lambda each: each.path):
        say(revealed(f"{path} has what you have not approved so far:"), err=True)
        for each in items:
            shown = each.definition if is_asked else masked_server(each.definition, ANY)
            say(revealed(f"  {each.name}: {shown.get('value') or address(shown)}"), err=True)
            for key in (key for key in shown if key not in ("value", "url", "command", "args")):
                say(revealed(f"    {key}: {jsontext.dumps(shown[key])}"), err=True)
    return not unapproved or agrees("Do you trust this to run on your machine?", yes=yes)


def say_indented(text: str, *, err: bool = False) -> None:
    """Further lines, such as a server's stderr, go deeper, so that none can pass for a line of the report."""
    say("  " + text.replace("\n", "\n      "), err=err)
