"""`mcp-guard log`."""

from __future__ import annotations

import time
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import click

from mcp_guard.activity.call import SCRIPT
from mcp_guard.activity.entries import entry
from mcp_guard.cli.common import config_option, json_option, say, say_json
from mcp_guard.cli.filters import since_option, tool_option, user_option
from mcp_guard.config.load import load_config
from mcp_guard.config.state import state_folder
from mcp_guard.core import jsontext
from mcp_guard.core.amounts import duration, size
from mcp_guard.core.model import GuardError, Json
from mcp_guard.core.terminal import one_line
from mcp_guard.guards.names import matches
from mcp_guard.storage.journal import Event, Filter, Journal, Scope

_POLL_SECONDS = 0.25
_OUTCOMES = click.Choice(["ok", "error", "unknown", "cancelled", "refused"], case_sensitive=False)


@click.command()
@tool_option
@since_option
@user_option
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
    user: str | None,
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
    config = load_config(config_path)
    if not config.audit.enabled:
        say("`audit.enabled` is false, so new calls are not recorded.", err=True)
    wanted = Filter(Scope(since, user), None if tool == "*" else partial(matches, tool), outcomes, flagged)
    journal = Journal(state_folder(), config.store.url)
    ids = journal.ids()
    calls = journal.calls(wanted, ids, 50 if last is None and not since else last)
    if not follow and as_json:
        say_json(list(map(entry, calls)))
    elif not follow and not calls:
        say("No such calls are on record.", err=True)
    else:
        _print(calls, as_json)
    if follow:
        with suppress(KeyboardInterrupt):
            _follow(journal, wanted, ids.stop, as_json)


def _follow(journal: Journal, wanted: Filter, start: int, as_json: bool) -> None:
    """It outlasts a restart of the database, and goes on from where it was."""
    is_down = False
    while True:
        time.sleep(_POLL_SECONDS)
        try:
            end = journal.ids().stop
            _print(journal.calls(wanted, range(start, end)), as_json)
            start, is_down = end, False
        except GuardError as error:
            if not is_down:
                say(f"{error} Still trying.", err=True)
            is_down = True


def _print(calls: list[Event], as_json: bool) -> None:
    for call in map(entry, calls):
        click.echo(jsontext.dumps(call, ascii_only=True) if as_json else one_line(_line(call)))


def _line(call: Json) -> str:
    user = f"{call['user']}  " if call["user"] else ""
    remarks = [
        *([f"by {call['decision']}"] if call["decision"] != "allow" else []),
        *(["in a script"] if call["scripted"] and call["tool"] != SCRIPT else []),
        *(["cut"] if call["cut"] else []),
        *([f"mode {call['mode']}"] if call["mode"] != "active" else []),
        *(f"{count} {kind}" for kind, count in call["secrets"].items()),
        *call["findings"],
    ]
    return (
        f"{datetime.fromisoformat(call['time']):%Y-%m-%d %H:%M:%S}  {call['outcome']:9} "
        f"{size(call['bytes_in']):>8} > {size(call['bytes_out']):>8} {duration(call['ms'] / 1000):>8}  "
        f"{user}{call['tool']}{'  (' + '; '.join(remarks) + ')' if remarks else ''}"
    )
