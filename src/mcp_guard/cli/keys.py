"""`keys`."""

from __future__ import annotations

from datetime import datetime
from difflib import get_close_matches
from pathlib import Path

import click

from mcp_guard.cli.common import config_option, json_option, say, say_json
from mcp_guard.config.load import load_config
from mcp_guard.config.model import Config
from mcp_guard.config.state import state_folder
from mcp_guard.core.model import GuardError, User
from mcp_guard.identity.keys import new_key
from mcp_guard.storage.keys import KeyStore


@click.group("keys")
def keys_command() -> None:
    """Give each user of `serve` a key of their own.

    For example: mcp-guard keys add ann --group interns
    """


@keys_command.command("add")
@click.argument("name")
@click.option("--group", "groups", multiple=True, help="A group of the configuration, whose restrictions then apply.")
@config_option
@json_option
def add(name: str, groups: tuple[str, ...], config_path: Path | None, as_json: bool) -> None:
    """Make a key and print it. It cannot be shown again."""
    config = load_config(config_path)
    for group in set(groups) - config.groups.keys():
        raise GuardError(f"The configuration has no group {group}.{_suggestion(group, list(config.groups))}")
    key = new_key(_store(config), User(name, tuple(sorted(set(groups)))))
    if as_json:
        say_json({"name": name, "key": key})
    else:
        say(key)


@keys_command.command("list")
@config_option
@json_option
def list_keys(config_path: Path | None, as_json: bool) -> None:
    """Show who has a key."""
    keys = [
        {
            "name": user.name,
            "groups": user.groups,
            "created": datetime.fromtimestamp(created).astimezone().isoformat("T", "seconds"),
        }
        for user, created in _store(load_config(config_path)).all().values()
    ]
    if as_json:
        say_json(keys)
        return
    width = max((len(key["name"]) for key in keys), default=0)
    lines = (f"{key['name']:{width}}  {key['created'][:10]}  {', '.join(key['groups'])}".rstrip() for key in keys)
    say("\n".join(lines) or "Nobody has a key. `mcp-guard keys add NAME` makes one.")


@keys_command.command("revoke")
@click.argument("name")
@config_option
def revoke(name: str, config_path: Path | None) -> None:
    """Withdraw a key. Running gateways end its sessions and streams within a second or two."""
    store = _store(load_config(config_path))
    if not store.remove(name):
        raise GuardError(f"{name} has no key.{_suggestion(name, [each.user.name for each in store.all().values()])}")
    say(f"The key of {name} is revoked.")


def _store(config: Config) -> KeyStore:
    return KeyStore(state_folder(), config.store.url)


def _suggestion(name: str, names: list[str]) -> str:
    return "".join(f" Did you mean {near}?" for near in get_close_matches(name, names, n=1))
