"""`serve`."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click

from mcp_guard.cli.common import config_option, say
from mcp_guard.cli.process import run_until_stopped
from mcp_guard.config import Config, load_config
from mcp_guard.core.model import GuardError
from mcp_guard.core.units import launchd_unit, systemd_unit
from mcp_guard.http.door import Door, is_loopback
from mcp_guard.state import state_folder

_UNITS = {"systemd": systemd_unit, "launchd": launchd_unit}


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any address but loopback needs a token.")
@click.option("--port", default=8765, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.option(
    "--token-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Holds the bearer token that clients must send. Default: $MCP_GUARD_TOKEN.",
)
@click.option("--allow-host", "names", multiple=True, metavar="NAME", help="Another name to accept in Host and Origin.")
@click.option("--unit", type=click.Choice(list(_UNITS)), help="Print a service definition for this command, and exit.")
@config_option
def serve_command(
    host: str, port: int, token_file: Path | None, names: tuple[str, ...], unit: str | None, config_path: Path | None
) -> None:
    """Serve the gateway over HTTP at /mcp, and each remote server at /mcp/NAME."""
    config = load_config(config_path)
    token = (
        token_file.read_text("utf-8-sig", "replace") if token_file else os.environ.get("MCP_GUARD_TOKEN", "")
    ).strip()
    if not token and (token_file or not is_loopback(host)):
        raise GuardError(f"Serving on {host} needs a bearer token. Put one in --token-file, or in MCP_GUARD_TOKEN.")
    if unit:
        if token and not token_file:
            raise GuardError("A unit should not hold the token. Put it in a file, and give --token-file.")
        options = ["--host", host, "--port", str(port), *(f"--allow-host={name}" for name in names)]
        _print_unit(unit, config, options + (["--token-file", str(token_file.absolute())] if token_file else []))
        return
    from mcp_guard.http.serving import serve_http

    door = Door(host, token or None, frozenset(map(str.lower, names)))
    run_until_stopped(lambda: serve_http(config, door, port))


def _print_unit(kind: str, config: Config, options: list[str]) -> None:
    command = [sys.executable, "-P", "-m", "mcp_guard", "serve", *options]
    command += ["--config", str(config.path)] if config.path else []
    environment = {"PATH": os.environ.get("PATH", os.defpath), "MCP_GUARD_HOME": str(state_folder())}
    say(_UNITS[kind](command, environment))
    if missing := sorted(config.variables - environment.keys() - {"HOME"}):
        say(f"The servers also use {', '.join(missing)}. Add them to the service's environment.", err=True)
