"""`mcp-guard stats`."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

import click

from mcp_guard.activity.advice import advise
from mcp_guard.activity.entries import latest_run, local_time, steps_of
from mcp_guard.activity.page import page
from mcp_guard.activity.report import ESTIMATES, HEADINGS, PROJECTED, Report, row
from mcp_guard.activity.statistics import Figures, Period, savings_over_time, statistics, total
from mcp_guard.cli.columns import say_columns
from mcp_guard.cli.common import config_option, json_option, say, say_json
from mcp_guard.cli.filters import since_option
from mcp_guard.config.load import load_config
from mcp_guard.config.state import state_folder
from mcp_guard.core.amounts import duration
from mcp_guard.core.model import Json
from mcp_guard.core.terminal import one_line
from mcp_guard.storage.sqlite.journal import reading


@click.command()
@since_option
@click.option("--last", is_flag=True, help="Only the latest run, call by call.")
@click.option(
    "--html",
    "html_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a page with charts to this file.",
)
@json_option
@config_option
def stats_command(since: float, last: bool, html_path: Path | None, as_json: bool, config_path: Path | None) -> None:
    """Show what was saved, by tool.

    \b
    mcp-guard stats --since 7d
    mcp-guard stats --html stats.html
    """
    config = load_config(config_path)
    with reading(state_folder()) as journal:
        run = latest_run(journal) if last else None
        period = Period(max(since, (run or 0) / 10**6), run)
        figures = statistics(journal, period)
        report = Report(_in_words(period), figures, advise(journal, figures, config), config.stats)
        steps = steps_of(journal, run, period.since) if run else []
        if html_path:
            html_path.write_text(page(report, savings_over_time(journal, period)), encoding="utf-8")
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


def _in_words(period: Period) -> str:
    if period.run:
        return f"in the run that started {datetime.fromtimestamp(period.run / 10**6):%Y-%m-%d %H:%M}"
    return f"since {datetime.fromtimestamp(period.since):%Y-%m-%d %H:%M}" if period.since else "on record"


def _print(report: Report, steps: list[Json]) -> None:
    say(f"Calls {report.period}\n")
    if steps:
        say_columns(
            [("Time", "Step", "Tool", "Outcome", "Tokens in", "Tokens out", "Took"), *map(_step, steps)], left=range(4)
        )
        say()
    if report.statistics.actual:
        _print_tools(report.statistics.actual)
    if report.statistics.projected:
        say(PROJECTED)
        _print_tools(report.statistics.projected)
    say_columns(report.lines(), left=(0, 1), heading=False)
    for advice in report.advice:
        say(f"\n{one_line(advice.finding)}\n  {advice.setting}")
    say(f"\n{ESTIMATES}")


def _print_tools(tools: dict[str, Figures]) -> None:
    say_columns([HEADINGS, *(row(*each) for each in tools.items()), row("All", total(tools.values()))])
    say()


def _step(step: Json) -> list[str]:
    outcome = step["outcome"] + (", cut" if step["cut"] else "")
    if step["tokens_projected"] is not None:
        outcome += f", projected {step['tokens_projected']:,}"
    return [
        f"{datetime.fromisoformat(step['time']):%H:%M:%S}",
        step["kind"],
        step["tool"] or "",
        outcome,
        f"{step['tokens_in']:,}" if step["kind"] == "call" else "",
        f"{step['tokens_out']:,}",
        duration(step["ms"] / 1000),
    ]
