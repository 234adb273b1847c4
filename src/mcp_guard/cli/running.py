"""`start` and `wrap`: the commands that a host runs."""

from __future__ import annotations

import os
import re
from pathlib import Path

import click

from mcp_guard.cli.common import config_option
from mcp_guard.cli.process import run_until_stopped
from mcp_guard.config.load import load_config
from mcp_guard.core.model import GuardError
from mcp_guard.upstreams.spec import PARENTS

_NOT_A_NAME = re.compile(
    r"(npx|uvx?|pipx|bunx?|pnpm|yarn|deno|node|python[\d.]*|docker|podman|env|run|dlx|[A-Z_]+)|-.*|.*=.*"
)


@click.command("start")
@click.option("--host", metavar="NAME", help="Serve what this part under `hosts` sees, with its settings.")
@config_option
def start_command(host: str | None, config_path: Path | None) -> None:
    """Serve the gateway to a host, on stdio."""
    from mcp_guard.server.stdio import serve_stdio

    config = load_config(config_path, host)
    if config.path and str(config.path.resolve()) in os.environ.get(PARENTS, "").splitlines():
        raise GuardError(f"{config.path} lists the gateway itself as a server. Remove that entry.")
    run_until_stopped(lambda: serve_stdio(config))


@click.command("wrap", context_settings={"allow_interspersed_args": False})
@click.option("--name", help="The server's name in rules and statistics. Default: the program's or the package's.")
@click.argument("command", nargs=-1, required=True)
@config_option
def wrap_command(name: str | None, command: tuple[str, ...], config_path: Path | None) -> None:
    """Run one stdio server with its results shrunk, and add read_result.

    For example: mcp-guard wrap --name files -- npx -y some-server
    """
    from mcp_guard.server.stdio import wrap_stdio

    if not command[0].strip():
        raise GuardError("The command to wrap is empty.")
    config = load_config(config_path)
    names = (Path(word).stem.partition("@")[0] for word in command)
    server = name or next((each for each in names if each and not _NOT_A_NAME.fullmatch(each)), "server")
    run_until_stopped(lambda: wrap_stdio(server, command, config))
