"""The options that pick among recorded calls."""

import time
from contextlib import suppress
from datetime import datetime

import click

from mcp_guard.config.section import seconds
from mcp_guard.storage.journal import label


def _moment(_context: click.Context, _option: click.Parameter, given: str | None) -> float:
    if given is None:
        return 0
    with suppress(ValueError, OverflowError):
        return max(datetime.fromisoformat(given.strip().upper().replace("/", "-")).timestamp(), 0)
    if given.strip().isdigit():
        raise click.BadParameter(f"{given} needs a unit, as in {given}h or {given}d.")
    try:
        return max(time.time() - seconds(given), 0)
    except ValueError:
        raise click.BadParameter("expected a duration such as 12h or 7d, or a date such as 2025-03-31.") from None


since_option = click.option(
    "--since", callback=_moment, metavar="WHEN", help="Only from then on: a duration such as 7d, or a date or time."
)
user_option = click.option(
    "--user",
    callback=lambda _, __, name: name and label(name),
    metavar="NAME",
    help="Only this user of a team's gateway.",
)
tool_option = click.option("--tool", default="*", metavar="GLOB", help="Only these tools, such as 'github.*'.")


def results_of(tool_glob: str) -> str:
    return "results" if tool_glob == "*" else f"results of {tool_glob}"
