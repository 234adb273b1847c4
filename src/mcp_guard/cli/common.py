"""Options, output and the one question that the commands share."""

import sys
from pathlib import Path

import click

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError
from mcp_guard.core.terminal import printable

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The configuration file. Default: $MCP_GUARD_CONFIG, ./mcp-guard.yml, or the one in the state folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Agree without being asked.")


class NoTerminalError(GuardError):
    pass


def has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def agrees(question: str, *, yes: bool) -> bool:
    """Ask on stderr, unless `--yes` has answered. Raises NoTerminalError, so that a script fails and does not go on."""
    if yes:
        return True
    if not has_terminal():
        raise NoTerminalError(f"{question} With no terminal to answer on, that is a no. Pass --yes to agree.")
    return click.confirm(printable(question), err=True)


def say(text: str = "", *, err: bool = False) -> None:
    """Print text that may hold a server's or a user's words."""
    click.echo(printable(text), err=err)


def say_json(value: object) -> None:
    click.echo(jsontext.dumps(value, indent=2, ascii_only=True))
