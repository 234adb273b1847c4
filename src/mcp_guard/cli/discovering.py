"""`discover`, `analyze` and `init`: what the hosts have. None of them changes a host's file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from mcp_guard.cli.columns import say_columns
from mcp_guard.cli.common import NoTerminalError, config_option, json_option, say, say_json, yes_option
from mcp_guard.cli.host_options import approves, selected_listings, server_options
from mcp_guard.config.load import load_config
from mcp_guard.core.model import GuardError, Json
from mcp_guard.core.terminal import one_line
from mcp_guard.installer.consent import Unapproved
from mcp_guard.installer.files import Files
from mcp_guard.installer.installing import make_folder, record_trust
from mcp_guard.installer.model import Entry, Machine, Place
from mcp_guard.installer.places import Selection
from mcp_guard.installer.recognising import gateway_mode, servers_behind
from mcp_guard.installer.showing import address, masked_server
from mcp_guard.installer.starter import starter, usual_path

NOTHING_FOUND = "No host's servers were found. Name a file with --file, or search a folder with --scan."
_TOOL_RULES = {"denied_tools": "deny", "allowed_tools": "only", "ask_tools": "ask"}


@click.command()
@server_options
@config_option
@json_option
def discover_command(selection: Selection, config_path: Path | None, as_json: bool) -> None:
    """List the hosts' files and their servers. Secrets are masked."""
    machine = Machine.current()
    found = {
        listing.place: {
            **listing.place.fields(),
            "error": listing.error,
            "servers": [
                _server(machine, listing.place, each) for each in listing.entries if selection.picks(each.name)
            ],
        }
        for listing in selected_listings(machine, selection)
    }
    if as_json:
        say_json({"files": list(found.values())})
        return
    for place, fields in found.items():
        say(one_line(str(place)))
        if fields["servers"]:
            rows = [["", server["name"], address(server["entry"]), _remarks(server)] for server in fields["servers"]]
            say_columns(rows, left=range(4), heading=False)
        else:
            say(f"  {fields['error'] or 'no servers'}")
    if not found:
        say(NOTHING_FOUND)


def _server(machine: Machine, place: Place, entry: Entry) -> Json:
    return {
        "name": entry.name,
        "enabled": entry.enabled,
        "entry": masked_server(entry.server, place.host.syntax.on(machine.platform), entry.raw),
        **{key: entry.tools(effect) if entry.has(effect) else None for key, effect in _TOOL_RULES.items()},
        "gateway": gateway_mode(entry),
        "serves": servers_behind(machine, place, entry),
        "remarks": [
            *filter(None, [entry.obstacle]),
            *dict.fromkeys(rule.reason for rule in entry.rules if rule.reason),
        ],
    }


def _remarks(server: Json) -> str:
    lists = {"serves": "serves", "denied_tools": "denies", "allowed_tools": "allows only", "ask_tools": "asks for"}
    remarks = [] if server["enabled"] else ["off"]
    remarks += (f"{verb} {', '.join(server[key])}" for key, verb in lists.items() if server[key])
    return "; ".join([*remarks, *server["remarks"]])


@click.command()
@server_options
@yes_option
@config_option
@json_option
def analyze_command(selection: Selection, yes: bool, config_path: Path | None, as_json: bool) -> None:
    """Show what tool definitions cost, now and behind the gateway.

    Starts each server once, and asks first about a project's that you have not approved. Calls no tool and writes
    nothing.
    """
    from mcp_guard.cli import costs

    machine, unanswered = Machine.current(), []

    def may_start(unapproved: Sequence[Unapproved]) -> bool:
        try:
            return approves(unapproved, yes=yes)
        except NoTerminalError as error:  # the user's own servers are still reported
            unanswered.append(error)
            return False

    config = load_config(config_path) if config_path else None
    listings = selected_listings(machine, selection, config.servers if config else ())
    reports = [costs.of_listing(machine, each, selection, may_start) for each in listings]
    reports += [costs.of_config(config, selection)] if config else []
    reports = [report for report in reports if report.servers or report.error]
    if as_json:
        say_json({"files": [report.fields() for report in reports]})
    else:
        for report in reports:
            report.show()
        say(costs.METHOD if reports else NOTHING_FOUND)
    if unanswered:
        raise unanswered[0]


@click.command()
@server_options
@yes_option
@config_option
@json_option
def init_command(selection: Selection, yes: bool, config_path: Path | None, as_json: bool) -> None:
    """Write a commented mcp-guard.yml from the hosts' servers.

    It goes in the working folder, or in the state folder if there are servers from files that are not committed.
    A file that exists is never overwritten.
    """
    machine = Machine.current()
    listings = selected_listings(machine, selection)
    named = config_path or machine.environment.get("MCP_GUARD_CONFIG")
    path = machine.absolute(named) if named else usual_path(machine, listings, selection)
    if os.path.lexists(path):
        raise GuardError(f"{path} exists, and was left alone. Name another file with --config.")
    draft = starter(Files(machine), listings, selection, path, partial(approves, yes=yes))
    content = draft.content()
    make_folder(machine, path)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
    record_trust(machine, path, content)
    left_out = draft.left_out + [(str(each.place.path), each.error) for each in listings if each.error]
    if as_json:
        reasons = [{"name": name, "reason": reason} for name, reason in left_out]
        say_json({"config": str(path), "servers": draft.servers, "left_out": reasons})
        return
    say(f"Wrote {path}, " + (f"with {', '.join(draft.servers)}." if draft.servers else "with no servers yet."))
    for name, reason in left_out:
        say(one_line(f"  {name} was left out: {reason}."))
