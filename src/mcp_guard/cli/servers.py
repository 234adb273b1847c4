"""`add`, `list`, `enable`, `disable` and `remove`. Running gateways pick their edits up."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from mcp_guard.cli.columns import say_columns
from mcp_guard.cli.common import agrees, config_option, has_terminal, json_option, say, say_json, yes_option
from mcp_guard.cli.host_options import approves
from mcp_guard.cli.probing import probe
from mcp_guard.cli.secret import set_secret
from mcp_guard.config.load import find_config, in_force, own_file, read_chosen
from mcp_guard.config.parse import parse_config
from mcp_guard.config.servers import EVERY_HOST, Server
from mcp_guard.config.state import edit_lock
from mcp_guard.config.vault import Vault
from mcp_guard.core.amounts import counted
from mcp_guard.core.model import GuardError, Json
from mcp_guard.core.terminal import one_line
from mcp_guard.gateway.surface import split_tool_ref
from mcp_guard.installer import health
from mcp_guard.installer.configfile import ConfigFile
from mcp_guard.installer.consent import Unapproved
from mcp_guard.installer.discovery import gateways_using
from mcp_guard.installer.files import Files, read
from mcp_guard.installer.importing import Import
from mcp_guard.installer.installing import make_folder, rewrite_config
from mcp_guard.installer.inventory import Configured, Inventory
from mcp_guard.installer.model import Machine, UnmovableError
from mcp_guard.installer.names import unknown
from mcp_guard.installer.pasted import checked, pasted_servers
from mcp_guard.installer.recognising import config_behind, environment_of, part_of
from mcp_guard.installer.showing import address, masked_server
from mcp_guard.installer.variables import ANY

_hosts_option = click.option(
    "--host", "hosts", multiple=True, metavar="NAME", help="Only for this host, as `list` names it. May be repeated."
)


@click.command("add")
@click.argument("name", required=False)
@click.argument("command", nargs=-1)
@click.option("--url", help="The address of a remote server.")
@click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="A variable for the command. May be repeated.")
@click.option("-H", "--header", multiple=True, metavar="'NAME: VALUE'", help="A header to send. May be repeated.")
@_hosts_option
@click.option("--no-check", is_flag=True, help="Add it without starting it.")
@yes_option
@config_option
def add_command(
    name: str | None,
    command: tuple[str, ...],
    url: str | None,
    env: tuple[str, ...],
    header: tuple[str, ...],
    hosts: tuple[str, ...],
    no_check: bool,
    yes: bool,
    config_path: Path | None,
) -> None:
    """Add a server, or those of a pasted `mcpServers` block.

    It is started once, and added only if it answers or asks for a login.

    \b
    mcp-guard add files -- npx -y @modelcontextprotocol/server-filesystem ~/notes
    mcp-guard add wiki --url https://example.com/mcp -H 'Authorization: Bearer ${secret:wiki}'
    mcp-guard add - < block.json
    """
    machine = Machine.current()
    path = find_config(config_path) or own_file()
    if path.exists():  # one that is not trusted is passed over
        path = read_chosen(config_path).path or own_file()
    given = _given_servers(name, command, url, {"env": _pairs(env, "="), "headers": _pairs(header, ":")})
    servers = {name: _located(machine, path, entry) for name, entry in given.items()}
    if not machine.keeps_private(path) and any(masked_server(each, ANY) != each for each in servers.values()):
        question = f"This may hold a secret, and {path} may be committed. ${{secret:NAME}} would keep it out. Write it?"
        if not agrees(question, yes=yes):
            raise click.Abort
    _add(planned := ConfigFile(path, read(path)), servers, hosts)
    outcomes = dict.fromkeys(servers, ".") if no_check else _tried(machine, planned, list(servers))
    with _editing(machine, path) as file:
        _add(file, servers, hosts)
    for each, outcome in outcomes.items():
        say(one_line(f"Added {each} to {path}{outcome}"))
        _tell_who_sees(machine, path, each)


def _given_servers(name: str | None, command: Sequence[str], url: str | None, more: Json) -> dict[str, Json]:
    words = [name, *command] if name else ["-"] * (not url)
    if not url and len(words) <= 2 and (block := _block(words[-1], is_alone=len(words) == 1)) is not None:
        servers = pasted_servers(block, words[0] if len(words) == 2 else None)
        return checked({key: own | {k: own.get(k, {}) | v for k, v in more.items()} for key, own in servers.items()})
    if not (name and name.strip() and bool(command) != bool(url)):
        raise click.UsageError("Give a name, and either a command after -- or an address with --url.")
    if more["env" if url else "headers"]:
        raise click.UsageError("--env goes with a command, and --header with --url.")
    if command and command[0].startswith(("http://", "https://")):
        raise click.UsageError("Give an address with --url.")
    return checked({name: more | ({"url": url} if url else {"command": command[0], "args": command[1:]})})


def _block(word: str, *, is_alone: bool) -> str | None:
    if word == "-":
        if has_terminal():
            say(f"Paste the block, then press {'Ctrl-Z and Enter' if os.name == 'nt' else 'Ctrl-D'}.", err=True)
        return sys.stdin.read()
    if is_alone and word.lower().endswith((".json", ".jsonc")):
        return Path(word).read_text("utf-8", "replace")
    return word if word.lstrip().startswith(("{", '"', "```")) else None


def _pairs(given: Sequence[str], sign: str) -> dict[str, str]:
    if not all(name.strip() and found for name, found, _ in (each.partition(sign) for each in given)):
        raise click.UsageError(f"Give each {'--env as NAME=VALUE' if sign == '=' else '--header as NAME: VALUE'}.")
    return {name.strip(): value.lstrip() for name, _, value in (each.partition(sign) for each in given)}


def _located(machine: Machine, path: Path, entry: Json) -> Json:
    """A host starts the gateway in another folder than this shell's, and with the PATH that `install` saw."""
    if "command" not in entry:
        return entry
    command, is_private = entry["command"], machine.keeps_private(path)
    paths = [*entry.get("args", ()), *([command] if Path(command).name != command else [])]
    if "cwd" not in entry and any(os.path.lexists(each) and not Path(each).is_absolute() for each in paths):
        entry = entry | {"cwd": str(machine.folder) if is_private else os.path.relpath(machine.folder, path.parent)}
    searched = (environment_of(machine, *each).get("MCP_GUARD_PATH") for each in gateways_using(Files(machine), path))
    if is_private and any(each and not shutil.which(command, path=each) for each in searched):
        entry = entry | {"command": shutil.which(command) or command}
    return entry


def _add(file: ConfigFile, servers: dict[str, Json], hosts: Sequence[str]) -> None:
    _check_hosts(hosts, file.config.hosts)
    for name, entry in servers.items():
        if name in file.entries():
            raise GuardError(f"{file.path} has a server {name} already. `mcp-guard remove` takes it out.")
        file.put(name, entry | {"hosts": list(hosts) or [EVERY_HOST]})
        for host in hosts or file.config.hosts:
            _admit(file, name, host)


def _admit(file: ConfigFile, name: str, host: str) -> None:
    """A host's list of allowed tools names each of its servers. If it cannot take this one, the user is told later."""
    with suppress(UnmovableError):
        file.admit(Import(name), host)


def _check_hosts(hosts: Sequence[str], known: Collection[str]) -> None:
    for host in (each for each in hosts if each not in known):
        raise GuardError(unknown("host with the gateway named", host, known))


def _tried(machine: Machine, planned: ConfigFile, names: Sequence[str]) -> dict[str, str]:
    """What to say of each server. Raises GuardError if one fails."""
    config, vault = in_force(parse_config(planned.change().after or b"", planned.path), None), Vault(machine.state)
    for secret in sorted({each for name in names for each in config.servers[name].secrets()} - vault.places().keys()):
        if has_terminal():
            set_secret(vault, secret)
    say(one_line(f"Starting {', '.join(names)}"), err=True)
    probes = probe(config, names, store=True)
    if failed := [f"{each.name}: {each.error}" for each in probes.values() if each.error and not each.needs_login]:
        raise GuardError("\n".join([*failed, "Nothing was added. --no-check adds a server that does not start."]))
    return dict.fromkeys(names, ", without starting it.") | {
        name: f". It needs a login: mcp-guard login {shlex.quote(name)}"
        if each.needs_login
        else f", with {counted(len(each.tools), 'tool')}."
        for name, each in probes.items()
    }


def _tell_who_sees(machine: Machine, path: Path, name: str) -> None:
    seeing, faults = [], list[str]()
    for place, entry in gateways_using(Files(machine), path):
        try:
            config = config_behind(machine, place, entry)
        except GuardError:
            continue  # `status` reports it
        if name in config.servers:
            seeing.append(part_of(entry) or place.host.name)
            found = health.unusable_servers(place, entry, config, [name])
            faults += (f"In {place.host.title}, {fault.problem}. {fault.fix}" for fault in found)
    for line in [
        f"Hosts: {', '.join(seeing)}." if seeing else "No host sees it yet. `mcp-guard status` says why.",
        *faults,
    ]:
        say(one_line(line))


@contextmanager
def _editing(machine: Machine, path: Path) -> Iterator[ConfigFile]:
    with edit_lock(machine.state):
        yield (file := ConfigFile(path, read(path)))
        make_folder(machine, path)
        rewrite_config(file.change())


@click.command("list")
@config_option
@json_option
def list_command(config_path: Path | None, as_json: bool) -> None:
    """List the gateway's servers, and the hosts that see each. Secrets are masked.

    \b
    mcp-guard list
    """
    inventory = Inventory.read(Machine.current(), config_path)
    if as_json:
        say_json({"servers": list(map(server_fields, inventory.servers))})
    elif not (inventory.servers or inventory.errors):
        say("There are no servers. `mcp-guard add` adds one, and `mcp-guard install` moves your hosts' servers here.")
    for file in () if as_json else inventory.files:
        if rows := [_row(each) for each in inventory.servers if each.file is file]:
            say(one_line(str(file.path)))
            say_columns(rows, left=range(5), heading=False)
    if inventory.errors:
        raise GuardError("\n".join(inventory.errors))


def server_fields(found: Configured) -> Json:
    entry = masked_server(found.server.model_dump(mode="json", exclude_defaults=True), ANY)
    enabled = not found.server.disabled
    return {"name": found.name, "enabled": enabled, "hosts": found.hosts, "config": str(found.path), "entry": entry}


def _row(found: Configured) -> list[str]:
    hosts = ", ".join(found.hosts) or ("no host" if found.file.hosts else "")
    return ["", found.name, "off" if found.server.disabled else "on", hosts, address(server_fields(found)["entry"])]


@click.command("enable")
@click.argument("server")
@_hosts_option
@yes_option
@config_option
def enable_command(server: str, hosts: tuple[str, ...], yes: bool, config_path: Path | None) -> None:
    """Switch a server on, or let one more host see it.

    \b
    mcp-guard enable wiki
    mcp-guard enable wiki --host cursor
    """
    machine = Machine.current()
    for found in _to_edit(machine, server, config_path, hosts):
        # Trust in a project's file does not cover a server that is switched off.
        definition = found.server.model_dump(mode="json", exclude_defaults=True, exclude={"disabled"})
        is_unseen = found.server.disabled and found.file.origin.needs_trust
        if is_unseen and not approves([Unapproved(found.path, server, definition)], yes=yes):
            raise click.Abort
        with _editing_entry(machine, found) as file:
            _switch(file, found, hosts, on=True)
        say(one_line(f"Enabled {server} in {found.path}."))
        _tell_who_sees(machine, found.path, server)


@click.command("disable")
@click.argument("server")
@_hosts_option
@config_option
def disable_command(server: str, hosts: tuple[str, ...], config_path: Path | None) -> None:
    """Switch a server off, or hide it from one host. Its entry stays.

    \b
    mcp-guard disable wiki
    mcp-guard disable wiki --host cursor
    """
    machine = Machine.current()
    for found in _to_edit(machine, server, config_path, hosts):
        with _editing_entry(machine, found) as file:
            _switch(file, found, hosts, on=False)
        say(one_line(f"Disabled {server}{' for ' if hosts else ''}{', '.join(hosts)} in {found.path}."))


def _switch(file: ConfigFile, found: Configured, hosts: Sequence[str], *, on: bool) -> None:
    entry = file.entries(found.part)[found.name]
    for host in () if found.part else filter(found.could_serve, hosts):
        file.show(found.name, host, shown=on)
        if on:
            _admit(file, found.name, host)
    if on:
        entry.pop("disabled", None)
        entry.pop("enabled", None)
    elif found.part or not hosts:
        entry["disabled"] = True


@click.command("remove")
@click.argument("server")
@yes_option
@config_option
def remove_command(server: str, yes: bool, config_path: Path | None) -> None:
    """Delete a server's entry. To give it back to its host instead, use `rollback --only`.

    \b
    mcp-guard remove wiki
    """
    machine = Machine.current()
    for found in _to_edit(machine, server, config_path):
        where = f"{found.path} ({found.part})" if found.part else found.path
        if not agrees(f"Delete {server} from {where}?", yes=yes):
            raise click.Abort
        with _editing_entry(machine, found) as file:
            file.drop(server, found.part)
        say(one_line(f"Removed {server} from {where}."))
        for secret in sorted(found.server.secrets()):
            say(f"Its secret stays until you run `mcp-guard secret remove {secret}`.")


def _to_edit(machine: Machine, name: str, config_path: Path | None, hosts: Sequence[str] = ()) -> list[Configured]:
    """The entries of that name in the nearest folder that has any. Another project's file has to be named."""
    inventory = Inventory.read(machine, config_path)
    if inventory.errors:
        raise GuardError(inventory.errors[0])
    names = {each.name for each in inventory.servers}
    if name not in names and (readings := split_tool_ref(name, names)):
        path = inventory.named(readings[0][0])[0].path
        raise GuardError(f"{name} names a tool, not a server. To switch it off, list it under `policy.deny` in {path}.")
    found = inventory.named(name)
    folder = found[0].path.parent
    if folder not in (inventory.files[0].folder, machine.state):
        raise GuardError(f"{name} is another project's server. Name its file: --config {found[0].path}")
    found = [each for each in found if each.path.parent == folder]
    _check_hosts(hosts, [host for each in found for host in each.file.hosts])
    for host in (host for host in hosts if not any(each.could_serve(host) for each in found)):
        raise GuardError(f"{name} stands in another host's part of {found[0].path}, so {host} cannot see it.")
    return [each for each in found if not hosts or any(map(each.could_serve, hosts))]


@contextmanager
def _editing_entry(machine: Machine, found: Configured) -> Iterator[ConfigFile]:
    """Only the entry that the user was shown is edited."""
    with _editing(machine, found.path) as file:
        now = Server.model_validate(entry) if (entry := file.entries(found.part).get(found.name)) else None
        if now is None or now.model_dump(exclude={"disabled"}) != found.server.model_dump(exclude={"disabled"}):
            raise GuardError(f"{found.name} changed in {found.path} just now. Run the command again.")
        yield file
