"""`trust`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path

import click

from mcp_guard.cli.common import agrees, config_option, say, yes_option
from mcp_guard.config.parse import FILE_NAME, read_config
from mcp_guard.config.trust import distrust, is_trusted, reach, trust_config
from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.core.terminal import one_line
from mcp_guard.guards.names import revealed


@click.command("trust")
@yes_option
@click.option("--revoke", is_flag=True, help="Stop trusting it.")
@config_option
def trust_command(yes: bool, revoke: bool, config_path: Path | None) -> None:
    """Show what this folder's mcp-guard.yml runs, and agree to use it."""
    path = (config_path or Path(FILE_NAME)).absolute()
    if revoke:
        distrust(path)
        say(f"{path} is no longer trusted.")
        return
    config = read_config(path)
    say(f"{path} would use:")
    for line in list(_lines(reach(config))) or ["no servers"]:
        say(f"  {one_line(revealed(line))}")
    if is_trusted(config):
        say("It is trusted already.")
        return
    if not agrees("Trust it?", yes=yes):
        raise click.Abort
    trust_config(config)
    say("It is trusted until any of this changes.")


def _lines(reached: Json) -> Iterator[str]:
    """Nothing is masked: a variable such as NODE_OPTIONS can run code as well as a command can."""
    for name, entry in reached["servers"].items():
        yield f"{name}: {entry.get('url') or shlex.join([entry['command'], *entry.get('args', [])])}"
        others = {key: value for key, value in entry.items() if key not in ("url", "command", "args")}
        yield from (f"  {key}: {jsontext.dumps(value)}" for key, value in others.items())
    yield from (f"{key}: {value}" for key, value in reached.items() if key != "servers" and value)
