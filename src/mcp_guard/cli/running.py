"""`start` and `wrap`: the commands that a host runs."""

from __future__ import annotations

from pathlib import Path

import click

from mcp_guard.cli.common import config_option
from mcp_guard.cli.process import run_until_stopped
from mcp_guard.config import load_config


@click.command("start")
@config_option
def start_command(config_path: Path | None) -> None:
    """Serve the gateway to a host, on stdio."""
    from mcp_guard.server.stdio import serve_stdio

    config = load_config(config_path)
    run_until_stopped(lambda: serve_stdio(config))


@click.command("wrap", context_settings={"allow_interspersed_args": False})
@click.option("--name", help="The server's name in rules and statistics. Default: the command's.")
@click.argument("command", nargs=-1, required=True)
@config_option
def wrap_command(name: str | None, command: tuple[str, ...], config_path: Path | None) -> None:
    """Run one stdio server with its results shrunk, and add read_result.

    For example: mcp-guard wrap --name files -- npx -y some-server
    """
    from mcp_guard.wrap.stdio import wrap_stdio

    config = load_config(config_path)
    run_until_stopped(lambda: wrap_stdio(name or Path(command[0]).stem, command, config))
