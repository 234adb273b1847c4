"""Options and output that the commands share."""

from pathlib import Path

import click

from mcp_guard.core import jsontext
from mcp_guard.core.terminal import printable

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The configuration file. Default: $MCP_GUARD_CONFIG, ./mcp-guard.yml, or the one in the state folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def say(text: str = "", *, err: bool = False) -> None:
    """Print text that may hold a server's or a user's words."""
    click.echo(printable(text), err=err)


def say_json(value: object) -> None:
    click.echo(jsontext.dumps(value, indent=2, ascii_only=True))
