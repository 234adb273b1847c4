"""`rollback` and `uninstall`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from mcp_guard.cli.common import agrees, config_option, json_option, say, say_json, yes_option
from mcp_guard.cli.host_options import selected_listings, server_options
from mcp_guard.config.parse import read_config
from mcp_guard.config.state import edit_lock
from mcp_guard.config.vault import Vault
from mcp_guard.core.model import GuardError, Json
from mcp_guard.core.terminal import one_line
from mcp_guard.installer.inventory import servers_in
from mcp_guard.installer.model import Machine
from mcp_guard.installer.names import unknown
from mcp_guard.installer.places import Selection
from mcp_guard.installer.receipts import Receipt, load_receipts
from mcp_guard.installer.recognising import gateways_in
from mcp_guard.installer.rollback import Undo, installed_servers, roll_back, selected_receipts, take_back


@click.command()
@server_options
@yes_option
@config_option
@json_option
def rollback_command(selection: Selection, yes: bool, config_path: Path | None, as_json: bool) -> None:
    """Give hosts their servers back as they were before the install.

    Undoes every install, or those that the options pick. A file that has not changed since is restored byte for byte.
    In one that has, only the installed entries are undone.

    \b
    mcp-guard rollback --host cursor
    mcp-guard rollback --only wiki
    """
    machine = Machine.current()
    if selection.only:
        _take_back(machine, selection, config_path, yes=yes, as_json=as_json)
    else:
        _undo(machine, selection, config_path, yes=yes, as_json=as_json, keep_edits=False)


@click.command()
@yes_option
@config_option
@json_option
def uninstall_command(yes: bool, config_path: Path | None, as_json: bool) -> None:
    """Take the gateway out of every host, and keep your later edits.

    Unlike after `rollback`, a server that you have removed or disabled stays out of its host.

    \b
    mcp-guard uninstall
    """
    machine = Machine.current()
    _undo(machine, Selection(), config_path, yes=yes, as_json=as_json, keep_edits=True)
    if as_json or config_path:
        return
    if secrets := Vault(machine.state).places():
        say(f"These secrets stay until `mcp-guard secret remove NAME`: {', '.join(secrets)}.")
    if machine.state.exists():
        say(f"Stored results, logins and backups stay in {machine.state} until you delete it.")


def _undo(
    machine: Machine, selection: Selection, config_path: Path | None, *, yes: bool, as_json: bool, keep_edits: bool
) -> None:
    undos = []
    if shown := selected_receipts(machine, load_receipts(machine.state), selection, config_path):
        _ask("Take the gateway out of these files?", shown, yes=yes)
        with edit_lock(machine.state):
            places = {each.place for each in shown}
            receipts = [each for each in load_receipts(machine.state) if each.place in places]
            undos = roll_back(machine, receipts, keep_edits=keep_edits)
    if as_json:
        say_json({"files": [_undo_fields(undo) for undo in undos]})
    else:
        for undo in undos:
            _show_undo(undo)
        say("Restart the hosts." if any(undo.change for undo in undos) else "" if undos else "Nothing to roll back.")
        _show_unrecorded(machine, selection)
    if any(undo.error for undo in undos):
        sys.exit(1)


def _take_back(machine: Machine, selection: Selection, config_path: Path | None, *, yes: bool, as_json: bool) -> None:
    installed = installed_servers(selected_receipts(machine, load_receipts(machine.state), selection, config_path))
    for name in sorted(selection.only - {name for _, name in installed}):
        raise GuardError(unknown("server from a host named", name, (name for _, name in installed)))
    picked = [(name, receipt) for (_, name), receipt in installed.items() if selection.picks(name)]
    _ask(f"Give {', '.join(sorted(selection.only))} back to these files?", (each for _, each in picked), yes=yes)
    with edit_lock(machine.state):
        for name, receipt in picked:
            take_back(machine, receipt, name)
            if not as_json:
                say(one_line(f"{receipt.place} has {name} back. Restart the host."))
    if as_json:
        say_json({"files": [receipt.place.fields() | {"server": name} for name, receipt in picked]})


def _ask(question: str, receipts: Iterable[Receipt], *, yes: bool) -> None:
    if not yes:
        for path in dict.fromkeys(receipt.place.path for receipt in receipts):
            say(one_line(str(path)), err=True)
        say("Their servers return as they were. No rule that you have set for the gateway will cover them.", err=True)
    if not agrees(question, yes=yes):
        raise click.Abort


def _undo_fields(undo: Undo) -> Json:
    outcome = "refused" if undo.error else "restored" if undo.exact else "undone" if undo.change else "gone"
    return {
        "file": str(undo.path),
        "outcome": outcome,
        "error": undo.error,
        "backup": None if outcome == "restored" else str(undo.backup),
        "notes": undo.notes,
        "kept_configs": [str(path) for path in undo.kept_configs],
    }


def _show_undo(undo: Undo) -> None:
    fields = _undo_fields(undo)
    messages = {
        "refused": f"Error: {undo.error}",
        "restored": f"{undo.path} is as it was before the install.",
        "undone": f"{undo.path} has its servers back. What else had changed since the install was kept.",
        "gone": f"{undo.path} is gone or empty. The file as it was before the install is {fields['backup']}",
    }
    say(one_line(messages[fields["outcome"]]), err=bool(undo.error))
    for path in undo.kept_configs:
        say(one_line(f"  {path} was kept, as it was edited or is in use. Its policy no longer covers these servers."))
        with suppress(GuardError):
            if names := dict.fromkeys(each.name for each in servers_in(read_config(path))):
                say(one_line(f"  It holds {', '.join(names)}. What you added or changed there is not in the host."))
    for note in undo.notes:
        say(one_line(f"  {note}"))


def _show_unrecorded(machine: Machine, selection: Selection) -> None:
    """A teammate's install, an entry written by hand, or one in a project that has moved."""
    recorded = {receipt.place for receipt in load_receipts(machine.state)}
    with suppress(GuardError):  # a file that was named may be gone
        for place, entry in gateways_in(selected_listings(machine, selection)):
            if place not in recorded:
                say(one_line(f"{place} still has `{entry.name}`, which no install here recorded. Take it out by hand."))
