"""`secret`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from mcp_guard.cli.columns import say_columns
from mcp_guard.cli.common import config_option, has_terminal, json_option, say, say_json
from mcp_guard.config.vault import Vault
from mcp_guard.core.model import GuardError
from mcp_guard.installer.inventory import Inventory
from mcp_guard.installer.model import Machine
from mcp_guard.installer.names import unknown

_LONGEST = 65536


@click.command("secret")
@click.argument("action", type=click.Choice(["set", "list", "remove"], case_sensitive=False))
@click.argument("name", required=False)
@click.argument("misplaced", nargs=-1, metavar="")
@config_option
@json_option
def secret_command(
    action: str, name: str | None, misplaced: tuple[str, ...], config_path: Path | None, as_json: bool
) -> None:
    """Keep a value in the system's keychain.

    A server's entry names it as ${secret:NAME}. `set` asks for the value, or reads it from a pipe.

    \b
    mcp-guard secret set wiki
    gh auth token | mcp-guard secret set github
    mcp-guard secret list
    """
    machine = Machine.current()
    vault = Vault(machine.state)
    if misplaced:
        raise click.UsageError("A value on the command line would stay in your shell's history. Leave it out.")
    if action == "list":
        _list(vault, Inventory.read(machine, config_path), as_json)
    elif not name:
        raise click.UsageError(f"Give a name: mcp-guard secret {action} NAME")
    elif action == "set":
        set_secret(vault, name)
    elif name in vault.places():
        vault.remove(name)
        say(f"Removed the secret {name}.")
    else:
        raise GuardError(unknown("secret", name, vault.places()))


def set_secret(vault: Vault, name: str) -> None:
    vault.check_name(name)
    typed = click.prompt(f"The value of {name}", hide_input=True, err=True) if has_terminal() else None
    value = (typed or sys.stdin.read(_LONGEST + 1)).removeprefix("\ufeff").strip("\r\n")
    if not value or len(value) > _LONGEST or "\0" in value:
        raise GuardError(f"A secret is text of 1 to {_LONGEST:,} characters. Nothing was stored.")
    has_been_told = "file" in vault.places().values()
    vault.set(name, value)
    is_in_a_file = vault.places()[name] == "file"
    if is_in_a_file and not has_been_told:
        say(f"There is no keychain here, so secrets are kept in {vault.path}, which only you can read.", err=True)
    say(f"Stored {name}{'' if is_in_a_file else ' in the keychain'}. An entry uses it as ${{secret:{name}}}.")


def _list(vault: Vault, inventory: Inventory, as_json: bool) -> None:
    users: dict[str, list[str]] = {name: [] for name in vault.places()}
    for found in inventory.servers:
        for name in sorted(found.server.secrets()):
            users.setdefault(name, []).append(found.name)
    places = vault.places()
    if as_json:
        say_json({"secrets": [{"name": name, "place": places.get(name), "servers": users[name]} for name in users]})
    elif users:
        rows = [(name, places.get(name, "not set"), ", ".join(users[name])) for name in users]
        say_columns([("Secret", "Kept in", "Used by"), *rows], left=range(3))
    else:
        say("There are no secrets.")
