"""`serve`."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import click

from mcp_guard.cli.common import config_option, say
from mcp_guard.cli.process import run_until_stopped
from mcp_guard.cli.units import launchd_unit, systemd_unit
from mcp_guard.config.load import load_config
from mcp_guard.config.model import Config
from mcp_guard.config.state import random_key_file, state_folder
from mcp_guard.core.model import GuardError
from mcp_guard.server.access import AccessPolicy, host_name, is_loopback

_TO_INSTALL = {
    "systemd": "Save it as ~/.config/systemd/user/mcp-guard.service, then run: systemctl --user enable --now mcp-guard",
    "launchd": "Save it as ~/Library/LaunchAgents/mcp-guard.plist, then run: launchctl bootstrap gui/$UID THAT_FILE",
}


def _name(written: str) -> str:
    if name := host_name(written):
        return name
    raise click.BadParameter(f"{written!r} is no host name or address")


def _address(written: str) -> str:
    if _name(written) != written.strip("[]").lower():
        raise click.BadParameter("give the address alone, and the port in --port")
    return _name(written)


@click.command("serve")
@click.option(
    "--host",
    default="127.0.0.1",
    type=_address,
    metavar="ADDRESS",
    show_default=True,
)
@click.option("--port", default=8765, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.option(
    "--token-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Holds the key that clients must send. Default: $MCP_GUARD_TOKEN, or a key made in the state folder.",
)
@click.option("--no-auth", is_flag=True, help="Let any program on this machine in. Only on loopback.")
@click.option(
    "--allow-host",
    "names",
    multiple=True,
    type=_name,
    metavar="NAME",
    help="Another name to accept in Host and Origin.",
)
@click.option("--json-logs", is_flag=True, help="Log one JSON object a line.")
@click.option("--unit", type=click.Choice(list(_TO_INSTALL)), help="Print a service for this command, and exit.")
@config_option
def serve_command(
    host: str,
    port: int,
    token_file: Path | None,
    no_auth: bool,
    names: tuple[str, ...],
    json_logs: bool,
    unit: str | None,
    config_path: Path | None,
) -> None:
    """Serve the gateway over HTTP.

    It answers at /mcp, and each remote server at /mcp/NAME.
    """
    config, token = load_config(config_path), _token(token_file)
    if no_auth and (token or not is_loopback(host)):
        raise GuardError("--no-auth goes only with a loopback --host, and with no --token-file or MCP_GUARD_TOKEN.")
    if unit and token and not token_file:
        raise GuardError("A unit should not hold the key. Put it in a file, and give --token-file.")
    if no_auth and (config.auth.jwt or config.groups):
        raise GuardError("--no-auth would let anybody past the configuration's `auth` and `groups`.")
    if not (token or no_auth or _has_users(config)):
        token = _token(own := random_key_file(state_folder() / "serve.key"))
        say(f"Clients must send `Authorization: Bearer KEY`, with the key in {own}", err=True)
    if unit:
        options = ["--host", host, "--port", str(port), *(f"--allow-host={name}" for name in names)]
        options += ["--no-auth"] if no_auth else ["--token-file", str(token_file.absolute())] if token_file else []
        _print_unit(unit, config, options + ["--json-logs"] * json_logs)
        return
    from mcp_guard.server.serving import serve_http

    new_loop = import_module("uvloop").new_event_loop if find_spec("uvloop") else None
    access = AccessPolicy(host, token, frozenset(names), is_open=no_auth)
    run_until_stopped(
        lambda: serve_http(config, access, port),
        drain_seconds=config.limits.drain,
        json_logs=json_logs,
        new_loop=new_loop,
    )


def _has_users(config: Config) -> bool:
    from mcp_guard.storage.keys import KeyStore

    return bool(config.auth.jwt or config.store.url or KeyStore(state_folder(), None).all())


def _token(file: Path | None) -> str | None:
    token = (file.read_text("utf-8-sig", "replace") if file else os.environ.get("MCP_GUARD_TOKEN", "")).strip()
    if (token or file) and not (token and token.isascii() and token.isprintable()):
        raise GuardError(f"{file or 'MCP_GUARD_TOKEN'} must hold the token alone, as one line of ASCII text.")
    return token or None


def _print_unit(kind: str, config: Config, options: list[str]) -> None:
    command = [sys.executable, "-P", "-m", "mcp_guard", "serve", *options]
    command += ["--config", str(config.path)] if config.path else []
    environment = {"PATH": os.environ.get("PATH", os.defpath), "MCP_GUARD_HOME": str(state_folder())}
    if kind == "systemd":
        say(systemd_unit(command, environment, str(Path.cwd())))
    else:
        say(launchd_unit(command, environment, str(Path.cwd()), str(Path.home() / "Library/Logs/mcp-guard.log")))
    say(_TO_INSTALL[kind], err=True)
    if missing := sorted(config.variables - environment.keys() - {"HOME"}):
        say(f"The servers also use {', '.join(missing)}. Add them to the service's environment.", err=True)
