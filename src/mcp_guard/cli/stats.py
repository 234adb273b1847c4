"""`mcp-guard stats`."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

import click

from mcp_guard.activity.advice import advise
from mcp_guard.activity.call import SCRIPT
from mcp_guard.activity.entries import entry, local_time
from mcp_guard.activity.page import page
from mcp_guard.activity.report import ESTIMATES, HEADINGS, PROJECTED, Report, cells
from mcp_guard.activity.statistics import savings_over_time, statistics, total
from mcp_guard.cli.columns import say_columns
from mcp_guard.cli.common import config_option, json_option, say, say_json
from mcp_guard.cli.filters import since_option, user_option
from mcp_guard.config.load import load_config
from mcp_guard.config.state import state_folder
from mcp_guard.core.amounts import duration
from mcp_guard.core.model import Json
from mcp_guard.core.terminal import one_line
from mcp_guard.storage.journal import Journal, Scope


@click.command()
@since_option
@user_option
@click.option("--last", is_flag=True, help="Only the latest run, call by call.")
@click.option(
    "--html",
    "html_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a page with charts to this file.",
)
@json_option
@config_option
def stats_command(
    since: float, user: str | None, last: bool, html_path: Path | None, as_json: bool, config_path: Path | None
) -> None:
    """Show what was saved, by tool and by user.

    \b
    mcp-guard stats --since 7d
    mcp-guard stats --html stats.html
    """
    config = load_config(config_path)
    journal, scope = Journal(state_folder(), config.store.url), Scope(since, user)
    if last and (latest := journal.latest_step(Scope(user=user))):
        scope = Scope(max(since, latest.run / 10**6), user, latest.run)
    figures = statistics(journal, scope)
    report = Report(_in_words(scope), figures, advise(journal, scope, figures, config), config.stats)
    steps = list(map(entry, journal.steps(scope))) if scope.run else []
    if html_path:
        html_path.write_text(page(report, savings_over_time(journal, scope)), encoding="utf-8")
    if as_json:
        say_json(
            {"since": local_time(since) if since else None} | report.as_json() | ({"steps": steps} if last else {})
        )
    elif html_path:
        say(f"Wrote {html_path}.")
    elif figures.actual or figures.projected or figures.searches.count:
        _print(report, steps)
    else:
        say(f"No calls {report.period}." + ("" if config.audit.enabled else " `audit.enabled` is false."))


def _in_words(scope: Scope) -> str:
    whose = f"of {one_line(scope.user)} " if scope.user else ""
    if scope.run:
        return f"{whose}in the run that started {datetime.fromtimestamp(scope.run / 10**6):%Y-%m-%d %H:%M}"
    return whose + (f"since {datetime.fromtimestamp(scope.since):%Y-%m-%d %H:%M}" if scope.since else "on record")


def _print(report: Report, steps: list[Json]) -> None:
    say(f"Calls {report.period}\n")
    if steps:
        headings = ("Time", "Step", "Tool", "Outcome", "Returned", "Sent on", "Typed", "Saved", "Took")
        say_columns([headings, *map(_step, steps)], left=range(4))
        say()
    for table in report.tables():
        if table.is_projected:
            say(PROJECTED)
        rows = [*table.rows.items(), ("All", total(table.rows.values()))]
        say_columns([(table.heading, *HEADINGS), *((name, *cells(figures)) for name, figures in rows)])
        say()
    say_columns(report.lines(), left=(0, 1), heading=False)
    for advice in report.advice:
        say(f"\n{one_line(advice.finding)}\n  {advice.setting}")
    say(f"\n{ESTIMATES}")


def _step(step: Json) -> list[str]:
    outcome = step["outcome"] + (", cut" if step["cut"] else "")
    if step["tokens_projected"] is not None:
        outcome += f", projected {step['tokens_projected']:,}"
    return [
        f"{datetime.fromisoformat(step['time']):%H:%M:%S}",
        "scripted call" if step["scripted"] and step["tool"] != SCRIPT else step["kind"],
        step["tool"] or "",
        outcome,
        f"{step['tokens_in']:,}" if step["kind"] == "call" else "",
        *(f"{step[name]:,}" for name in ("tokens_out", "typed", "saved_tokens")),
        duration(step["ms"] / 1000),
    ]
