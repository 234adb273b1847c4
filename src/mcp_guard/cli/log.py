"""`mcp-guard log`."""

from __future__ import annotations

import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import click

from mcp_guard.activity.entries import Filter, calls, newest_id
from mcp_guard.cli.common import config_option, json_option, say, say_json
from mcp_guard.cli.filters import since_option, tool_option
from mcp_guard.config.load import load_config
from mcp_guard.config.state import state_folder
from mcp_guard.core import jsontext
from mcp_guard.core.amounts import duration, size
from mcp_guard.core.model import Json
from mcp_guard.core.terminal import one_line
from mcp_guard.storage.sqlite.journal import reading

_POLL_SECONDS = 0.25
_OUTCOMES = click.Choice(["ok", "error", "unknown", "cancelled", "refused"], case_sensitive=False)


@click.command()
@tool_option
@since_option
@click.option("--outcome", "outcomes", type=_OUTCOMES, multiple=True, help="Only calls that ended so. May be repeated.")
@click.option("--flagged", is_flag=True, help="Only calls in which a guard saw a secret or something suspect.")
@click.option(
    "-n", "--last", type=click.IntRange(0, 2**62), metavar="N", help="The newest N. Default: 50, or all with --since."
)
@click.option("-f", "--follow", is_flag=True, help="Keep printing new calls. With --json, one object a line.")
@json_option
@config_option
def log_command(
    tool: str,
    since: float,
    outcomes: tuple[str, ...],
    flagged: bool,
    last: int | None,
    follow: bool,
    as_json: bool,
    config_path: Path | None,
) -> None:
    """Show the audit log, one line a call.

    \b
    mcp-guard log --outcome refused --since 1d
    mcp-guard log --tool 'github.*' --follow
    """
    if not load_config(config_path).audit.enabled:
        say("`audit.enabled` is false, so new calls are not recorded.", err=True)
    wanted = Filter(tool, since, outcomes, flagged)
    with reading(state_folder()) as journal:
        end = newest_id(journal) + 1
        entries = calls(journal, wanted, range(end), 50 if last is None and not since else last)
        if not follow and as_json:
            say_json(entries)
        elif not follow and not entries:
            say("No such calls are on record.", err=True)
        else:
            _print(entries, as_json)
        with suppress(KeyboardInterrupt):
            while follow:
                time.sleep(_POLL_SECONDS)
                start, end = end, newest_id(journal) + 1
                _print(calls(journal, wanted, range(start, end)), as_json)


def _print(entries: list[Json], as_json: bool) -> None:
    for entry in entries:
        click.echo(jsontext.dumps(entry, ascii_only=True) if as_json else one_line(_line(entry)))


def _line(entry: Json) -> str:
    remarks = [
        *([f"by {entry['decision']}"] if entry["decision"] != "allow" else []),
        *(["cut"] if entry["cut"] else []),
        *([f"mode {entry['mode']}"] if entry["mode"] != "active" else []),
        *(f"{count} {kind}" for kind, count in entry["secrets"].items()),
        *entry["findings"],
    ]
    return (
        f"{datetime.fromisoformat(entry['time']):%Y-%m-%d %H:%M:%S}  {entry['outcome']:9} "
        f"{size(entry['bytes_in']):>8} > {size(entry['bytes_out']):>8} {duration(entry['ms'] / 1000):>8}  "
        f"{entry['tool']}{'  (' + '; '.join(remarks) + ')' if remarks else ''}"
    )
