"""`discover`, `analyze` and `init`: what the hosts have. None of them changes a host's file."""

from __future__ import annotations

import os
from pathlib import Path

import click

from mcp_guard.cli.columns import say_columns
from mcp_guard.cli.common import config_option, json_option, say, say_json
from mcp_guard.cli.host_options import selected_listings, server_options
from mcp_guard.config.load import FILE_NAME, load_config
from mcp_guard.core.model import GuardError, Json
from mcp_guard.core.terminal import one_line
from mcp_guard.hosts.model import Entry, Machine, Place
from mcp_guard.hosts.places import Selection
from mcp_guard.hosts.recognising import gateway_mode, servers_behind
from mcp_guard.hosts.showing import address, masked_server
from mcp_guard.hosts.starter import starter
from mcp_guard.state import private_folder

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
        "entry": masked_server(entry, place.host.syntax.on(machine.platform)),
        **{key: entry.tools(effect) if entry.has(effect) else None for key, effect in _TOOL_RULES.items()},
        "gateway": gateway_mode(entry),
        "serves": servers_behind(machine, place, entry),
        "remarks": [*filter(None, [entry.obstacle]), *(rule.reason for rule in entry.rules if rule.effect == "bound")],
    }


def _remarks(server: Json) -> str:
    lists = {"serves": "serves", "denied_tools": "denies", "allowed_tools": "allows only", "ask_tools": "asks for"}
    remarks = [] if server["enabled"] else ["off"]
    remarks += (f"{verb} {', '.join(server[key])}" for key, verb in lists.items() if server[key])
    return "; ".join([*remarks, *server["remarks"]])


@click.command()
@server_options
@config_option
@json_option
def analyze_command(selection: Selection, config_path: Path | None, as_json: bool) -> None:
    """Show what the servers' tool definitions cost, now and behind the gateway.

    Starts each server once. Calls no tool and writes nothing.
    """
    from mcp_guard.cli import costs

    machine = Machine.current()
    config = load_config(config_path) if config_path else None
    listings = selected_listings(machine, selection, config.servers if config else ())
    reports = [costs.of_listing(machine, each, selection) for each in listings]
    reports += [costs.of_config(config, selection)] if config else []
    reports = [report for report in reports if report.servers or report.error]
    if as_json:
        say_json({"files": [report.fields() for report in reports]})
        return
    for report in reports:
        report.show()
    say(costs.METHOD if reports else NOTHING_FOUND)


@click.command()
@server_options
@config_option
@json_option
def init_command(selection: Selection, config_path: Path | None, as_json: bool) -> None:
    """Write a commented mcp-guard.yml from the hosts' servers.

    It goes in the working folder unless --config names another path. A file that exists is never overwritten.
    """
    machine = Machine.current()
    path = machine.absolute(config_path or machine.environment.get("MCP_GUARD_CONFIG") or FILE_NAME)
    if os.path.lexists(path):
        raise GuardError(f"{path} exists, and was left alone. Name another file with --config.")
    listings = selected_listings(machine, selection)
    draft = starter(machine, listings, selection, path)
    if path.is_relative_to(machine.state):
        private_folder(machine.state)
    path.parent.mkdir(parents=True, exist_ok=True)
    content = draft.content()
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
    left_out = draft.left_out + [(str(each.place.path), each.error) for each in listings if each.error]
    if as_json:
        reasons = [{"name": name, "reason": reason} for name, reason in left_out]
        say_json({"config": str(path), "servers": draft.servers, "left_out": reasons, "variables": list(draft.secrets)})
        return
    say(f"Wrote {path}, " + (f"with {', '.join(draft.servers)}." if draft.servers else "with no servers yet."))
    for name, reason in left_out:
        say(one_line(f"  {name} was left out: {reason}."))
    if draft.secrets:
        say(f"Secrets were not copied. Set these variables to them: {', '.join(draft.secrets)}")
